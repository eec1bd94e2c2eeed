/* A forecast for each row of an input, in the input's order. The rows are taken a block at a time,
 * and each block is forecast in the timeline's order, so that neighbours share their steps. */
#include "pipeline/predict/forecast.h"

#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/spill.h"
#include "pipeline/predict/series_predictor.h"

/* ---- The columns ---------------------------------------------------------------------------- */

/* `quantile` is a place among the forecast's, or -1. */
static weir_status put_name(const weir_forecast *forecast, const char *name, int value,
                            int quantile, weir_csv *csv, weir_error *err) {
    const weir_schema *schema = forecast->schema;
    const bool several = schema->target_count > 1;
    char *text = NULL;
    if (asprintf(&text, "%s_%d%s%s%s", name, 1 + value / schema->target_count, several ? "_" : "",
                 several ? schema->targets[value % schema->target_count].name : "",
                 weir_quantiles_suffix(&forecast->quantiles, quantile).text) < 0)
        return weir_fail_memory(err);
    weir_csv_text(csv, text);
    free(text);
    return WEIR_OK;
}

weir_status weir_forecast_put_heading(const weir_forecast *forecast, const char *name,
                                      bool quantiles, weir_csv *csv, weir_error *err) {
    const int count = forecast->horizon * forecast->schema->target_count;
    for (int i = 0; i < count; i++) WEIR_TRY(put_name(forecast, name, i, -1, csv, err));
    for (int i = 0; quantiles && i < count; i++)
        for (int j = 0; j < forecast->quantiles.count; j++)
            WEIR_TRY(put_name(forecast, name, i, j, csv, err));
    return WEIR_OK;
}

static void put_value(double value, bool float64, weir_csv *csv) {
    if (isnan(value) || float64)
        weir_csv_text(csv, isnan(value) ? "" : weir_double_text(value).text);
    else
        weir_csv_float(csv, (float)value);
}

void weir_forecast_put_values(const weir_forecast *forecast, const double *values, bool quantiles,
                              weir_csv *csv) {
    const bool float64 = weir_model_predicts_float64(forecast->schema);
    const size_t width = quantiles ? weir_forecast_width(forecast) : 1;
    const size_t count = width * forecast->horizon * forecast->schema->target_count;
    /* Readers pass over an empty line, and the rows would no longer match the input's. */
    if (count == 1 && !csv->in_row && isnan(*values) && !(quantiles && forecast->quantiles.count))
        fputs("\"\"", csv->stream);
    for (size_t i = quantiles ? weir_forecast_median(forecast) : 0; i < count; i += width)
        put_value(values[i], float64, csv);
    for (size_t i = 0; quantiles && forecast->quantiles.count > 0 && i < count; i++)
        put_value(values[i], float64, csv);
}

/* ---- The kept cells, which wait in a file while the input is read -----------------------------
 */

typedef struct kept_cells {
    int count;        /* In a row. */
    weir_spill spill; /* For each block of the input, its size and then its cells. */
    size_t most_bytes;
    int64_t read_bytes;
    char *block, *next, *end;
} kept_cells;

static weir_status keep_block(kept_cells *self, const weir_row_block *block, weir_error *err) {
    const size_t cells = (size_t)block->rows * self->count;
    size_t bytes = 0;
    for (size_t i = 0; i < cells; i++) bytes += strlen(block->kept[i]) + 1;
    if (bytes == 0) return WEIR_OK;
    self->most_bytes = WEIR_MAX(self->most_bytes, bytes);
    WEIR_TRY(weir_spill_append(&self->spill, &bytes, sizeof bytes, err));
    for (size_t i = 0; i < cells; i++)
        WEIR_TRY(weir_spill_append(&self->spill, block->kept[i], strlen(block->kept[i]) + 1, err));
    return WEIR_OK;
}

static weir_status next_kept_row(kept_cells *self, const char **row, weir_error *err) {
    if (self->count > 0 && self->next == self->end) {
        size_t bytes = 0;
        WEIR_TRY(weir_spill_read_at(&self->spill, self->read_bytes, &bytes, sizeof bytes, err));
        self->read_bytes += sizeof bytes;
        WEIR_TRY(weir_spill_read_at(&self->spill, self->read_bytes, self->block, bytes, err));
        self->read_bytes += (int64_t)bytes;
        self->next = self->block;
        self->end = self->block + bytes;
    }
    *row = self->next;
    for (int i = 0; i < self->count; i++) self->next += strlen(self->next) + 1;
    return WEIR_OK;
}

/* ---- The rows ------------------------------------------------------------------------------- */

enum { BLOCK_BYTES = 4 << 20, MOST_BLOCK_ROWS = 1 << 15 };

typedef struct placed_row {
    int64_t place;
    size_t row; /* Within its block. */
} placed_row;

typedef struct row_forecaster {
    weir_series_predictor predictor;
    kept_cells kept;
    int block_rows;
    int64_t *places;     /* (block_rows) */
    placed_row *origins; /* Likewise. */
    double *values;      /* (block_rows, outputs) */
    float *stored;       /* One place of the timeline. */
} row_forecaster;

static weir_status watch(void *user, const weir_row_block *block, weir_error *err) {
    return keep_block(&((row_forecaster *)user)->kept, block, err);
}

static void lay_out(void *user, weir_plan *plan) {
    row_forecaster *self = user;
    const weir_timeline *timeline = &self->predictor.timeline;
    weir_arena *host = weir_plan_host(plan);
    const int64_t row_bytes = self->predictor.run->model.outputs * (int64_t)sizeof *self->values;
    self->block_rows = (int)WEIR_MIN(WEIR_MAX(BLOCK_BYTES / row_bytes, 1),
                                     WEIR_MIN(MOST_BLOCK_ROWS, timeline->input_rows));
    self->places = weir_arena_take(host, self->block_rows, sizeof *self->places);
    self->origins = weir_arena_take(host, self->block_rows, sizeof *self->origins);
    self->values = weir_arena_take(host, self->block_rows, row_bytes);
    self->stored = weir_arena_take(host, timeline->place_floats, sizeof *self->stored);
    self->kept.block = weir_arena_take(host, self->kept.most_bytes, 1);
    weir_plan_allow(plan, WEIR_MEMORY_HOST, self->block_rows * sizeof *self->origins, "results",
                    "outputs"); /* For qsort. */
}

static int compare_places(const void *left, const void *right) {
    const int64_t a = ((const placed_row *)left)->place, b = ((const placed_row *)right)->place;
    return (a > b) - (a < b);
}

/* Lists the block's origins in the timeline's order, and leaves the other rows empty. */
static int sort_origins(row_forecaster *self, int rows) {
    const weir_series_predictor *predictor = &self->predictor;
    const size_t outputs = (size_t)predictor->run->model.outputs;
    int count = 0;
    for (size_t row = 0; row < (size_t)rows; row++) {
        const int64_t place = self->places[row];
        if (place >= 0 &&
            weir_series_predictor_can(predictor,
                                      weir_timeline_series_at(&predictor->timeline, place), place))
            self->origins[count++] = (placed_row){place, row};
        else
            for (size_t i = 0; i < outputs; i++) self->values[row * outputs + i] = NAN;
    }
    qsort(self->origins, (size_t)count, sizeof *self->origins, compare_places);
    for (int i = 0; i < count; i++) self->places[i] = self->origins[i].place;
    return count;
}

static weir_status forecast_block(row_forecaster *self, int64_t first_row, int rows,
                                  weir_error *err) {
    weir_series_predictor *predictor = &self->predictor;
    const size_t outputs = (size_t)predictor->run->model.outputs;
    WEIR_TRY(weir_timeline_places(&predictor->timeline, first_row, rows, self->places, err));
    for (int done = 0, all = sort_origins(self, rows); done < all;) {
        const int count = WEIR_MIN(predictor->most_origins, all - done);
        WEIR_TRY(weir_series_predictor_run(predictor, self->places + done, count, err));
        for (size_t i = 0; i < (size_t)count; i++)
            memcpy(self->values + self->origins[done++].row * outputs,
                   predictor->forecasts + i * outputs, outputs * sizeof *self->values);
        WEIR_TRY(weir_series_predictor_report(predictor, first_row + done,
                                              predictor->timeline.input_rows, err));
    }
    return WEIR_OK;
}

/* ---- The known columns' future -------------------------------------------------------------- */

static int place_among_features(const weir_schema *schema, const char *name) {
    int place = 0;
    while (strcmp(schema->features[place].name, name) != 0) place++;
    return place;
}

/* The series' last row with a target, or -1 if no forecast is made there. */
static int64_t latest_origin(const weir_series_predictor *predictor, const weir_series *series) {
    int64_t place = series->first_place + series->steps - 1;
    while (place > series->first_place && !weir_bit_at(predictor->timeline.has_target, place))
        place--;
    return weir_series_predictor_can(predictor, series, place) ? place : -1;
}

/* Counts the steps after `origin` that have no value in a column. */
static weir_status count_missing(row_forecaster *self, const weir_series *series, int64_t origin,
                                 int column, int *missing, weir_error *err) {
    const int horizon = *missing = self->predictor.run->forecast.horizon;
    const int64_t end = WEIR_MIN(origin + 1 + horizon, series->first_place + series->steps);
    for (int64_t place = origin + 1; place < end; place++) {
        WEIR_TRY(weir_timeline_read(&self->predictor.timeline, place, 1, self->stored, err));
        *missing -= !isnan(self->stored[column]);
    }
    return WEIR_OK;
}

/* Gives a notice about the first series whose latest forecast lacks some. */
static weir_status check_known_future(row_forecaster *self, weir_error *err) {
    const weir_series_predictor *predictor = &self->predictor;
    const weir_timeline *timeline = &predictor->timeline;
    const weir_forecast *forecast = &predictor->run->forecast;
    for (int i = 0; i < weir_schema_feature_count(forecast->schema); i++) {
        if (forecast->roles[i] != WEIR_ROLE_KNOWN) continue;
        const char *name = forecast->schema->features[i].name;
        const int column = place_among_features(timeline->schema, name);
        for (int j = 0, missing = 0; j < timeline->series_count; j++) {
            const int64_t origin = latest_origin(predictor, &timeline->series[j]);
            if (origin >= 0)
                WEIR_TRY(count_missing(self, &timeline->series[j], origin, column, &missing, err));
            if (missing == 0) continue;
            weir_notice(
                predictor->context,
                "the latest forecast, from %s, lacks the known column '%s' for %d of its %d "
                "step%s ahead, and takes it as missing; add a row for each of them, with the "
                "known columns and an empty '%s'",
                weir_series_predictor_name(predictor, origin).text, name, missing,
                forecast->horizon, weir_plural(forecast->horizon), forecast->schema->targets->name);
            return WEIR_OK;
        }
    }
    return WEIR_OK;
}

static weir_status forecast_all(row_forecaster *self, weir_forecast_taker taker, int64_t *count,
                                weir_error *err) {
    weir_series_predictor *predictor = &self->predictor;
    WEIR_TRY(weir_series_predictor_open(predictor, err));
    WEIR_TRY(weir_spill_flush(&self->kept.spill, err));
    for (*count = 0; *count < predictor->timeline.input_rows;) {
        const int rows = (int)WEIR_MIN(self->block_rows, predictor->timeline.input_rows - *count);
        WEIR_TRY(forecast_block(self, *count, rows, err));
        for (size_t i = 0; i < (size_t)rows; i++) {
            const char *kept = NULL;
            WEIR_TRY(next_kept_row(&self->kept, &kept, err));
            WEIR_TRY(taker.take(taker.user, (*count)++,
                                self->values + i * predictor->run->model.outputs, kept, err));
        }
    }
    *taker.far_cells = predictor->far.total;
    return check_known_future(self, err);
}

weir_status weir_forecast_rows(const weir_run *run, weir_rows *rows, const char *name,
                               weir_forecast_taker taker, const weir_context *context,
                               int64_t *count, weir_error *err) {
    row_forecaster self = {{run, {rows, name, watch, &self}, lay_out, context}, {rows->kept_count}};
    const weir_status status = forecast_all(&self, taker, count, err);
    weir_series_predictor_close(&self.predictor);
    weir_spill_close(&self.kept.spill);
    return status;
}
