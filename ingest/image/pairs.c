/* Which mask belongs to which image. Their names agree, apart from the extension and a mark such as
 * "_mask". Where several do, the folders on the way to them decide. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/context.h"
#include "ingest/content.h"
#include "ingest/image/masks.h"

typedef struct stem {
    const char *text;
    size_t length;
    bool is_marked;
    weir_image_file *file;
} stem;

static stem stem_of(weir_image_file *file) {
    const char *name = basename(file->key), *dot = strrchr(name, '.');
    return (stem){name, dot ? (size_t)(dot - name) : strlen(name), .file = file};
}

/* Gives whether it had a mark, at either end. */
static bool cut_mark(stem *name) {
    static const char *const marks[] = {"mask", "gt", "seg", "segmentation", "label", "anno"};
    for (int i = 0; i < WEIR_COUNT(marks); i++) {
        const size_t length = strlen(marks[i]);
        if (name->length <= length + 1) continue;
        const char *end = name->text + name->length - length;
        const bool leads =
            strncasecmp(name->text, marks[i], length) == 0 && strchr("_-", name->text[length]);
        if (!leads && !(strncasecmp(end, marks[i], length) == 0 && strchr("_-.", end[-1])))
            continue;
        name->text += leads ? length + 1 : 0;
        name->length -= length + 1;
        return name->is_marked = true;
    }
    return false;
}

static int compare_stems(const void *left, const void *right) {
    const stem *a = left, *b = right;
    const int order = memcmp(a->text, b->text, WEIR_MIN(a->length, b->length));
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

typedef struct pairing {
    const weir_album *images, *masks;
    stem *stems; /* Of the masks, sorted. One that has a mark is there with it too. */
    size_t count;
} pairing;

static bool is_same_file(const pairing *self, const weir_image_file *image,
                         const weir_image_file *mask) {
    struct stat a, b;
    const weir_path left = weir_album_path(self->images, image),
                    right = weir_album_path(self->masks, mask);
    return strcmp(left.text, right.text) == 0 ||
           (stat(left.text, &a) == 0 && stat(right.text, &b) == 0 && weir_file_is_same(&a, &b));
}

/* A folder that the two share counts for more than a mark does. */
static int likeness(const weir_image_file *image, const stem *mask) {
    int score = mask->is_marked;
    for (weir_folder a = weir_folder_first(image->key); a.length; a = weir_folder_next(a))
        for (weir_folder b = weir_folder_first(mask->file->key); b.length; b = weir_folder_next(b))
            score += 2 * (a.length == b.length && memcmp(a.name, b.name, a.length) == 0);
    return score;
}

static double aspect_of(const weir_raster *raster) {
    const double stored = (double)raster->width / raster->height;
    return weir_raster_is_turned(raster) ? 1 / stored : stored;
}

/* `*mask` stays NULL if there is none. */
static weir_status find_mask(const pairing *self, weir_image_file *image, weir_image_file **mask,
                             weir_error *err) {
    const stem wanted = stem_of(image), *end = self->stems + self->count;
    const stem *at = bsearch(&wanted, self->stems, self->count, sizeof wanted, compare_stems);
    while (at && at > self->stems && compare_stems(at - 1, &wanted) == 0) at--;
    const weir_image_file *rival = NULL;
    for (int best = -1; at && at < end && compare_stems(at, &wanted) == 0; at++) {
        const int own = likeness(image, at);
        if (own < best || is_same_file(self, image, at->file)) continue;
        rival = own == best ? *mask : NULL;
        *mask = at->file;
        best = own;
    }
    if (rival)
        return weir_image_file_blame(image, err, "its mask could be %s or %s", rival->name,
                                     (*mask)->name);
    if (!*mask || (*mask)->fault || image->fault) return WEIR_OK;
    const weir_raster *own = &image->header.raster, *other = &(*mask)->header.raster;
    const double slack = 0.02 + 1.0 / WEIR_MIN(other->width, other->height);
    if (fabs(aspect_of(own) / aspect_of(other) - 1) <= slack) return WEIR_OK;
    return weir_image_file_blame(image, err, "it is %dx%d%s, but its mask %s is %dx%d", own->width,
                                 own->height,
                                 weir_raster_is_turned(own) ? " and turned by its EXIF" : "",
                                 (*mask)->name, other->width, other->height);
}

/* As with a table of labels, either side may have more than the other. When both do, the names are
 * more likely at odds. */
static weir_status judge(const pairing *self, weir_image_file *const *found, weir_error *err) {
    const weir_album *images = self->images;
    const weir_image_file *stray = NULL, *lone = NULL;
    int strays = 0, lones = 0;
    for (const weir_image_file *at = self->masks->files;
         at < self->masks->files + self->masks->count; at++)
        if (!at->is_passed_over && strays++ == 0) stray = at;
    for (int i = 0; i < images->count; i++) {
        weir_image_file *image = &images->files[i];
        if (found[i] || image->is_passed_over) continue;
        if (lones++ == 0) lone = image;
        if (!stray) weir_image_file_pass_over(image);
        WEIR_TRY(stray ? weir_image_file_blame(image, err,
                                               "it has no mask, while %s is that of no image",
                                               stray->name)
                       : WEIR_OK);
    }
    if (lone && lones == images->count)
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "%s has no mask for any image; that of %s must have its name, perhaps with "
            "another extension and _mask before that",
            self->masks->sources->name, lone->name);
    if (lone && !stray)
        weir_notice(images->context,
                    "passed over %d of the %d images, such as %s: they have no mask", lones,
                    images->count, lone->name);
    if (stray && !lone)
        weir_notice(images->context, "passed over %d mask%s of no image, such as %s", strays,
                    weir_plural(strays), stray->name);
    return WEIR_OK;
}

/* A mask that is taken is marked as passed over, and so is an image that lies among the masks. */
static weir_status pair(pairing *self, weir_image_file **found, weir_error *err) {
    for (weir_image_file *at = self->masks->files; at < self->masks->files + self->masks->count;
         at++) {
        stem own = self->stems[self->count++] = stem_of(at);
        if (cut_mark(&own)) self->stems[self->count++] = own;
    }
    qsort(self->stems, self->count, sizeof *self->stems, compare_stems);
    for (int i = 0; i < self->images->count; i++)
        WEIR_TRY(find_mask(self, &self->images->files[i], &found[i], err));
    for (const stem *at = self->stems, *end = at; at < self->stems + self->count; at = end) {
        while (end < self->stems + self->count && compare_stems(at, end) == 0) end++;
        bool is_wanted = false;
        for (const stem *each = at; each < end; each++) is_wanted |= each->is_marked;
        for (const stem *each = at; is_wanted && each < end; each++)
            each->file->is_passed_over |= !each->is_marked;
    }
    for (int i = 0; i < self->images->count; i++)
        if (found[i]) found[i]->is_passed_over = true;
    return judge(self, found, err);
}

/* Gives the masks' album one file for each image, in the same order. */
static weir_status line_up(weir_album *masks, const weir_album *images,
                           weir_image_file *const *found, weir_error *err) {
    weir_album listed = {.files = masks->files, .count = masks->count};
    masks->files = NULL;
    masks->count = 0;
    masks->wanted_bytes = 0;
    weir_status status = WEIR_OK;
    for (int i = 0; status == WEIR_OK && i < images->count; i++) {
        weir_image_file own = found[i] ? *found[i] : (weir_image_file){(char[]){""}};
        own.fault = NULL;
        own.is_passed_over = !found[i] || !weir_image_file_gives_row(&images->files[i]);
        if (found[i] && found[i]->fault) {
            own.is_passed_over = true;
            status = weir_image_file_blame(&images->files[i], err, "its mask %s is bad: %s",
                                           found[i]->name, found[i]->fault);
        }
        if (status == WEIR_OK) status = weir_album_add(masks, own, err);
    }
    weir_album_free(&listed);
    WEIR_TRY(status);
    return weir_budget_take(masks->budget, masks->wanted_bytes, "the list of masks", err);
}

static weir_status match_all(weir_album *masks, const weir_album *images, weir_error *err) {
    WEIR_TRY(weir_budget_take(masks->budget,
                              2 * sizeof(stem) * masks->count + sizeof(void *) * images->count,
                              "matching the masks", err));
    pairing self = {images, masks, calloc(2 * (size_t)masks->count, sizeof(stem))};
    weir_image_file **found = calloc((size_t)images->count, sizeof(weir_image_file *));
    weir_status status = self.stems && found ? pair(&self, found, err) : weir_fail_memory(err);
    if (status == WEIR_OK) status = line_up(masks, images, found, err);
    free(self.stems);
    free(found);
    return status;
}

weir_status weir_masks_match(weir_masks *masks, weir_input *input, weir_image_labels *labels,
                             weir_error *err) {
    weir_album *images = labels->album;
    weir_content content = WEIR_CONTENT_TABLE;
    masks->album = (weir_album){input, 1, images->budget, images->context};
    WEIR_TRY(weir_content_of(input, &content, err));
    if (content != WEIR_CONTENT_IMAGES)
        return weir_fail(err, WEIR_ERR_INPUT, "--masks %s holds no images; name their folder",
                         input->name);
    WEIR_TRY(weir_album_list(&masks->album, err));
    WEIR_TRY(weir_album_survey(&masks->album, err));
    WEIR_TRY(weir_image_labels_find_sets(labels, false, err));
    WEIR_TRY(match_all(&masks->album, images, err));
    WEIR_TRY(weir_image_labels_begin(labels, WEIR_TASK_CLASSIFICATION, 1, err));
    return weir_image_labels_name(labels, 0, "mask", err);
}
