#include "ingest/image/masks.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "ingest/image/image.h"

enum { COLOURS = 3, LEVELS = 256, MOST_CLASSES = 256, NO_VALUE = -1 };
enum {
    COLOUR_BIT = 1 << 24,
    VOID_GREY = 255,
    VOID_COLOUR = COLOUR_BIT | 0xE0E0C0 /* PASCAL VOC's */
};

/* A grey level, or COLOUR_BIT and three bytes. */
static int value_of(const float *pixel, bool is_thresholded) {
    if (!(pixel[0] >= 0 && pixel[0] <= UINT16_MAX)) return NO_VALUE;
    if (is_thresholded)
        return pixel[0] + pixel[1] + pixel[2] < COLOURS * LEVELS / 2.0 ? 0 : LEVELS - 1;
    if (pixel[0] == pixel[1] && pixel[1] == pixel[2]) return (int)pixel[0];
    return COLOUR_BIT | ((int)pixel[0] & 255) << 16 | ((int)pixel[1] & 255) << 8 |
           ((int)pixel[2] & 255);
}

/* Among colours a grey is named as one too, so that black is the first class. */
static weir_phrase name_of(const weir_masks *masks, int value) {
    if (masks->has_colours && value >= 0 && value < LEVELS) value = COLOUR_BIT | value * 0x010101;
    return value & COLOUR_BIT ? weir_phrase_of("#%06x", value - COLOUR_BIT)
                              : weir_phrase_of("%d", value);
}

static int pixels_of(const weir_masks *masks) {
    return masks->stream.frame.width * masks->stream.frame.height;
}

weir_status weir_masks_plan(weir_masks *masks, weir_image_stream *images, weir_error *err) {
    const weir_frame *frame = &images->frame;
    masks->stream =
        (weir_image_stream){&masks->album,
                            {frame->width, frame->height, COLOURS, frame->fit, UINT8_MAX,
                             .keeps_samples = true, WEIR_ALPHA_BLENDED, .holds_masks = true},
                            .skip_bad = true};
    WEIR_TRY(weir_frame_vet(&masks->stream.frame, &masks->album, true, err));
    WEIR_TRY(weir_image_stream_plan(&masks->stream, 0, err));
    images->shared_bytes += masks->stream.shared_bytes + pixels_of(masks) * sizeof(float);
    images->worker_bytes += masks->stream.worker_bytes;
    return WEIR_OK;
}

/* What all the masks hold. */
typedef struct census {
    int values[MOST_CLASSES + 1], count; /* One more shows that there are too many. */
    const weir_image_file *first_with[MOST_CLASSES + 1];
    int64_t levels[LEVELS], pixels; /* By brightness. */
    bool is_lossy;
} census;

static void count_mask(census *all, const weir_image_file *image, const float *x, int pixels) {
    for (int last = NO_VALUE; pixels > 0; pixels--, x += COLOURS) {
        const int value = value_of(x, false);
        if (value == NO_VALUE) continue;
        all->levels[(int)fminf(fmaxf((x[0] + x[1] + x[2]) / COLOURS, 0), LEVELS - 1)]++;
        all->pixels++;
        if (value == last || all->count > MOST_CLASSES) continue;
        int place = 0;
        while (place < all->count && all->values[place] != value) place++;
        if (place == all->count) all->first_with[all->count++] = image;
        all->values[place] = last = value;
    }
}

static weir_status take_census(weir_masks *masks, weir_album *images, census *all,
                               weir_error *err) {
    double reported_seconds = weir_host_seconds();
    for (int i = 0; i < images->count; i++) {
        weir_image mask;
        WEIR_TRY(weir_image_stream_next(&masks->stream, &mask, err));
        if (mask.file->fault)
            WEIR_TRY(weir_image_file_blame(&images->files[i], err, "its mask %s is bad: %s",
                                           mask.file->name, mask.file->fault));
        if (mask.x && weir_image_file_gives_row(&images->files[i])) {
            count_mask(all, &images->files[i], mask.x, pixels_of(masks));
            all->is_lossy |= fnmatch("*.jp?(e)g", mask.file->key, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
        }
        if (weir_progress_due(&reported_seconds))
            WEIR_TRY(weir_progress_report(
                images->context, (weir_progress){"survey", "rows", i, images->count}, err));
    }
    weir_image_stream_rewind(&masks->stream);
    return WEIR_OK;
}

/* Black and white with a ramp between them, which smoothing or a JPEG has left. Classes that are
 * numbered from 0 leave the light greys empty. */
static bool is_blurred(const census *all) {
    enum { MARGIN = 48, FEWEST_LIGHT_GREYS = 16 };
    int64_t extreme = 0, light_greys = 0;
    for (int level = 0; level < LEVELS; level++) {
        extreme += level < MARGIN || level >= LEVELS - MARGIN ? all->levels[level] : 0;
        light_greys += level >= LEVELS / 2 && all->levels[level] > 0;
    }
    return all->count > 2 && (all->is_lossy || light_greys >= FEWEST_LIGHT_GREYS) &&
           (double)extreme >= 0.85 * (double)all->pixels;
}

/* 255 beside classes that are numbered from 0 or 1 is the usual mark of pixels that nobody has
 * labelled. */
static int void_of(const census *all) {
    int small = 0;
    bool has_void = false, has_one = false;
    for (int i = 0; i < all->count; i++) {
        has_one |= all->values[i] == 1;
        if (all->values[i] == VOID_COLOUR && all->count > 2) return VOID_COLOUR;
        small += all->values[i] < VOID_GREY;
        has_void |= all->values[i] == VOID_GREY;
    }
    return has_void && has_one && small >= 2 && small == all->count - 1 ? VOID_GREY : NO_VALUE;
}

static void choose_rules(weir_masks *masks, const census *all, const weir_schema *like) {
    const json_t *earlier = like ? json_object_get(like->reading, "masks") : NULL;
    const char *unlabelled = weir_json_text_at(earlier, "unlabelled");
    const bool are_black_and_white =
        !like || (like->targets->categories.count == 2 &&
                  weir_dictionary_find(&like->targets->categories, "255", 3) >= 0);
    masks->is_thresholded = json_is_true(json_object_get(earlier, "thresholded")) ||
                            (are_black_and_white && is_blurred(all));
    masks->has_colours = json_is_true(json_object_get(earlier, "coloured"));
    for (int i = 0; !earlier && !masks->is_thresholded && i < all->count; i++)
        masks->has_colours |= all->values[i] >= COLOUR_BIT;
    if (unlabelled)
        masks->unlabelled = weir_phrase_of("%s", unlabelled);
    else if (!like && !masks->is_thresholded && void_of(all) != NO_VALUE)
        masks->unlabelled = name_of(masks, void_of(all));
    if (masks->is_thresholded)
        weir_notice(
            masks->album.context,
            "the masks are blurred or lossy, so dark pixels are taken as 0 and light ones as 255");
    if (*masks->unlabelled.text)
        weir_notice(masks->album.context, "pixels of %s in the masks are taken as unlabelled",
                    masks->unlabelled.text);
}

static weir_status enter_classes(const weir_masks *masks, const census *all,
                                 weir_image_labels *labels, bool is_closed, weir_error *err) {
    for (int i = 0; i < all->count; i++) {
        const weir_phrase name = name_of(masks, all->values[i]);
        if (strcmp(name.text, masks->unlabelled.text) == 0) continue;
        if (is_closed && !weir_image_labels_know(labels, name.text, strlen(name.text)))
            return weir_fail(err, WEIR_ERR_INPUT,
                             "--like has no class '%s', which the mask of %s has", name.text,
                             all->first_with[i] ? all->first_with[i]->name : "an image");
        WEIR_TRY(weir_dictionary_add(&labels->schema.targets->categories, name.text,
                                     strlen(name.text), NULL, err));
    }
    return WEIR_OK;
}

weir_status weir_masks_open(weir_masks *masks, weir_image_labels *labels, bool is_closed,
                            weir_pool *pool, weir_error *err) {
    census all = {0};
    if (!(masks->y = calloc((size_t)pixels_of(masks), sizeof(float)))) return weir_fail_memory(err);
    WEIR_TRY(weir_image_stream_open(&masks->stream, pool, err));
    WEIR_TRY(take_census(masks, labels->album, &all, err));
    choose_rules(masks, &all, labels->like);
    if (masks->is_thresholded) all = (census){{0, LEVELS - 1}, 2};
    if (all.count > MOST_CLASSES || (all.is_lossy && all.count > 2))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "the masks in %s have %s, as if they had been smoothed or saved as JPEG; "
                         "save them as PNG, with one value or colour for each class",
                         masks->album.sources->name,
                         all.count > MOST_CLASSES ? "over 256 values"
                                                  : "values between their classes");
    return enter_classes(masks, &all, labels, is_closed, err);
}

weir_status weir_masks_describe(const weir_masks *masks, weir_schema *schema, weir_error *err) {
    schema->mask_height = schema->shape[0];
    schema->mask_width = schema->shape[1];
    schema->target_steps = schema->mask_height * schema->mask_width;
    weir_json_put(&schema->reading, "masks",
                  json_pack("{sb sb ss*}", "thresholded", masks->is_thresholded, "coloured",
                            masks->has_colours, "unlabelled",
                            *masks->unlabelled.text ? masks->unlabelled.text : NULL));
    if (schema->target_steps < 2)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "a mask needs more than one pixel; give a larger --size");
    return schema->reading ? WEIR_OK : weir_fail_memory(err);
}

weir_status weir_masks_next(weir_masks *masks, weir_dictionary *classes, weir_error *err) {
    weir_image mask;
    WEIR_TRY(weir_image_stream_next(&masks->stream, &mask, err));
    if (!classes) return WEIR_OK;
    if (!mask.x)
        return weir_fail(err, WEIR_ERR_INPUT, "%s changed while it was read", mask.file->name);
    float code = NAN;
    for (int i = 0, last = NO_VALUE; i < pixels_of(masks); i++) {
        const int value = value_of(mask.x + (size_t)i * COLOURS, masks->is_thresholded);
        if (value != last) {
            const weir_phrase name = name_of(masks, last = value);
            const int found = weir_dictionary_find(classes, name.text, strlen(name.text));
            code = value == NO_VALUE || found < 0 ? NAN : (float)found;
        }
        masks->y[i] = code;
    }
    return WEIR_OK;
}

void weir_masks_close(weir_masks *masks) {
    weir_image_stream_close(&masks->stream);
    weir_album_free(&masks->album);
    free(masks->y);
}
