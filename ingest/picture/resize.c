/* All work is in the picture's stored orientation, and the steps between output pixels turn it.
 * Rows are blended first, because that runs along memory and leaves fewer rows to narrow.
 *
 * Each channel is resized on its own. A measurement takes two sums, of the values that are present
 * and of their weights, so that a missing value does not spread to its neighbours. */
#include "ingest/picture/resize.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/resample.h"
#include "base/wide.h"

enum { LANES = 4, LINE_VALUES = WEIR_ARENA_ALIGNMENT / sizeof(float), MOST_REDUCTION = 8 };
typedef float colour __attribute__((vector_size(LANES * sizeof(float))));

/* An output pixel is missing unless this share of what it covers is present. */
static const float least_weight = 1e-4F;

typedef struct filter {
    weir_axis axis;
    int stride;
    int most_taps;   /* Of any one output. Those with fewer have weights of 0 for the rest. */
    weir_taps *taps; /* (out_size) */
    float *weights;  /* (out_size, stride) */
} filter;

struct weir_resizer {
    filter across, down;
    int channels; /* Those that are resized: of one layer, with the alpha if that is kept. */
    int summed;   /* Floats in a pixel of `row` and `sums`: the channels, twice if measured. */
    int colours, out_colours, out_channels; /* The first two are 0 if channels go as they come. */
    bool deep, rounds, measured;
    bool ends_in_alpha; /* Whether it is kept or flattened. */
    bool is_ordinary;   /* Grey or RGB alone, on both sides, with no change of white. */
    float deep_divisor;
    float white, out_white;    /* Both 1 if values are stored as they are. */
    float opaque;              /* The alpha of a picture that has none; 0 if none is wanted. */
    weir_flattener *flattener; /* NULL unless there is an alpha that is not kept. */
    weir_alpha_row alpha_row;
    float *pixel; /* (summed + LANES) */
    int row_values, sums_step, open_rows;
    float *row;  /* (row_values), and room for an alpha. */
    float *sums; /* (open_rows, sums_step): output row n is in n % open_rows. */
    int pushed, finished;
    float *origin;
    ptrdiff_t x_step, y_step;
};

/* Where the picture lands in the frame, and how much of it, centred, is taken; both upright. */
typedef struct placement {
    int left, top, width, height;
    double width_share, height_share;
} placement;

static placement place(const weir_raster *raster, const weir_frame *frame) {
    double ratio = weir_raster_is_turned(raster) ? (double)raster->height / raster->width
                                                 : (double)raster->width / raster->height;
    double excess = ratio / ((double)frame->width / frame->height);
    placement at = {0, 0, frame->width, frame->height, 1, 1};
    if (frame->fit == WEIR_FIT_CROP) {
        at.width_share = fmin(1, 1 / excess);
        at.height_share = fmin(1, excess);
    } else if (frame->fit == WEIR_FIT_PAD) {
        if (excess > 1) at.height = (int)fmax(1, rint(frame->width / ratio));
        if (excess < 1) at.width = (int)fmax(1, rint(frame->height * ratio));
        at.left = (int)rint((frame->width - at.width) / 2.0);
        at.top = (int)rint((frame->height - at.height) / 2.0);
    }
    return at;
}

weir_image_place weir_resizer_placement(const weir_raster *raster, const weir_frame *frame) {
    const placement at = place(raster, frame);
    const bool turned = weir_raster_is_turned(raster);
    return (weir_image_place){
        at.left,
        at.top,
        at.width,
        at.height,
        (int)fmax(1, rint(at.width_share * (turned ? raster->height : raster->width))),
        (int)fmax(1, rint(at.height_share * (turned ? raster->width : raster->height)))};
}

/* A reduced picture's last cell may be only partly filled. */
static weir_axis axis_of(int size, int reduction, double share, int out_size) {
    double extent = (double)size / reduction, margin = extent * (1 - share) / 2;
    return (weir_axis){(int)weir_divide_up(size, reduction), margin, extent - margin, out_size};
}

static double step_of(weir_axis axis) { return (axis.end - axis.begin) / axis.out_size; }

static bool flattens(const weir_raster *raster, const weir_frame *frame) {
    return raster->alpha && frame->alpha != WEIR_ALPHA_KEPT && !weir_raster_matches(raster, frame);
}

static void choose_channels(weir_resizer *self, const weir_raster *raster,
                            const weir_frame *frame) {
    self->out_channels = frame->channels;
    self->ends_in_alpha = raster->alpha;
    self->measured = frame->measured_bits > 0;
    if (weir_raster_matches(raster, frame)) {
        self->channels = frame->channels / WEIR_MAX(raster->layers, 1);
    } else {
        self->colours = raster->colours;
        self->out_colours = weir_frame_colours(frame);
        self->channels = raster->colours + (raster->alpha && !flattens(raster, frame));
    }
    self->summed = self->channels * (self->measured ? 2 : 1);
}

static weir_resizer outline(const weir_raster *raster, int reduction, const weir_frame *frame) {
    placement at = place(raster, frame);
    bool turned = weir_raster_is_turned(raster);
    weir_axis wide =
        axis_of(turned ? raster->height : raster->width, reduction, at.width_share, at.width);
    weir_axis tall =
        axis_of(turned ? raster->width : raster->height, reduction, at.height_share, at.height);
    wide.takes_nearest = tall.takes_nearest = frame->holds_masks;
    weir_resizer self = {.across.axis = turned ? tall : wide, .down.axis = turned ? wide : tall};
    choose_channels(&self, raster, frame);
    self.row_values = self.across.axis.size * self.summed;
    int read_values = self.row_values + weir_axis_most_taps(self.across.axis) * self.summed + LANES;
    self.sums_step = (int)weir_divide_up(read_values, LINE_VALUES) * LINE_VALUES;
    self.open_rows = (int)fmin(self.down.axis.out_size, 2 * ceil(1 / step_of(self.down.axis)) + 2);
    return self;
}

int weir_resizer_reduction(const weir_raster *raster, const weir_frame *frame) {
    weir_resizer whole = outline(raster, 1, frame);
    double step = fmin(step_of(whole.across.axis), step_of(whole.down.axis));
    int reduction = 1;
    /* The triangle keeps a factor of two, which hides the decoder's coarser filter. */
    while (!frame->holds_masks && reduction < MOST_REDUCTION && step >= 4 * reduction)
        reduction *= 2;
    return reduction;
}

static void lay_out_filter(filter *self, weir_arena *arena) {
    self->stride = weir_axis_most_taps(self->axis);
    self->taps = weir_arena_take(arena, self->axis.out_size, sizeof *self->taps);
    self->weights = weir_arena_take(arena, self->axis.out_size, self->stride * sizeof(float));
    for (int at = 0; self->taps && at < self->axis.out_size; at++) {
        self->taps[at] = weir_axis_taps(self->axis, at, self->weights + (size_t)at * self->stride);
        self->most_taps = WEIR_MAX(self->most_taps, self->taps[at].count);
    }
}

static weir_resizer *lay_out(weir_resizer *self, weir_arena *arena) {
    weir_resizer *home = weir_arena_take(arena, 1, sizeof *home);
    lay_out_filter(&self->across, arena);
    lay_out_filter(&self->down, arena);
    int alphas = self->ends_in_alpha ? self->across.axis.size : 0;
    self->row = weir_arena_take(arena, self->row_values + alphas, sizeof(float));
    self->pixel = weir_arena_take(arena, self->summed + LANES, sizeof(float));
    self->sums = weir_arena_take(arena, self->open_rows, self->sums_step * sizeof(float));
    return home;
}

static size_t bytes_of(weir_resizer self) {
    weir_arena plan = {0};
    lay_out(&self, &plan);
    return plan.used_bytes;
}

size_t weir_resizer_bytes(const weir_raster *raster, const weir_frame *frame) {
    return bytes_of(outline(raster, 1, frame));
}

static void aim(weir_resizer *self, const weir_raster *raster, const weir_frame *frame,
                float *out) {
    static const bool mirrored[] = {[2] = true, [3] = true, [6] = true, [7] = true, [8] = false};
    static const bool flipped[] = {[3] = true, [4] = true, [7] = true, [8] = true};
    placement at = place(raster, frame);
    ptrdiff_t right = frame->channels, down = right * frame->width;
    self->origin = out + at.top * down + at.left * right;
    if (mirrored[raster->orientation]) {
        self->origin += (at.width - 1) * right;
        right = -right;
    }
    if (flipped[raster->orientation]) {
        self->origin += (at.height - 1) * down;
        down = -down;
    }
    self->x_step = weir_raster_is_turned(raster) ? down : right;
    self->y_step = weir_raster_is_turned(raster) ? right : down;
}

/* The frame's white is read only where it is needed. It is then final, whereas it may still be
 * rising, on another thread, if every file has 16 bits and no white of its own. */
static void choose_units(weir_resizer *self, const weir_raster *raster, const weir_frame *frame,
                         weir_flattener *flattener) {
    int own_white = raster->deep ? raster->white : UINT8_MAX;
    self->deep = raster->deep;
    self->rounds = weir_raster_bits(raster) == 8;
    self->deep_divisor = own_white || frame->keeps_samples || self->measured ? 1 : 257;
    self->white = self->out_white = 1;
    if (own_white && !self->measured && own_white != frame->white) {
        self->white = (float)own_white;
        self->out_white = (float)frame->white;
    }
    if (frame->alpha == WEIR_ALPHA_KEPT && self->colours && !raster->alpha)
        self->opaque = (float)frame->white;
    if (flattens(raster, frame)) {
        float opaque = own_white ? (float)own_white : UINT16_MAX / self->deep_divisor;
        float white = own_white || self->measured ? opaque : (float)frame->white;
        self->flattener = flattener;
        self->alpha_row = (weir_alpha_row){self->across.axis.size, raster->colours, white, opaque,
                                           raster->premultiplied};
    }
    self->is_ordinary = self->channels == raster->colours && self->white == self->out_white &&
                        frame->channels == weir_frame_colours(frame) && !self->measured &&
                        !(raster->layers > 1 && self->colours == 0);
}

static void fill_padding(const weir_frame *frame, float *out) {
    int count = weir_frame_values(frame);
    const bool is_missing = frame->measured_bits || frame->holds_masks;
    if (!is_missing) memset(out, 0, count * sizeof *out);
    for (int i = 0; is_missing && i < count; i++) out[i] = NAN;
}

weir_resizer *weir_resizer_new(const weir_raster *raster, int reduction, const weir_frame *frame,
                               weir_flattener *flattener, float *out) {
    weir_resizer self = outline(raster, reduction, frame);
    size_t size_bytes = bytes_of(self);
    void *memory = NULL;
    if (posix_memalign(&memory, WEIR_ARENA_ALIGNMENT, size_bytes) != 0) return NULL;
    weir_arena arena = weir_arena_over(memset(memory, 0, size_bytes), size_bytes);
    lay_out(&self, &arena);
    aim(&self, raster, frame, out);
    choose_units(&self, raster, frame, flattener);
    if (frame->fit == WEIR_FIT_PAD) fill_padding(frame, out);
    return memcpy(memory, &self, sizeof self);
}

/* Floats in a pixel as it is first put in `row`. */
static size_t taken_samples(const weir_resizer *self) {
    return self->channels + (self->flattener != NULL);
}

/* Where the `c`th of those lies among a decoder's `samples`. */
static size_t sample_for(const weir_resizer *self, size_t c, size_t samples) {
    return self->ends_in_alpha && c + 1 == taken_samples(self) ? samples - 1 : c;
}

WEIR_WIDE static void widen(const weir_resizer *self, const void *row, size_t samples) {
    const uint8_t *restrict bytes = row;
    const uint16_t *restrict words = row;
    float *restrict values = self->row;
    size_t taken = taken_samples(self), count = taken * self->across.axis.size;
    if (!self->deep && samples == taken) { /* Most pictures, in a loop that vectorises. */
        for (size_t i = 0; i < count; i++) values[i] = bytes[i];
        return;
    }
    for (size_t c = 0; c < taken; c++)
        for (size_t to = c, from = sample_for(self, c, samples); to < count;
             to += taken, from += samples)
            values[to] = self->deep ? (float)words[from] / self->deep_divisor : (float)bytes[from];
}

static void take_floats(const weir_resizer *self, const float *row, size_t samples) {
    float *value = self->row, divisor = self->deep ? self->deep_divisor : 1;
    for (int x = 0; x < self->across.axis.size; x++, row += samples)
        for (size_t c = 0; c < taken_samples(self); c++)
            *value++ = row[sample_for(self, c, samples)] / divisor;
}

/* Follows each pixel's values, 0 where they are missing, with their weights of 1 or 0. It works in
 * place, and so from the end. */
static void add_weights(const weir_resizer *self) {
    size_t channels = self->channels;
    for (size_t x = self->across.axis.size; x-- > 0;)
        for (size_t c = channels; c-- > 0;) {
            float value = self->row[x * channels + c], *to = self->row + 2 * x * channels + c;
            to[0] = isnan(value) ? 0 : value;
            to[channels] = isnan(value) ? 0.0F : 1.0F;
        }
}

static float *sums_of(const weir_resizer *self, int out_row) {
    return self->sums + (size_t)(out_row % self->open_rows) * self->sums_step;
}

WEIR_WIDE static void blend(float *restrict sums, const float *restrict row, int count,
                            float weight, bool first) {
    if (first)
        for (int i = 0; i < count; i++) sums[i] = weight * row[i];
    else
        for (int i = 0; i < count; i++) sums[i] += weight * row[i];
}

/* Lanes beyond the picture's channels hold its neighbours, and are dropped by the caller. */
static inline colour gather(const float *values, int channels, const float *weights, int count) {
    colour sum = {0}, pixel;
    for (int tap = 0; tap < count; tap++, values += channels) {
        memcpy(&pixel, values, sizeof pixel);
        sum += weights[tap] * pixel;
    }
    return sum;
}

static inline colour round_to_whole(colour value) {
    typedef int whole __attribute__((vector_size(sizeof(colour))));
    return __builtin_convertvector(__builtin_convertvector(value + 0.5F, whole), colour);
}

/* ITU-R BT.601 in 16 bits, as Pillow has it, which leaves a grey exactly as it was. */
static inline float luma_of(colour rgb) {
    return (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2]) / 65536;
}

/* Most pictures: colour in 8 bits, not turned. A pixel's fourth lane falls on the next pixel, so
 * the last is left out. A constant `taps` unrolls the sum, whose branch would be mispredicted. */
__attribute__((always_inline)) static inline void narrow_colours(filter across, const float *sums,
                                                                 int taps, float *out) {
    for (int x = 0; x < across.axis.out_size - 1; x++, out += 3) {
        colour value = round_to_whole(gather(sums + (size_t)across.taps[x].first * 3, 3,
                                             across.weights + (size_t)x * across.stride, taps));
        memcpy(out, &value, sizeof value);
    }
}

/* Returns how many of the row's pixels it has done. */
WEIR_WIDE static int finish_plain_row(const weir_resizer *self, int out_row) {
    if (self->channels != 3 || self->out_channels != 3 || self->deep || self->x_step != 3) return 0;
    const float *sums = sums_of(self, out_row);
    float *out = self->origin + out_row * self->y_step;
    switch (self->across.most_taps) {
    case 2: narrow_colours(self->across, sums, 2, out); break;
    case 3: narrow_colours(self->across, sums, 3, out); break;
    case 4: narrow_colours(self->across, sums, 4, out); break;
    case 5: narrow_colours(self->across, sums, 5, out); break;
    case 6: narrow_colours(self->across, sums, 6, out); break;
    default: narrow_colours(self->across, sums, self->across.most_taps, out);
    }
    return self->across.axis.out_size - 1;
}

static void finish_ordinary_row(const weir_resizer *self, int out_row) {
    const filter across = self->across;
    const float *sums = sums_of(self, out_row);
    const int channels = self->channels, out_channels = self->out_channels;
    for (int x = finish_plain_row(self, out_row); x < across.axis.out_size; x++) {
        weir_taps taps = across.taps[x];
        colour value = gather(sums + (size_t)taps.first * channels, channels,
                              across.weights + (size_t)x * across.stride, taps.count);
        if (channels != out_channels)
            value = (colour){0} + (channels == 1 ? value[0] : luma_of(value));
        if (!self->deep) value = round_to_whole(value);
        float *out = self->origin + out_row * self->y_step + x * self->x_step;
        if (out_channels == 1)
            *out = value[0];
        else
            memcpy(out, &value, 3 * sizeof *out);
    }
}

/* Leaves the channels of output pixel `x` in `self->pixel`. */
static void resize_pixel(const weir_resizer *self, const float *sums, int x) {
    const filter *across = &self->across;
    weir_taps taps = across->taps[x];
    float *pixel = self->pixel;
    for (int c = 0; c < self->summed; c += LANES) {
        colour value = gather(sums + (size_t)taps.first * self->summed + c, self->summed,
                              across->weights + (size_t)x * across->stride, taps.count);
        memcpy(pixel + c, &value, sizeof value);
    }
    for (int c = 0; self->measured && c < self->channels; c++) {
        float weight = pixel[self->channels + c];
        pixel[c] = weight > least_weight ? pixel[c] / weight : NAN;
    }
}

/* Between grey and RGB. The alpha, if there is one, moves to follow them. */
static void convert_colours(const weir_resizer *self, float *pixel) {
    float alpha = pixel[self->colours];
    if (self->colours == 1) pixel[1] = pixel[2] = pixel[0];
    if (self->colours == 3) pixel[0] = luma_of((colour){pixel[0], pixel[1], pixel[2]});
    pixel[self->out_colours] = alpha;
}

static void finish_row(const weir_resizer *self, int out_row) {
    const float *sums = sums_of(self, out_row);
    float *pixel = self->pixel;
    int count = self->channels - self->colours + self->out_colours;
    for (int x = 0; x < self->across.axis.out_size; x++) {
        float *out = self->origin + out_row * self->y_step + x * self->x_step;
        resize_pixel(self, sums, x);
        if (self->colours != self->out_colours) convert_colours(self, pixel);
        for (int c = 0; c < count; c++)
            out[c] =
                (self->rounds ? floorf(pixel[c] + 0.5F) : pixel[c]) * self->out_white / self->white;
        if (self->opaque != 0) out[count] = self->opaque;
    }
}

static void add_row(weir_resizer *self) {
    const filter *down = &self->down;
    int y = self->pushed++;
    if (self->flattener) weir_flattener_apply(self->flattener, &self->alpha_row, self->row);
    if (self->measured) add_weights(self);
    for (int out = self->finished; out < down->axis.out_size && down->taps[out].first <= y; out++) {
        int tap = y - down->taps[out].first;
        blend(sums_of(self, out), self->row, self->row_values,
              down->weights[(size_t)out * down->stride + tap], tap == 0);
        if (tap + 1 < down->taps[out].count) continue;
        if (self->is_ordinary)
            finish_ordinary_row(self, self->finished++);
        else
            finish_row(self, self->finished++);
    }
    if (self->pushed < down->axis.size) return;
    self->pushed = self->finished = 0; /* The next layer, if there is one. */
    self->origin += self->channels;
}

void weir_resizer_push(weir_resizer *resizer, const void *row, int samples) {
    widen(resizer, row, samples);
    add_row(resizer);
}

void weir_resizer_push_floats(weir_resizer *resizer, const float *row, int samples) {
    take_floats(resizer, row, samples);
    add_row(resizer);
}
