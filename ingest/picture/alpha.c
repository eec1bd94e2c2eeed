#include "ingest/picture/alpha.h"

#include <string.h>

/* An alpha that clears under one pixel in so many is a rounded corner, or a measurement of its own,
 * such as the near infrared that many programs save as alpha. */
enum { PIXELS_TO_A_CLEAR_ONE = 64 };
static const float nearly_white = 0.875F;

static void watch_colours(weir_flattener *self, const weir_alpha_row *row, const float *pixel) {
    if (self->pixels == 0) memcpy(self->first_colours, pixel, row->colours * sizeof *pixel);
    for (int x = 0; x < row->width; x++, pixel += row->colours + 1) {
        float alpha = pixel[row->colours];
        float light = nearly_white * row->white * (row->premultiplied ? alpha / row->opaque : 1);
        for (int c = 0; c < row->colours; c++) {
            self->colours_vary |= pixel[c] != self->first_colours[c];
            self->shows_on_white |= alpha > 0 && pixel[c] < light;
        }
    }
}

static void blend(const weir_flattener *self, const weir_alpha_row *row, float *pixel) {
    float background = self->over_black ? 0 : row->white;
    for (int x = 0; x < row->width; x++, pixel += row->colours + 1) {
        float cover = pixel[row->colours] / row->opaque;
        for (int c = 0; c < row->colours; c++) {
            float value = pixel[c] * (row->premultiplied ? 1 : cover) + background * (1 - cover);
            pixel[c] = row->premultiplied && value > row->white ? row->white : value;
        }
    }
}

/* Counts the alphas as it removes them. A constant `colours` lets the copy be inlined. */
static inline void close_up(weir_flattener *self, const weir_alpha_row *row, size_t colours,
                            float *values) {
    size_t width = row->width;
    int clear = 0, opaque = 0;
    const float full = row->opaque;
    for (size_t x = 0; x < width; x++) {
        float pixel[4];
        memcpy(pixel, values + x * (colours + 1), (colours + 1) * sizeof *pixel);
        memcpy(values + x * colours, pixel, colours * sizeof *pixel);
        clear += pixel[colours] <= 0;
        opaque += pixel[colours] >= full;
    }
    self->pixels += row->width;
    self->clear_pixels += clear;
    self->opaque_pixels += opaque;
}

void weir_flattener_apply(weir_flattener *flattener, const weir_alpha_row *row, float *values) {
    if (flattener->blends)
        blend(flattener, row, values);
    else if (!flattener->colours_vary || !flattener->shows_on_white)
        watch_colours(flattener, row, values);
    if (row->colours == 3)
        close_up(flattener, row, 3, values);
    else
        close_up(flattener, row, 1, values);
}

bool weir_flattener_choose_blending(weir_flattener *flattener) {
    bool cuts_out = flattener->clear_pixels * PIXELS_TO_A_CLEAR_ONE >= flattener->pixels;
    flattener->over_black = !flattener->shows_on_white;
    flattener->blends = weir_flattener_saw_transparency(flattener) &&
                        flattener->clear_pixels < flattener->pixels &&
                        (cuts_out || !flattener->colours_vary);
    return flattener->blends;
}
