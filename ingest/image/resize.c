/* All work is in the picture's stored orientation, and the steps between output pixels turn it.
 * Rows are blended first, because that runs along memory and leaves fewer rows to narrow. */
#include "ingest/image/resize.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/resample.h"
#include "base/wide.h"

enum { LANES = 4, LINE_VALUES = WEIR_ARENA_ALIGNMENT / sizeof(float), MOST_REDUCTION = 8 };
typedef float colour __attribute__((vector_size(LANES * sizeof(float))));

typedef struct filter {
    weir_axis axis;
    int stride;
    int most_taps;   /* Of any one output. Those with fewer have weights of 0 for the rest. */
    weir_taps *taps; /* (out_size) */
    float *weights;  /* (out_size, stride) */
} filter;

struct weir_resizer {
    filter across, down;
    int channels, out_channels;
    bool deep;
    float deep_divisor;
    int row_values, sums_step, open_rows;
    float *row;  /* (row_values) */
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

/* A reduced picture's last cell may be only partly filled. */
static weir_axis axis_of(int size, int reduction, double share, int out_size) {
    double extent = (double)size / reduction, margin = extent * (1 - share) / 2;
    return (weir_axis){(int)weir_divide_up(size, reduction), margin, extent - margin, out_size};
}

static double step_of(weir_axis axis) { return (axis.end - axis.begin) / axis.out_size; }

static weir_resizer outline(const weir_raster *raster, int reduction, const weir_frame *frame) {
    placement at = place(raster, frame);
    bool turned = weir_raster_is_turned(raster);
    weir_axis wide =
        axis_of(turned ? raster->height : raster->width, reduction, at.width_share, at.width);
    weir_axis tall =
        axis_of(turned ? raster->width : raster->height, reduction, at.height_share, at.height);
    weir_resizer self = {.across.axis = turned ? tall : wide,
                         .down.axis = turned ? wide : tall,
                         .channels = raster->grey ? 1 : 3,
                         .out_channels = frame->channels,
                         .deep = raster->deep,
                         .deep_divisor = frame->keeps_samples ? 1 : 257};
    self.row_values = self.across.axis.size * self.channels;
    int read_values =
        self.row_values + weir_axis_most_taps(self.across.axis) * self.channels + LANES;
    self.sums_step = (int)weir_divide_up(read_values, LINE_VALUES) * LINE_VALUES;
    self.open_rows = (int)fmin(self.down.axis.out_size, 2 * ceil(1 / step_of(self.down.axis)) + 2);
    return self;
}

int weir_resizer_reduction(const weir_raster *raster, const weir_frame *frame) {
    weir_resizer whole = outline(raster, 1, frame);
    double step = fmin(step_of(whole.across.axis), step_of(whole.down.axis));
    int reduction = 1;
    /* The triangle keeps a factor of two, which hides the decoder's coarser filter. */
    while (reduction < MOST_REDUCTION && step >= 4 * reduction) reduction *= 2;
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
    self->row = weir_arena_take(arena, self->row_values, sizeof(float));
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

weir_resizer *weir_resizer_new(const weir_raster *raster, int reduction, const weir_frame *frame,
                               float *out) {
    weir_resizer self = outline(raster, reduction, frame);
    size_t size_bytes = bytes_of(self);
    void *memory = NULL;
    if (posix_memalign(&memory, WEIR_ARENA_ALIGNMENT, size_bytes) != 0) return NULL;
    weir_arena arena = weir_arena_over(memset(memory, 0, size_bytes), size_bytes);
    lay_out(&self, &arena);
    aim(&self, raster, frame, out);
    if (frame->fit == WEIR_FIT_PAD) memset(out, 0, weir_frame_values(frame) * sizeof *out);
    return memcpy(memory, &self, sizeof self);
}

WEIR_WIDE static void widen(const weir_resizer *self, const void *row, size_t samples) {
    const uint8_t *restrict bytes = row;
    const uint16_t *restrict words = row;
    float *restrict values = self->row;
    size_t channels = self->channels, count = self->row_values;
    if (!self->deep && samples == channels) { /* Most pictures, in a loop that vectorises. */
        for (size_t i = 0; i < count; i++) values[i] = bytes[i];
        return;
    }
    for (size_t to = 0, from = 0; to < count; to += channels, from += samples)
        for (size_t c = 0; c < channels; c++)
            values[to + c] =
                self->deep ? (float)words[from + c] / self->deep_divisor : (float)bytes[from + c];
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

static void finish_row(const weir_resizer *self, int out_row) {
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

void weir_resizer_push(weir_resizer *resizer, const void *row, int samples) {
    const filter *down = &resizer->down;
    int y = resizer->pushed++;
    widen(resizer, row, samples);
    for (int out = resizer->finished; out < down->axis.out_size && down->taps[out].first <= y;
         out++) {
        int tap = y - down->taps[out].first;
        blend(sums_of(resizer, out), resizer->row, resizer->row_values,
              down->weights[(size_t)out * down->stride + tap], tap == 0);
        if (tap + 1 == down->taps[out].count) finish_row(resizer, resizer->finished++);
    }
}
