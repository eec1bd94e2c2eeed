#include "pipeline/augment.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

#include "base/error.h"
#include "base/random.h"
#include "base/wide.h"

typedef weir_augmented_image image;

enum { COLOURS = 3 };

static const weir_bounds unit = {0, 1};

float weir_draw_within(weir_bounds range, uint64_t key, uint64_t index) {
    const float share = (float)(weir_random_at(key, index) >> 40) * 0x1p-24F;
    return range.least + share * (range.most - range.least);
}

static size_t pixels_of(image of) { return (size_t)of.height * of.width; }

/* ---- Moving --------------------------------------------------------------------------------- */

/* Where an output pixel lies in the input, both from the image's centre. */
typedef struct motion {
    float xx, xy, x0, yx, yy, y0;
} motion;

static motion draw_motion(const weir_change *change, uint64_t key, image of) {
    const float down = weir_draw_within(change->by, key, 0);
    const float across = change->keeps_aspect ? down : weir_draw_within(change->across, key, 1);
    if (change->kind == WEIR_CHANGE_FLIP)
        return (motion){.xx = weir_draw_within(unit, key, 2) < across ? -1.0F : 1.0F,
                        .yy = weir_draw_within(unit, key, 3) < down ? -1.0F : 1.0F};
    if (change->kind == WEIR_CHANGE_ZOOM) return (motion){.xx = 1 + across, .yy = 1 + down};
    if (change->kind == WEIR_CHANGE_TRANSLATE)
        return (motion){1, 0, -across * (float)of.width, 0, 1, -down * (float)of.height};
    const double stretch = of.aspect_of_image > 0 ? of.aspect_of_image * of.height / of.width : 1;
    const double sine = sin(2 * M_PI * down), cosine = cos(2 * M_PI * down);
    return (motion){(float)cosine, (float)(-sine / stretch), 0, (float)(sine * stretch),
                    (float)cosine};
}

/* The cell that stands for one that may lie outside, or -1 for the constant. */
static int cell_for(int cell, int size, weir_fill fill) {
    if (cell >= 0 && cell < size) return cell;
    if (fill == WEIR_FILL_CONSTANT) return -1;
    if (fill == WEIR_FILL_NEAREST) return cell < 0 ? 0 : size - 1;
    const int period = fill == WEIR_FILL_WRAP ? size : 2 * size;
    cell = (cell % period + period) % period;
    return cell < size ? cell : period - 1 - cell;
}

static void add_cell(const weir_change *change, image from, int y, int x, float weight, float *to) {
    y = cell_for(y, from.height, change->fill);
    x = cell_for(x, from.width, change->fill);
    const float constant = from.aspect_of_image > 0 ? NAN : change->fill_value;
    for (int i = 0; i < from.channels; i++)
        to[i] += weight * (y < 0 || x < 0
                               ? constant
                               : from.values[((size_t)y * from.width + x) * from.channels + i]);
}

static inline __attribute__((always_inline)) void move_row(const weir_change *change, motion by,
                                                           image from, const int channels, int row,
                                                           float *restrict to) {
    const bool takes_nearest =
        change->takes_nearest || change->kind == WEIR_CHANGE_FLIP || from.aspect_of_image > 0;
    const float middle_x = (float)(from.width - 1) / 2, middle_y = (float)(from.height - 1) / 2;
    const float rounding = takes_nearest ? 0.5F : 0, dy = (float)row - middle_y;
    const ptrdiff_t below = (ptrdiff_t)from.width * channels;
    for (int column = 0; column < from.width; column++, to += channels) {
        const float dx = (float)column - middle_x;
        const float x = by.xx * dx + by.xy * dy + by.x0 + middle_x + rounding;
        const float y = by.yx * dx + by.yy * dy + by.y0 + middle_y + rounding;
        const int left = (int)floorf(x), top = (int)floorf(y);
        const float right = takes_nearest ? 0 : x - (float)left;
        const float down = takes_nearest ? 0 : y - (float)top;
        if (!takes_nearest && left >= 0 && top >= 0 && left + 1 < from.width &&
            top + 1 < from.height) {
            const float *upper = from.values + top * below + (ptrdiff_t)left * channels;
            for (int i = 0; i < channels; i++) {
                const float a = upper[i] + right * (upper[channels + i] - upper[i]);
                const float b =
                    upper[below + i] + right * (upper[below + channels + i] - upper[below + i]);
                to[i] = a + down * (b - a);
            }
            continue;
        }
        for (int i = 0; i < channels; i++) to[i] = 0;
        for (int corner = 0; corner < (takes_nearest ? 1 : 4); corner++)
            add_cell(change, from, top + corner / 2, left + corner % 2,
                     (corner / 2 ? down : 1 - down) * (corner % 2 ? right : 1 - right), to);
    }
}

WEIR_WIDE static void move(const weir_change *change, uint64_t key, image of, float *scratch) {
    const motion by = draw_motion(change, key, of);
    if (by.xx == 1 && by.yy == 1 && by.xy == 0 && by.x0 == 0 && by.y0 == 0) return;
    image from = of;
    from.values = memcpy(scratch, of.values, pixels_of(of) * of.channels * sizeof(float));
    for (int row = 0; row < of.height; row++) {
        float *to = of.values + (size_t)row * of.width * of.channels;
        if (of.channels == COLOURS)
            move_row(change, by, from, COLOURS, row, to);
        else
            move_row(change, by, from, of.channels, row, to);
    }
}

/* ---- Colours -------------------------------------------------------------------------------- */

static inline float clipped(float value, weir_bounds to) {
    return value < to.least ? to.least : value > to.most ? to.most : value;
}

/* A row of an image seen as runs of this many values, so that a channel keeps its lanes. */
enum { RUN_VALUES = 24 };

static bool fits_runs(image of) { return RUN_VALUES % of.channels == 0; }

WEIR_WIDE static float mean_of(image of, int channel) {
    const size_t count = pixels_of(of) * of.channels;
    const size_t in_runs = fits_runs(of) ? count - count % RUN_VALUES : 0;
    float sums[RUN_VALUES] = {0};
    for (size_t at = 0; at < in_runs; at += RUN_VALUES)
        for (int i = 0; i < RUN_VALUES; i++) sums[i] += of.values[at + i];
    double sum = 0;
    for (int i = channel; i < RUN_VALUES; i += of.channels) sum += sums[i];
    for (size_t at = in_runs + channel; at < count; at += of.channels) sum += of.values[at];
    return (float)(sum / (double)pixels_of(of));
}

typedef struct line {
    float slope, intercept;
} line;

static line line_for(const weir_change *change, float drawn, image of, int channel) {
    if (of.has_alpha && channel == of.channels - 1) return (line){1, 0};
    if (change->kind == WEIR_CHANGE_GAIN) return (line){drawn, 0};
    if (change->kind == WEIR_CHANGE_CONTRAST)
        return (line){drawn, (1 - drawn) * mean_of(of, channel)};
    return (line){1, drawn * (change->values.most - change->values.least)};
}

WEIR_WIDE static void apply_lines(const weir_change *change, float drawn, image of) {
    const size_t count = pixels_of(of) * of.channels;
    const size_t in_runs = fits_runs(of) ? count - count % RUN_VALUES : 0;
    const weir_bounds values = change->values;
    float slopes[RUN_VALUES] = {0}, intercepts[RUN_VALUES] = {0};
    for (int channel = 0; channel < of.channels; channel++) {
        const line own = line_for(change, drawn, of, channel);
        for (int i = channel; i < RUN_VALUES; i += of.channels)
            slopes[i] = own.slope, intercepts[i] = own.intercept;
        for (size_t at = in_runs + channel; at < count; at += of.channels)
            of.values[at] = clipped(of.values[at] * own.slope + own.intercept, values);
    }
    for (float *run = of.values; run < of.values + in_runs; run += RUN_VALUES)
        for (int i = 0; i < RUN_VALUES; i++)
            run[i] = clipped(run[i] * slopes[i] + intercepts[i], values);
}

/* HSV's value and hue stay as they are, and its saturation ends at 1. */
WEIR_WIDE static void saturate(image of, float factor, float black) {
    for (float *p = of.values; p < of.values + pixels_of(of) * of.channels; p += of.channels) {
        const float most = WEIR_MAX(p[0], WEIR_MAX(p[1], p[2]));
        const float spread = most - WEIR_MIN(p[0], WEIR_MIN(p[1], p[2]));
        const float own =
            spread * factor > most - black && spread > 0 ? (most - black) / spread : factor;
        for (int i = 0; i < COLOURS; i++) p[i] = most - (most - p[i]) * own;
    }
}

/* A hue is in sixths of a turn from red. */
WEIR_WIDE static void turn_hue(image of, float turns) {
    for (float *p = of.values; p < of.values + pixels_of(of) * of.channels; p += of.channels) {
        const float most = WEIR_MAX(p[0], WEIR_MAX(p[1], p[2]));
        const float spread = most - WEIR_MIN(p[0], WEIR_MIN(p[1], p[2]));
        if (spread <= 0) continue;
        const int top = most == p[0] ? 0 : most == p[1] ? 1 : 2;
        const float hue =
            2 * (float)top + (p[(top + 1) % COLOURS] - p[(top + 2) % COLOURS]) / spread + 6 * turns;
        for (int i = 0; i < COLOURS; i++) {
            const float away = hue - 2 * (float)i, distance = fabsf(away - 6 * rintf(away / 6));
            p[i] = most - spread * clipped(distance - 1, unit);
        }
    }
}

static float noise(const weir_change *change, uint64_t key, uint64_t index) {
    const float radius = sqrtf(-2 * logf(1 - weir_draw_within(unit, key, 2 * index)));
    const float normal =
        radius * cosf(2 * (float)M_PI * weir_draw_within(unit, key, 2 * index + 1));
    return change->fill_value + normal * (change->values.most - change->fill_value);
}

static void erase(const weir_change *change, uint64_t key, image of) {
    const int sides[] = {of.height, of.width};
    int first[2], end[2];
    for (int axis = 0; axis < 2; axis++) {
        const float length =
            sqrtf(weir_draw_within(change->across, key, 2 + axis)) * (float)sides[axis];
        const float start = weir_draw_within(unit, key, 4 + axis) * ((float)sides[axis] - length);
        first[axis] = WEIR_MAX((int)ceilf(start), 0);
        end[axis] = WEIR_MIN((int)ceilf(start + length), sides[axis]);
    }
    const uint64_t noise_key = weir_random_at(key, 6);
    for (size_t y = (size_t)first[0]; y < (size_t)end[0]; y++)
        for (size_t at = (y * of.width + first[1]) * of.channels;
             at < (y * of.width + end[1]) * of.channels; at++)
            of.values[at] = clipped(change->fill == WEIR_FILL_NOISE ? noise(change, noise_key, at)
                                                                    : change->fill_value,
                                    change->values);
}

static void recolour(const weir_change *change, uint64_t key, image of) {
    const float drawn = weir_draw_within(change->by, key, 0),
                chance = weir_draw_within(unit, key, 1);
    const bool has_colours = of.channels - of.has_alpha == COLOURS;
    switch (change->kind) {
    case WEIR_CHANGE_SATURATE:
        if (has_colours) saturate(of, drawn / (1 - drawn + 1e-7F), change->values.least);
        break;
    case WEIR_CHANGE_HUE:
        if (has_colours) turn_hue(of, chance < 0.5F ? drawn / 2 : -drawn / 2);
        break;
    case WEIR_CHANGE_ERASE:
        if (chance < drawn) erase(change, key, of);
        break;
    default: apply_lines(change, drawn, of);
    }
}

void weir_augment(const weir_augmentation *augmentation, uint64_t key, image of, float *scratch) {
    for (int i = 0; i < augmentation->count; i++) {
        const weir_change *change = &augmentation->changes[i];
        if (change->kind <= WEIR_CHANGE_TRANSLATE)
            move(change, weir_random_at(key, i), of, scratch);
        else if (of.aspect_of_image == 0)
            recolour(change, weir_random_at(key, i), of);
    }
}
