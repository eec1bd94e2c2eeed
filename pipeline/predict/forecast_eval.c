/* `weir eval` for a forecast. An input needs history, which often reaches into the training period,
 * so only the origins whose steps ahead were not trained on are scored. */
#include "base/context.h"
#include "pipeline/predict/forecast.h"
#include "pipeline/predict/series_predictor.h"
#include "pipeline/score/forecast_scores.h"
#include "pipeline/split/seen_steps.h"

typedef struct evaluator {
    weir_series_predictor predictor;
    weir_forecast_scores scores;
    int64_t *first_new; /* (series): the first place of each that was not trained on. */
    int64_t *origins;   /* Those that wait to be forecast. */
    int waiting;
    int64_t trained_origins; /* Those that were passed over. */
} evaluator;

static void lay_out(void *user, weir_plan *plan) {
    evaluator *self = user;
    const weir_series_predictor *predictor = &self->predictor;
    const weir_timeline *timeline = &predictor->timeline;
    const weir_run *run = predictor->last_fold;
    weir_arena *host = weir_plan_host(plan);
    self->scores =
        (weir_forecast_scores){&run->forecast, timeline, &predictor->binding, &run->scaling};
    weir_forecast_scores_layout(&self->scores, host);
    self->first_new = weir_arena_take(host, timeline->series_count, sizeof *self->first_new);
    self->origins = weir_arena_take(host, predictor->most_origins, sizeof *self->origins);
    weir_plan_allow(plan, WEIR_MEMORY_HOST,
                    weir_seen_bytes() + weir_periods_visit_bytes(timeline) +
                        weir_forecast_scores_json_bytes(&run->forecast, INT_MAX),
                    "results", "outputs");
}

static weir_status score_waiting(evaluator *self, weir_error *err) {
    weir_series_predictor *predictor = &self->predictor;
    WEIR_TRY(weir_series_predictor_run(predictor, self->origins, self->waiting, err));
    for (size_t i = 0; i < (size_t)self->waiting; i++) {
        const weir_series *series = weir_timeline_series_at(&predictor->timeline, self->origins[i]);
        const weir_forecast_at forecast = {
            series, self->origins[i], predictor->forecasts + i * predictor->run->model.outputs};
        WEIR_TRY(weir_forecast_scores_add(&self->scores, forecast,
                                          series->first_place + series->steps, err));
    }
    self->waiting = 0;
    return WEIR_OK;
}

static weir_status score_series(evaluator *self, const weir_series *series, int64_t first_scored,
                                weir_error *err) {
    weir_series_predictor *predictor = &self->predictor;
    const weir_timeline *timeline = &predictor->timeline;
    const int64_t end = series->first_place + series->steps;
    for (int64_t origin = series->first_place, next_target = origin; origin < end; origin++) {
        while (next_target < end &&
               (next_target <= origin || !weir_bit_at(timeline->has_target, next_target)))
            next_target++;
        if (next_target == end || next_target - origin > predictor->run->forecast.horizon ||
            !weir_series_predictor_can(predictor, series, origin))
            continue;
        if (next_target < first_scored)
            self->trained_origins++;
        else
            self->origins[self->waiting++] = origin;
        if (self->waiting < predictor->most_origins) continue;
        WEIR_TRY(score_waiting(self, err));
        WEIR_TRY(weir_series_predictor_report(predictor, origin, timeline->places, err));
    }
    return WEIR_OK;
}

static weir_status score(evaluator *self, bool only_new, weir_error *err) {
    const weir_timeline *timeline = &self->predictor.timeline;
    for (int i = 0; i < timeline->series_count; i++)
        WEIR_TRY(score_series(self, &timeline->series[i], only_new ? self->first_new[i] : 0, err));
    return score_waiting(self, err);
}

static weir_status refuse_unscored(const weir_series_predictor *predictor, weir_error *err) {
    const weir_forecast *forecast = &predictor->run->forecast;
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "%s has nothing to score: that takes %d step%s of history, and a value of '%s' "
        "after them; add later rows, or use `weir predict`",
        predictor->input.name, forecast->lookback, weir_plural(forecast->lookback),
        forecast->schema->targets->name);
}

static weir_status evaluate(evaluator *self, json_t **summary, weir_error *err) {
    weir_series_predictor *predictor = &self->predictor;
    const char *name = predictor->input.name;
    WEIR_TRY(weir_series_predictor_open(predictor, err));
    WEIR_TRY(weir_seen_steps_find(predictor->run, &predictor->timeline, self->first_new,
                                  predictor->context, err));
    WEIR_TRY(score(self, true, err));
    const long long trained = self->trained_origins, others = self->scores.origins;
    if (trained + others == 0) return refuse_unscored(predictor, err);
    if (others == 0) {
        WEIR_TRY(score(self, false, err));
        weir_notice(
            predictor->context,
            "the model was trained on all the steps of %s, so new data will score worse; add "
            "later rows, and only those are scored",
            name);
    } else if (trained > 0) {
        weir_notice(predictor->context,
                    "scored only the %lld forecast%s of steps that came after the training; the "
                    "%lld earlier one%s in %s would flatter the model",
                    others, weir_plural(others), trained, weir_plural(trained), name);
    }
    *summary = weir_forecast_scores_to_json(&self->scores, INT_MAX);
    weir_json_put(summary, "rows_trained_on", json_integer(others == 0 ? trained : 0));
    weir_json_put(summary, "unscored_rows",
                  json_integer(predictor->timeline.input_rows - self->scores.origins));
    weir_json_put(summary, "rows_left_out", json_integer(others == 0 ? 0 : trained));
    weir_json_put(summary, "far_cells", json_integer(predictor->far.total));
    return WEIR_OK;
}

weir_status weir_forecast_eval(const weir_run *run, weir_rows *rows, const char *name,
                               const weir_context *context, json_t **summary, weir_error *err) {
    evaluator self = {{run, {rows, name, .user = &self}, lay_out, context}};
    const weir_status status = evaluate(&self, summary, err);
    weir_series_predictor_close(&self.predictor);
    return status;
}
