#include "ingest/image/alpha.h"

#include <string.h>

/* An alpha that clears under one pixel in so many is a rounded corner, or a measurement of its own,
 * such as the near infrared that many programs save as alpha. */
enum { PIXELS_TO_A_CLEAR_ONE = 64 };
static const float nearly_white = 0.875F;

static void watch(weir_flattener *self, const weir_alpha_row *row, const float *pixel) {
    if (self->pixels == 0) memcpy(self->first_colours, pixel, row->colours * sizeof *pixel);
    self->pixels += row->width;
    for (int x = 0; x < row->width; x++, pixel += row->colours + 1) {
        float alpha = pixel[row->colours];
        float light = nearly_white * row->white * (row->premultiplied ? alpha / row->opaque : 1);
        self->clear_pixels += alpha == 0;
        self->opaque_pixels += alpha >= row->opaque;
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

void weir_flattener_apply(weir_flattener *flattener, const weir_alpha_row *row, float *values) {
    if (flattener->blends)
        blend(flattener, row, values);
    else
        watch(flattener, row, values);
    const float *pixel = values;
    for (int x = 0; x < row->width; x++, pixel += row->colours + 1)
        for (int c = 0; c < row->colours; c++) *values++ = pixel[c];
}

bool weir_flattener_choose_blending(weir_flattener *flattener) {
    bool cuts_out = flattener->clear_pixels * PIXELS_TO_A_CLEAR_ONE >= flattener->pixels;
    flattener->over_black = !flattener->shows_on_white;
    flattener->blends = weir_flattener_saw_transparency(flattener) &&
                        flattener->clear_pixels < flattener->pixels &&
                        (cuts_out || !flattener->colours_vary);
    return flattener->blends;
}
