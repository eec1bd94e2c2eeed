#include "pipeline/predict/masks.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/png.h"

enum { MOST_CLASSES = 256 };

weir_status weir_mask_folder_make(const char *folder, weir_error *err) {
    int entries = 0;
    DIR *listing = opendir(folder);
    while (listing && entries <= 2 && readdir(listing)) entries++;
    if (listing) closedir(listing);
    if (entries > 2 || (!listing && weir_path_exists(folder)))
        return weir_fail(err, WEIR_ERR_EXISTS,
                         "masks go into a new or empty folder, and %s is neither; "
                         "name another, or remove it",
                         folder);
    return weir_folders_make(weir_path_of("%s", folder), err);
}

typedef struct painter {
    const weir_run *run;
    const float *logits;
    weir_image_place at;
    int channels;
    uint32_t colours[MOST_CLASSES]; /* 0xRRGGBB */
} painter;

/* Two neighbours among the model's pixels, and the second one's weight. */
typedef struct between {
    size_t first, second;
    float weight;
} between;

static between locate(int cell, int cells, int begin, int length) {
    const double place = fmin(fmax((cell + 0.5) * length / cells - 0.5, 0), length - 1);
    const int first = (int)place;
    return (between){(size_t)begin + first, (size_t)begin + WEIR_MIN(first + 1, length - 1),
                     (float)(place - first)};
}

/* The logits are enlarged, and not the classes, so that the edges are smooth. */
static void fill_row(const void *user, int y, uint8_t *row) {
    const painter *self = user;
    const size_t classes = (size_t)self->run->scaling.classes,
                 width = (size_t)self->run->schema.mask_width;
    const between down = locate(y, self->at.own_height, self->at.top, self->at.height);
    const float *upper = self->logits + down.first * width * classes,
                *lower = self->logits + down.second * width * classes;
    for (int x = 0; x < self->at.own_width; x++) {
        const between across = locate(x, self->at.own_width, self->at.left, self->at.width);
        float logits[MOST_CLASSES];
        for (size_t i = 0, a = across.first * classes, b = across.second * classes; i < classes;
             i++, a++, b++) {
            const float above = upper[a] + across.weight * (upper[b] - upper[a]),
                        below = lower[a] + across.weight * (lower[b] - lower[a]);
            logits[i] = above + down.weight * (below - above);
        }
        const uint32_t colour = self->colours[weir_link_choose_class(&self->run->link, logits)];
        for (int i = self->channels - 1; i >= 0; i--) *row++ = (uint8_t)(colour >> 8 * i);
    }
}

/* A class is named by its grey level or as #rrggbb. Levels that need 16 bits give way to the
 * classes' places. */
static void choose_colours(painter *self, const int *sorted) {
    char *const *names = self->run->schema.targets->categories.names;
    bool fit_bytes = true;
    for (int i = 0; i < self->run->scaling.classes; i++) {
        const char *name = names[sorted[i]];
        const unsigned long value =
            *name == '#' ? strtoul(name + 1, NULL, 16) : strtoul(name, NULL, 10);
        if (*name == '#') self->channels = 3;
        fit_bytes &= *name == '#' || value <= UINT8_MAX;
        self->colours[i] = (uint32_t)(*name == '#' ? value : value * 0x010101);
    }
    for (int i = 0; !fit_bytes && i < self->run->scaling.classes; i++)
        self->colours[i] = i * 0x010101U;
}

/* It stays within the folder, whatever the name. a.jpg and a.png both keep a mask. */
static weir_path name_for(const char *folder, const char *name, int64_t row) {
    if (!name) return weir_path_of("%lld.png", (long long)row + 1);
    if (*name == '/' || strstr(name, "..")) name = basename(name);
    const char *dot = strrchr(basename(name), '.');
    weir_path own = weir_path_of("%.*s.png", dot ? (int)(dot - name) : (int)strlen(name), name);
    if (!weir_path_exists(weir_path_of("%s/%s", folder, own.text).text)) return own;
    return weir_path_of("%s-%lld.png", name, (long long)row + 1);
}

weir_status weir_mask_write(const weir_run *run, const int *sorted,
                            const weir_prediction *prediction, const char *folder, const char *name,
                            weir_path *written, weir_error *err) {
    const int width = run->schema.mask_width, height = run->schema.mask_height;
    if (run->scaling.classes > MOST_CLASSES)
        return weir_fail(err, WEIR_ERR_INPUT, "a mask's file holds at most %d classes",
                         MOST_CLASSES);
    painter self = {run, prediction->outputs,
                    prediction->placement ? *prediction->placement
                                          : (weir_image_place){0, 0, width, height, width, height},
                    .channels = 1};
    choose_colours(&self, sorted);
    *written = name_for(folder, name, prediction->row);
    const weir_path path = weir_path_of("%s/%s", folder, written->text);
    WEIR_TRY(weir_folders_make(weir_path_parent(path.text), err));
    weir_draft draft;
    WEIR_TRY(weir_draft_open(&draft, path.text, err));
    const weir_png png = {self.at.own_width, self.at.own_height, self.channels, fill_row, &self};
    return weir_draft_close(&draft, weir_png_write(png, draft.stream, path.text, err), err);
}
