/* The size, the channels and the fit that all of a source's images are given. */
#include <stdlib.h>
#include <string.h>

#include "ingest/array/range.h"
#include "ingest/image/image.h"

enum { LONGEST_FRAME_SIDE = 8192, LISTED_SIZES = 6, WHITE = 255 };

static weir_phrase fit_name(weir_fit fit) {
    return weir_option_choice_name(&weir_ingest_table, "fit", (int)fit);
}

/* 0 unless it is a length that a side may have. */
static int take_side(const char **text) {
    size_t digits = strspn(*text, "0123456789");
    long side = digits ? strtol(*text, NULL, 10) : 0;
    *text += digits;
    return side <= LONGEST_FRAME_SIDE ? (int)side : 0;
}

weir_status weir_frame_ask(weir_frame *frame, const weir_ingest_options *options, weir_error *err) {
    *frame = (weir_frame){.channels = options->channels, .fit = options->fit, .white = WHITE};
    const char *text = options->size;
    if (!text) return WEIR_OK;
    frame->width = frame->height = take_side(&text);
    if (*text == 'x' || *text == 'X') {
        text++;
        frame->height = take_side(&text);
    }
    if (frame->width > 0 && frame->height > 0 && !*text) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--size takes a width and a height of 1 to %d, such as 320x240, or one number "
                     "for both; not '%s'",
                     LONGEST_FRAME_SIDE, options->size);
}

static weir_fit fit_of(const weir_schema *schema) {
    const char *name = json_string_value(json_object_get(schema->reading, "fit"));
    for (weir_fit fit = WEIR_FIT_STRETCH; name && fit <= WEIR_FIT_PAD; fit++)
        if (strcmp(name, fit_name(fit).text) == 0) return fit;
    return WEIR_FIT_AUTO;
}

static const char *const alpha_names[] = {
    [WEIR_ALPHA_BLENDED] = "blended", [WEIR_ALPHA_KEPT] = "kept", [WEIR_ALPHA_DROPPED] = "dropped"};

/* Image files that were stored with no rule had their alpha dropped. Only they have a fit. */
static weir_alpha_rule alpha_of(const weir_schema *schema) {
    const char *name = weir_json_text_at(schema->reading, "alpha");
    if (weir_schema_has_alpha(schema)) return WEIR_ALPHA_KEPT;
    bool blends = name ? strcmp(name, alpha_names[WEIR_ALPHA_DROPPED]) != 0 : !fit_of(schema);
    return blends ? WEIR_ALPHA_BLENDED : WEIR_ALPHA_DROPPED;
}

static int measured_bits_of(const weir_schema *schema) {
    json_int_t bits = json_integer_value(json_object_get(schema->reading, "bits"));
    return !weir_schema_is_measured(schema) ? 0 : bits == 8 || bits == 16 ? (int)bits : 32;
}

weir_status weir_frame_follow(weir_frame *frame, const weir_schema *like, const char *whose,
                              weir_error *err) {
    if (like->kind != WEIR_ROWS_IMAGE)
        return weir_fail(err, WEIR_ERR_INPUT, "the source holds images, but %s takes %s", whose,
                         like->kind == WEIR_ROWS_TABLE ? "a table; give a CSV file"
                                                       : "other arrays; give an array");
    const weir_frame then = {like->shape[1], like->shape[0], like->shape[2], fit_of(like)};
    int white = weir_schema_white(like);
    int measured_bits = measured_bits_of(like);
    if (white == 0 && !measured_bits)
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "%s takes values that have no white, so pixels cannot be matched to them; give "
            "an array prepared in the same way",
            whose);
    const char *flag = NULL;
    if (frame->width && (frame->width != then.width || frame->height != then.height)) flag = "size";
    if (frame->channels && frame->channels != then.channels) flag = "channels";
    if (frame->fit && then.fit && frame->fit != then.fit) flag = "fit";
    if (flag)
        return weir_fail(err, WEIR_ERR_USAGE, "--%s is at odds with %s; leave it out", flag, whose);
    *frame = (weir_frame){then.width,
                          then.height,
                          then.channels,
                          then.fit ? then.fit : frame->fit,
                          measured_bits ? 0 : WEIR_MAX(white, WHITE),
                          weir_white_is_deep(white) ||
                              json_is_true(json_object_get(like->reading, "keeps_samples")),
                          alpha_of(like),
                          measured_bits};
    return WEIR_OK;
}

typedef struct size_count {
    int width, height, count;
    const weir_image_file *first;
} size_count;

static int by_size(const void *a, const void *b) {
    const size_count *left = a, *right = b;
    if (left->width != right->width) return left->width - right->width;
    if (left->height != right->height) return left->height - right->height;
    return (left->first > right->first) - (left->first < right->first);
}

static int commonest_first(const void *a, const void *b) {
    int lead = ((const size_count *)b)->count - ((const size_count *)a)->count;
    return lead ? lead : by_size(a, b);
}

/* Fills `sizes` (files) with the upright sizes, and returns how many differ. */
static int count_sizes(const weir_album *album, size_count *sizes) {
    int count = 0, distinct = 0;
    for (const weir_image_file *file = album->files; file < album->files + album->count; file++) {
        const weir_raster *raster = &file->header.raster;
        if (!weir_image_file_gives_row(file)) continue;
        sizes[count++] = weir_raster_is_turned(raster)
                             ? (size_count){raster->height, raster->width, 1, file}
                             : (size_count){raster->width, raster->height, 1, file};
    }
    qsort(sizes, count, sizeof *sizes, by_size);
    for (int i = 0; i < count; i++) {
        size_count *last = distinct ? &sizes[distinct - 1] : NULL;
        if (last && last->width == sizes[i].width && last->height == sizes[i].height)
            last->count++;
        else
            sizes[distinct++] = sizes[i];
    }
    qsort(sizes, distinct, sizeof *sizes, commonest_first);
    return distinct;
}

static weir_status take_only_size(weir_frame *frame, const size_count *sizes, int distinct,
                                  weir_error *err) {
    frame->width = sizes->width;
    frame->height = sizes->height;
    if (distinct == 1 && WEIR_MAX(frame->width, frame->height) <= LONGEST_FRAME_SIDE)
        return WEIR_OK;
    if (distinct == 1)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "the images are %dx%d, and a stored side may have %d; give a --size",
                         frame->width, frame->height, LONGEST_FRAME_SIDE);
    weir_error_set(err, WEIR_ERR_INPUT,
                   "the images come in %d sizes; choose one with --size, such as --size %dx%d, and "
                   "add --fit crop or --fit pad to keep their proportions",
                   distinct, frame->width, frame->height);
    for (int i = 0; i < WEIR_MIN(distinct, LISTED_SIZES); i++)
        weir_error_add_line(err, "  %dx%d: %d, such as %.200s", sizes[i].width, sizes[i].height,
                            sizes[i].count, sizes[i].first->name);
    if (distinct > LISTED_SIZES) weir_error_add_line(err, "  ...");
    return WEIR_ERR_INPUT;
}

static weir_status find_size(weir_frame *frame, const weir_album *album, weir_error *err) {
    size_count *sizes = calloc(album->count, sizeof *sizes);
    if (!sizes) return weir_fail_memory(err);
    weir_status status = take_only_size(frame, sizes, count_sizes(album, sizes), err);
    free(sizes);
    return status;
}

weir_status weir_frame_settle(weir_frame *frame, const weir_album *album, const weir_schema *like,
                              weir_error *err) {
    bool has_channels = frame->channels > 0, any_sound = false;
    if (!like) weir_frame_choose_channels(frame, album);
    WEIR_TRY(weir_frame_vet(frame, album, has_channels, err));
    for (int i = 0; i < album->count; i++) any_sound |= weir_image_file_gives_row(&album->files[i]);
    if (!any_sound) return weir_album_check(album, false, err);
    if (!frame->fit) frame->fit = WEIR_FIT_STRETCH;
    if (!frame->width) WEIR_TRY(find_size(frame, album, err));
    if ((int64_t)frame->width * frame->height * frame->channels <= WEIR_MAX_ROW_VALUES)
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "images of %dx%d in %d channels are over the limit of %d values; give a "
                     "smaller --size",
                     frame->width, frame->height, frame->channels, WEIR_MAX_ROW_VALUES);
}

weir_status weir_frame_describe(const weir_frame *frame, const weir_schema *like,
                                weir_schema *schema, weir_error *err) {
    schema->kind = WEIR_ROWS_IMAGE;
    schema->rank = 3;
    memcpy(schema->shape, (int[]){frame->height, frame->width, frame->channels}, 3 * sizeof(int));
    /* White must reach the model as it did in training, even if that was on an array of 0..1. */
    schema->scale = like ? like->scale : 1;
    if (frame->white && (!like || weir_schema_white(like) == 1)) schema->scale /= frame->white;
    json_decref(schema->reading);
    schema->reading = json_pack("{siss}", "white", frame->white, "fit", fit_name(frame->fit).text);
    if (frame->keeps_samples) weir_json_put(&schema->reading, "keeps_samples", json_true());
    if (frame->measured_bits) {
        weir_json_put(&schema->reading, "measured", json_true());
        weir_json_put(&schema->reading, "bits", json_integer(frame->measured_bits));
    }
    weir_json_put(&schema->reading, "alpha", json_string(alpha_names[frame->alpha]));
    return schema->reading ? WEIR_OK : weir_fail_memory(err);
}
