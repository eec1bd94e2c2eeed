#include "pipeline/predict/series_predictor.h"

#include <stdlib.h>
#include <string.h>

#include "base/context.h"

/* The folds differ in their scaling, so each prepares the steps anew. */
typedef struct weir_fold_windows {
    weir_cutter cutter;
    weir_step_cache cache;
} fold_windows;

weir_step_phrase weir_series_predictor_name(const weir_series_predictor *self, int64_t place) {
    const weir_timeline *timeline = &self->timeline;
    const weir_series *series = weir_timeline_series_at(timeline, place);
    const weir_phrase time = weir_timeline_time_text(timeline, series, place - series->first_place);
    const weir_phrase name = weir_timeline_series_name(timeline, series);
    weir_step_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s%s%s%s", time.text, *name.text ? " of '" : "",
             name.text, *name.text ? "'" : "");
    return phrase;
}

/* ---- Reading the input ---------------------------------------------------------------------- */

static weir_status watch(void *user, const weir_row_block *block, weir_error *err) {
    weir_series_predictor *self = user;
    const size_t row_values = (size_t)weir_schema_row_values(self->input.rows->schema);
    for (size_t row = 0; row < (size_t)block->rows; row++)
        weir_far_cells_add(&self->far, &self->last_fold->scaling, &self->binding,
                           block->x + row * row_values);
    return self->input.watch ? self->input.watch(self->input.user, block, err) : WEIR_OK;
}

/* The time and other dates always move on, and a model is not fed their values. */
static void tell_of_far_cells(weir_series_predictor *self) {
    const weir_schema *schema = &self->run->schema;
    for (int i = 0, input = 0; i < weir_schema_feature_count(schema);
         input += weir_column_inputs(schema, i++)) {
        const weir_column_kind kind = schema->features[i].kind;
        if (kind == WEIR_COLUMN_CATEGORY ||
            (kind != WEIR_COLUMN_DATE && self->run->forecast.roles[i] != WEIR_ROLE_UNUSED))
            continue;
        self->far.total -= self->far.of_input[input];
        self->far.of_input[input] = 0;
    }
    weir_far_cells_tell(&self->far, &self->last_fold->scaling, schema, self->input.name,
                        self->context);
}

static weir_status read_input(weir_series_predictor *self, weir_error *err) {
    const weir_run *run = self->run;
    const char *name = self->input.name;
    if (weir_binding_init(&self->binding, &run->schema, self->input.rows->schema, true, err) !=
        WEIR_OK) {
        weir_error_prefix(err, "%s ", name);
        return err->status;
    }
    weir_arena counter = {0};
    weir_far_cells_layout(&self->far, &run->scaling, &counter);
    WEIR_TRY(weir_arena_open(&self->far_memory, counter.used_bytes + 1, err));
    weir_far_cells_layout(&self->far, &run->scaling, &self->far_memory);
    const weir_timeline_input input = {self->input.rows, name, watch, self};
    if (weir_timeline_open_rows(&self->timeline, input, &run->forecast.grid, self->context, err) ==
        WEIR_OK)
        return WEIR_OK;
    return self->timeline.rows == 0 ? weir_forecast_explain(&run->forecast, err) : err->status;
}

static bool has_an_origin(const weir_series_predictor *self, const weir_series *series) {
    const int64_t end = series->first_place + series->steps;
    for (int64_t place = series->first_place; place < end; place++)
        if (weir_series_predictor_can(self, series, place)) return true;
    return false;
}

static weir_status refuse_too_short(const weir_series_predictor *self, int64_t longest,
                                    weir_error *err) {
    const weir_forecast *forecast = &self->run->forecast;
    const weir_phrase step = weir_grid_text(forecast->grid);
    if (longest >= forecast->lookback)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has no value of '%s' to forecast from; a forecast needs its history "
                         "over the last %d step%s of %s",
                         self->input.name, forecast->schema->targets->name, forecast->lookback,
                         weir_plural(forecast->lookback), step.text);
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s has too little history: a forecast needs the last %d step%s of %s, and %s "
                     "has %lld; add the earlier rows, or train with a shorter --lookback",
                     self->input.name, forecast->lookback, weir_plural(forecast->lookback),
                     step.text, self->timeline.series_count > 1 ? "its longest series" : "it",
                     (long long)longest);
}

static weir_status check_history(const weir_series_predictor *self, weir_error *err) {
    const weir_timeline *timeline = &self->timeline;
    const weir_series *example = NULL;
    int64_t longest = 0;
    int short_series = 0;
    for (int i = 0; i < timeline->series_count; i++) {
        const weir_series *series = &timeline->series[i];
        longest = WEIR_MAX(longest, series->steps);
        if (!has_an_origin(self, series) && short_series++ == 0) example = series;
    }
    if (short_series == timeline->series_count) return refuse_too_short(self, longest, err);
    if (example)
        weir_notice(self->context,
                    "no forecast is made for %d of the %d series of %s, such as '%s': one needs "
                    "the last %d steps of its target",
                    short_series, timeline->series_count, self->input.name,
                    weir_timeline_series_name(timeline, example).text,
                    self->run->forecast.lookback);
    return WEIR_OK;
}

/* ---- Opening -------------------------------------------------------------------------------- */

static void lay_out(weir_series_predictor *self) {
    weir_plan *plan = &self->plan;
    weir_arena *host = weir_plan_host(plan);
    weir_session_layout(self->session, plan, plan);
    fold_windows *fold = self->folds;
    for (const weir_run *run = self->run; run; run = run->next, fold++) {
        fold->cutter =
            (weir_cutter){&run->forecast, &self->timeline, &self->binding, &run->scaling};
        weir_cutter_layout(&fold->cutter, host);
        fold->cache = (weir_step_cache){&self->timeline, &self->binding, run->forecast.lookback - 1,
                                        run->forecast.horizon, &fold->cutter};
        weir_step_cache_layout(&fold->cache, host);
    }
    weir_plan_name(plan, "windows", "a stretch of prepared steps");
    const size_t forecast_bytes = self->run->model.outputs * sizeof(double);
    self->forecasts = weir_arena_take(host, self->most_origins, forecast_bytes);
    self->one_fold = weir_arena_take(host, 1, forecast_bytes);
    self->lay_out(self->input.user, plan);
    weir_plan_name(plan, "results", "outputs");
}

/* The folds share their buffers. */
static weir_status check_folds(weir_series_predictor *self, weir_error *err) {
    const weir_run *first = self->run;
    for (const weir_run *run = first; run; run = run->next) {
        self->last_fold = run;
        if (run->forecast.lookback != first->forecast.lookback ||
            run->forecast.horizon != first->forecast.horizon ||
            run->model.inputs != first->model.inputs || run->model.outputs != first->model.outputs)
            return weir_fail(
                err, WEIR_ERR_DAMAGED,
                "%s is of another forecast than the first fold; restore the study's own",
                run->weights.path);
    }
    return WEIR_OK;
}

weir_status weir_series_predictor_open(weir_series_predictor *self, weir_error *err) {
    WEIR_TRY(check_folds(self, err));
    WEIR_TRY(read_input(self, err));
    WEIR_TRY(check_history(self, err));
    tell_of_far_cells(self);
    const bool convolves = weir_graph_convolves(&self->run->model.graph);
    WEIR_TRY(weir_plan_begin(&self->plan, self->context, (weir_device_use){convolves}, err));
    WEIR_TRY(weir_session_create_for_run(&self->session, self->run, self->plan.backend, err));
    self->most_origins = weir_session_slot_rows(self->session);
    self->folds = calloc((size_t)weir_run_folds(self->run), sizeof *self->folds);
    if (!self->folds) return weir_fail_memory(err);
    lay_out(self);
    if (weir_plan_excess_bytes(&self->plan) > 0) return weir_plan_refuse(&self->plan, "", err);
    WEIR_TRY(weir_plan_open(&self->plan, err));
    lay_out(self);
    self->reported_seconds = weir_host_seconds();
    return weir_session_open(self->session, &self->plan, self->context, err);
}

void weir_series_predictor_close(weir_series_predictor *self) {
    weir_session_close(self->session);
    weir_plan_close(&self->plan);
    free(self->folds);
    weir_timeline_close(&self->timeline);
    weir_arena_close(&self->far_memory);
    weir_binding_free(&self->binding);
}

/* ---- Forecasting ---------------------------------------------------------------------------- */

static weir_status cut_windows(const weir_series_predictor *self, fold_windows *fold,
                               const int64_t *origins, int count, float *inputs, weir_error *err) {
    const int reach = fold->cache.before + fold->cache.after;
    for (int i = 0, last = 0; i < count; i++, inputs += self->run->model.inputs) {
        /* The last origin whose window is joined to this one's by others. */
        for (last = WEIR_MAX(last, i);
             last + 1 < count && origins[last + 1] - origins[last] <= reach;)
            last++;
        weir_cut window = {weir_timeline_series_at(&self->timeline, origins[i]), origins[i]};
        WEIR_TRY(weir_step_cache_at(&fold->cache, origins[i], origins[last], &window.step, err));
        weir_cutter_cut(&fold->cutter, window, inputs);
    }
    return WEIR_OK;
}

static weir_status add_fold(weir_series_predictor *self, int fold, const int64_t *origins,
                            int count, weir_error *err) {
    const weir_model *model = &self->run->model;
    float *inputs = NULL, *outputs = NULL;
    WEIR_TRY(weir_session_inputs(self->session, &inputs, err));
    WEIR_TRY(cut_windows(self, &self->folds[fold], origins, count, inputs, err));
    WEIR_TRY(weir_session_predict(self->session, fold, count, &outputs, err));
    double *sums = self->forecasts;
    for (; count > 0; count--, inputs += model->inputs, outputs += model->outputs) {
        weir_cutter_undo(&self->folds[fold].cutter, inputs, outputs, self->one_fold);
        for (int i = 0; i < model->outputs; i++) *sums++ += self->one_fold[i];
    }
    return WEIR_OK;
}

weir_status weir_series_predictor_run(weir_series_predictor *self, const int64_t *origins,
                                      int count, weir_error *err) {
    const size_t outputs = (size_t)self->run->model.outputs, values = count * outputs;
    const int folds = weir_run_folds(self->run);
    memset(self->forecasts, 0, values * sizeof *self->forecasts);
    for (int fold = 0; count > 0 && fold < folds; fold++)
        WEIR_TRY(add_fold(self, fold, origins, count, err));
    for (size_t i = 0; i < values; i++) {
        const double mean = self->forecasts[i] / folds;
        self->forecasts[i] = self->run->scaling.targets.float64 ? mean : (float)mean;
        if (!isfinite(self->forecasts[i]))
            return weir_fail(err, WEIR_ERR_INPUT,
                             "the forecast from %s in %s is not finite; look before it for a value "
                             "far beyond those that the model was trained on",
                             weir_series_predictor_name(self, origins[i / outputs]).text,
                             self->input.name);
    }
    return WEIR_OK;
}

weir_status weir_series_predictor_report(weir_series_predictor *self, int64_t done, int64_t total,
                                         weir_error *err) {
    if (!weir_progress_due(&self->reported_seconds)) return WEIR_OK;
    const weir_progress progress = {.stage = "predict",
                                    .unit = "rows",
                                    .done = done,
                                    .total = total,
                                    .planned_bytes =
                                        (int64_t)weir_plan_bytes(&self->plan, WEIR_MEMORY_HOST)};
    return weir_progress_report(self->context, progress, err);
}
