#include "pipeline/prepare/imaging.h"

#include <string.h>

#include "base/random.h"
#include "base/wide.h"

enum { LANES = 4, MOST_WORKERS = 8, FEWEST_SHARED_VALUES = 1 << 11 };
typedef float pixel __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

/* One worker's. A row has room for one more `pixel` after its last. */
struct weir_imaging_room {
    /* NULL unless it resizes. */
    weir_taps *column_taps; /* (width) */
    float *column_weights;  /* (width, most taps) */
    float *row_weights;     /* (most taps) */
    float *blended_row;     /* (stored_width, channels) */
    float *resized_row;     /* (width, channels) */
    float *standardised;    /* A signal's stored row; NULL for images. */
    float *scratch;         /* An image or a mask; NULL unless it augments. */
};

/* What is drawn for the first pass. */
typedef struct framing {
    weir_axis rows, columns; /* The part of the stored image that is shown. */
    bool mirrored, upturned;
    int down, right; /* Where a padded crop lies, from the image's own corner. */
} framing;

static framing whole(const weir_imaging *self) {
    return (framing){{self->stored_height, 0, self->stored_height, self->height},
                     {self->stored_width, 0, self->stored_width, self->width}};
}

static weir_imaging_room lay_out_room(const weir_imaging *self, const weir_schema *stored,
                                      weir_arena *arena) {
    weir_imaging_room room = {0};
    const size_t pixel_bytes = self->channels * sizeof(float);
    if (weir_model_standardises(stored))
        room.standardised = weir_arena_take(arena, weir_schema_row_values(stored), sizeof(float));
    if (self->augmentation.count > 0 || weir_schema_has_masks(stored))
        room.scratch = weir_arena_take(
            arena, WEIR_MAX(self->height * self->width * self->channels, stored->target_steps),
            sizeof(float));
    if (self->rule.height == 0 && self->rule.least_area == 0) return room;
    const size_t most_taps = (size_t)weir_axis_most_taps(whole(self).columns);
    room.column_taps = weir_arena_take(arena, self->width, sizeof(weir_taps));
    room.column_weights = weir_arena_take(arena, self->width, most_taps * sizeof(float));
    room.row_weights = weir_arena_take(arena, weir_axis_most_taps(whole(self).rows), sizeof(float));
    room.blended_row = weir_arena_take(arena, self->stored_width + LANES, pixel_bytes);
    room.resized_row = weir_arena_take(arena, self->width + LANES, pixel_bytes);
    return room;
}

void weir_imaging_layout(weir_imaging *imaging, weir_imaging_rule rule, const weir_schema *stored,
                         int threads, weir_arena *arena) {
    const weir_schema view = weir_imaging_view(rule, stored);
    *imaging = (weir_imaging){
        rule,          {0},           stored->shape[0], stored->shape[1],
        view.shape[0], view.shape[1], view.shape[2],    weir_schema_has_alpha(stored),
        .workers = 1};
    if (weir_imaging_rule_is_empty(rule)) return;
    imaging->augmentation = weir_imaging_changes(rule, stored);
    if (weir_schema_row_values(&view) >= FEWEST_SHARED_VALUES)
        imaging->workers = WEIR_MIN(threads, MOST_WORKERS);
    imaging->rooms = weir_arena_take(arena, imaging->workers, sizeof *imaging->rooms);
    for (int i = 0; i < imaging->workers; i++) {
        const weir_imaging_room room = lay_out_room(imaging, stored, arena);
        if (imaging->rooms) imaging->rooms[i] = room;
    }
    if (!weir_pixels_are_set(rule.pixels)) return;
    const int row_values = imaging->width * imaging->channels;
    const weir_channel_figures figures = weir_pixel_figures_for(rule.pixels, imaging->channels);
    imaging->means = weir_arena_take(arena, row_values, sizeof(float));
    imaging->factors = weir_arena_take(arena, row_values, sizeof(float));
    for (int i = 0; imaging->factors && i < row_values; i++) {
        imaging->means[i] = figures.mean[i % imaging->channels];
        imaging->factors[i] = 1 / figures.std[i % imaging->channels];
    }
}

/* Streams of an image's key. */
enum { MIRROR, DOWN, RIGHT, UPTURN, AREA, ASPECT, TOP, LEFT, CHANGES };

static void crop_axis(weir_axis *axis, double share, float place) {
    const double length = fmin(share, 1) * axis->size;
    axis->begin = place * (axis->size - length);
    axis->end = axis->begin + length;
}

static framing draw(const weir_imaging *self, const uint64_t *key) {
    const weir_imaging_rule *rule = &self->rule;
    framing drawn = whole(self);
    if (!key) return drawn;
    const uint64_t shifts = 2 * (uint64_t)rule->crop + 1;
    drawn.mirrored = rule->flip && weir_random_at(*key, MIRROR) % 2;
    drawn.upturned = rule->vflip && weir_random_at(*key, UPTURN) % 2;
    drawn.down = (int)(weir_random_at(*key, DOWN) % shifts) - rule->crop;
    drawn.right = (int)(weir_random_at(*key, RIGHT) % shifts) - rule->crop;
    if (rule->least_area == 0) return drawn;
    /* Its shape is from 3:4 to 4:3 of the image's, as far as that fits. */
    const double area = weir_draw_within((weir_bounds){rule->least_area, 1}, *key, AREA);
    const double aspect =
        pow(fmax(0.75, area), weir_draw_within((weir_bounds){-1, 1}, *key, ASPECT));
    crop_axis(&drawn.rows, sqrt(area / aspect), weir_draw_within((weir_bounds){0, 1}, *key, TOP));
    crop_axis(&drawn.columns, sqrt(area * aspect),
              weir_draw_within((weir_bounds){0, 1}, *key, LEFT));
    return drawn;
}

/* Rows are blended first, since that vectorises whatever the channels. */
WEIR_WIDE static void resize_row(const weir_imaging *self, const weir_imaging_room *room,
                                 const framing *drawn, const float *image, int y) {
    const size_t channels = (size_t)self->channels, stored_values = self->stored_width * channels;
    const weir_taps rows = weir_axis_taps(drawn->rows, y, room->row_weights),
                    last = room->column_taps[self->width - 1];
    const size_t begin = room->column_taps->first * channels,
                 end = (size_t)(last.first + last.count) * channels;
    float *restrict blended = room->blended_row;
    memset(blended + begin, 0, (end - begin) * sizeof *blended);
    for (int tap = 0; tap < rows.count; tap++) {
        const float *row = image + (rows.first + tap) * stored_values;
        const float weight = room->row_weights[tap];
        for (size_t i = begin; i < end; i++) blended[i] += weight * row[i];
    }
    const size_t most_taps = (size_t)weir_axis_most_taps(drawn->columns);
    for (size_t x = 0; x < (size_t)self->width; x++) {
        const weir_taps columns = room->column_taps[x];
        const float *weights = room->column_weights + x * most_taps;
        for (size_t channel = 0; channel < channels; channel += LANES) {
            const float *from = blended + columns.first * channels + channel;
            pixel sum = {0};
            for (int tap = 0; tap < columns.count; tap++, from += channels)
                sum += weights[tap] * *(const pixel *)from;
            *(pixel *)(room->resized_row + x * channels + channel) = sum;
        }
    }
}

WEIR_WIDE static void place_row(const weir_imaging *self, const float *row, float scale,
                                const framing *drawn, float *restrict to) {
    const ptrdiff_t channels = self->channels, width = self->width, right = drawn->right;
    const ptrdiff_t begin = WEIR_MAX(0, -right), end = WEIR_MIN(width, width - right);
    if (!drawn->mirrored) {
        for (ptrdiff_t i = begin * channels; i < end * channels; i++)
            to[i] = row[i + right * channels] * scale;
        return;
    }
    for (ptrdiff_t channel = 0; channel < channels; channel++)
        for (ptrdiff_t x = begin; x < end; x++)
            to[x * channels + channel] = row[(width - 1 - x - right) * channels + channel] * scale;
}

static void frame(const weir_imaging *self, weir_imaging_job job, const float *image, float scale,
                  float *inputs) {
    const weir_imaging_room *room = &self->rooms[job.worker];
    const framing drawn = draw(self, job.key);
    const bool resizes = self->rule.height > 0 || (job.key && self->rule.least_area > 0);
    const size_t row_values = (size_t)self->width * self->channels,
                 most_taps = (size_t)weir_axis_most_taps(drawn.columns);
    for (int x = 0; resizes && x < self->width; x++)
        room->column_taps[x] =
            weir_axis_taps(drawn.columns, x, room->column_weights + x * most_taps);
    for (int y = 0; y < self->height; y++) {
        float *to = inputs + y * row_values;
        const int from = drawn.upturned ? self->height - 1 - y - drawn.down : y + drawn.down;
        const bool is_padding = from < 0 || from >= self->height;
        if (is_padding || drawn.right != 0) memset(to, 0, row_values * sizeof *to);
        if (is_padding) continue;
        if (resizes) resize_row(self, room, &drawn, image, from);
        place_row(self, resizes ? room->resized_row : image + from * row_values, scale, &drawn, to);
    }
}

WEIR_WIDE static void standardise(const weir_imaging *self, float *restrict values) {
    const int row_values = self->width * self->channels;
    for (int y = 0; y < self->height; y++, values += row_values)
        for (int i = 0; i < row_values; i++)
            values[i] = (values[i] - self->means[i]) * self->factors[i];
}

void weir_imaging_prepare(const weir_imaging *imaging, weir_imaging_job job, const float *x,
                          float *inputs) {
    if (!imaging->rooms) {
        weir_prepare_inputs(job.scaling, job.binding, x, inputs);
        return;
    }
    const weir_imaging_room *room = &imaging->rooms[job.worker];
    if (room->standardised) weir_prepare_inputs(job.scaling, job.binding, x, room->standardised);
    frame(imaging, job, room->standardised ? room->standardised : x,
          room->standardised ? 1 : job.binding->scale, inputs);
    if (job.key)
        weir_augment(&imaging->augmentation, weir_random_at(*job.key, CHANGES),
                     (weir_augmented_image){inputs, imaging->height, imaging->width,
                                            imaging->channels, imaging->has_alpha},
                     room->scratch);
    if (imaging->means) standardise(imaging, inputs);
}

/* The stored cell that a mask's cell shows, or -1 for padding. `shift` is in the image's cells. */
static int nearest_cell(weir_axis shown, int cell, int shift, bool flipped) {
    double share = (cell + 0.5) / shown.size + (double)shift / shown.out_size;
    if (share < 0 || share >= 1) return -1;
    if (flipped) share = 1 - share;
    return WEIR_MIN((int)(shown.begin + share * (shown.end - shown.begin)), shown.size - 1);
}

void weir_imaging_move_mask(const weir_imaging *imaging, weir_imaging_job job, float *mask) {
    if (!job.key) return;
    const int height = imaging->stored_height, width = imaging->stored_width;
    const framing drawn = draw(imaging, job.key);
    float *scratch = imaging->rooms[job.worker].scratch, *to = mask;
    memcpy(scratch, mask, (size_t)height * width * sizeof *mask);
    for (int y = 0; y < height; y++) {
        const int row = nearest_cell(drawn.rows, y, drawn.down, drawn.upturned);
        for (int x = 0; x < width; x++) {
            const int column = nearest_cell(drawn.columns, x, drawn.right, drawn.mirrored);
            *to++ = row < 0 || column < 0 ? NAN : scratch[(size_t)row * width + column];
        }
    }
    weir_augment(
        &imaging->augmentation, weir_random_at(*job.key, CHANGES),
        (weir_augmented_image){mask, height, width, 1,
                               .aspect_of_image = (double)imaging->width / imaging->height},
        scratch);
}
