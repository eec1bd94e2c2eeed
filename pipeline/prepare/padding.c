/* A step that is all NaN is never real. One that is all 0, or all -1, is padding if such steps
 * occur only in one run at one end of each row, and too often for that to be chance. */
#include "pipeline/prepare/padding.h"

#include "store/cursor.h"

enum { SAMPLED_CHUNKS = 32 };

/* Where -1 pads, 0 is a real token, so -1 comes first. */
static const float candidates[] = {-1, 0};

/* Of the steps that hold one candidate. Rows that hold nothing else say nothing, and are left out.
 */
typedef struct tally {
    int64_t rows;
    int64_t at_ends, within; /* Steps. */
    int64_t longer_runs;     /* Rows in which the run at an end has two steps or more. */
    int64_t padded_rows, rows_with_both_ends;
} tally;

typedef struct finder {
    const weir_schema *schema;
    weir_padding shape;
    bool has_missing_steps;
    tally tallies[WEIR_COUNT(candidates)];
} finder;

static bool holds(const finder *self, const float *row, int step, float value) {
    const double offset = self->schema->rank == 1 ? weir_schema_offset(self->schema, step) : 0;
    return weir_step_holds(row + (size_t)step * self->shape.channels, self->shape.channels, offset,
                           value);
}

static void add_row(finder *self, const float *row, float value, tally *to) {
    int64_t before = 0, after = 0, within = 0;
    bool has_begun = false;
    for (int step = 0; step < self->shape.steps; step++) {
        if (holds(self, row, step, NAN)) {
            self->has_missing_steps = true;
        } else if (holds(self, row, step, value)) {
            ++*(has_begun ? &after : &before);
        } else {
            within += after;
            after = 0;
            has_begun = true;
        }
    }
    if (!has_begun) return;
    to->rows++;
    to->at_ends += before + after;
    to->within += within;
    to->longer_runs += WEIR_MAX(before, after) > 1;
    to->padded_rows += before + after > 0;
    to->rows_with_both_ends += before > 0 && after > 0;
}

/* An ordinary value falls at an end with a chance of about 2 in the steps. One step in every row is
 * a marker, or the origin of a walk. */
static bool is_padding(const tally *of, weir_padding shape) {
    const double most_chance = 1e-3;
    const bool is_marker = of->padded_rows == of->rows && of->longer_runs == 0;
    return of->at_ends > 0 && of->within == 0 && of->rows_with_both_ends == 0 && !is_marker &&
           (shape.channels > 1 || pow(2.0 / shape.steps, (double)of->at_ends) < most_chance);
}

static bool is_doubtful(const tally *of) {
    return 4 * of->longer_runs > of->rows && of->at_ends > 2 * of->within &&
           4 * of->rows_with_both_ends < of->rows;
}

static weir_status sample(finder *self, weir_dataset_cursor *cursor, weir_error *err) {
    const int64_t chunks = cursor->dataset->info.chunks, sampled = WEIR_MIN(chunks, SAMPLED_CHUNKS);
    const size_t row_values = (size_t)weir_schema_row_values(self->schema);
    for (int64_t i = 0; i < sampled; i++) {
        cursor->next_chunk = i * (chunks - 1) / WEIR_MAX(sampled - 1, 1);
        WEIR_TRY(weir_dataset_cursor_next(cursor, err));
        for (int row = 0; row < cursor->rows; row++)
            for (int c = 0; c < WEIR_COUNT(candidates); c++)
                add_row(self, cursor->chunk.x + row * row_values, candidates[c], &self->tallies[c]);
    }
    return WEIR_OK;
}

static double largest_value(const weir_dataset *dataset) {
    const weir_schema *schema = &dataset->info.schema;
    const weir_spread *spreads = dataset->manifest.statistics.spreads;
    double most = 0;
    for (int i = 0; i < weir_spread_count(schema) - schema->target_count; i++)
        if (spreads[i].count > 0) most = fmax(most, spreads[i].max + weir_schema_offset(schema, i));
    return most;
}

weir_status weir_padding_find(weir_sequence_shape *found, weir_dataset *dataset, weir_error *err) {
    const weir_schema *schema = &dataset->info.schema;
    const int steps = weir_schema_steps(schema);
    if (steps > 0) found->most_value = largest_value(dataset);
    if (steps < 2 || weir_schema_is_weighted(schema)) return WEIR_OK;
    finder self = {schema, {steps, weir_schema_row_values(schema) / steps, NAN}};
    weir_dataset_cursor cursor;
    weir_status status = weir_dataset_cursor_open(&cursor, dataset, err);
    if (status == WEIR_OK) status = sample(&self, &cursor, err);
    weir_dataset_cursor_close(&cursor);
    for (int c = WEIR_COUNT(candidates) - 1; c >= 0; c--)
        if (is_padding(&self.tallies[c], self.shape)) self.shape.value = candidates[c];
    if (self.has_missing_steps || !isnan(self.shape.value)) found->padding = self.shape;
    found->may_be_padded =
        found->padding.steps == 0 && is_doubtful(&self.tallies[WEIR_COUNT(candidates) - 1]);
    return status;
}
