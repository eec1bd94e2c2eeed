/* Runs the windows of an input through a forecast's run, in planned memory. The input's rows may be
 * in any order, so all are first read into a timeline. A run with folds forecasts their mean. */
#ifndef WEIR_PIPELINE_PREDICT_SERIES_PREDICTOR_H
#define WEIR_PIPELINE_PREDICT_SERIES_PREDICTOR_H

#include "pipeline/fit/session.h"
#include "pipeline/run/run.h"
#include "pipeline/series/cache.h"

typedef struct weir_series_predictor {
    /* Set before it is opened. `input.user` is also that of `lay_out`, which takes the owner's
     * memory from the plan once the timeline is open. */
    const weir_run *run;
    weir_timeline_input input;
    void (*lay_out)(void *user, weir_plan *plan);
    const weir_context *context;

    weir_timeline timeline;
    weir_binding binding;
    const weir_run *last_fold; /* It has seen the most rows. */
    int most_origins;          /* At once. */
    double *forecasts;         /* (most_origins, horizon, targets, quantiles) */
    weir_far_cells far;

    weir_plan plan;
    weir_session *session; /* It has a model for each fold. */
    struct weir_fold_windows *folds;
    double *one_fold; /* One forecast. */
    weir_arena far_memory;
    double reported_seconds;
} weir_series_predictor;

/* Refuses an input that allows no forecast at all. Close the predictor even after a failure. */
weir_status weir_series_predictor_open(weir_series_predictor *self, weir_error *err);
void weir_series_predictor_close(weir_series_predictor *self);

/* Fills `forecasts` for up to `most_origins` places, which rise and are origins. */
weir_status weir_series_predictor_run(weir_series_predictor *self, const int64_t *origins,
                                      int count, weir_error *err);
/* Tells the caller how many of the timeline's rows are done, if that is due. */
weir_status weir_series_predictor_report(weir_series_predictor *self, int64_t done, int64_t total,
                                         weir_error *err);

/* Whether a forecast can be made at a place. */
static inline bool weir_series_predictor_can(const weir_series_predictor *self,
                                             const weir_series *series, int64_t place) {
    return weir_is_origin(&self->timeline, series, place, self->run->forecast.lookback);
}

/* "2012-03-01 14:00", or "row 12 of 'north'". */
typedef struct weir_step_phrase {
    char text[2 * sizeof(weir_phrase) + 8];
} weir_step_phrase;

weir_step_phrase weir_series_predictor_name(const weir_series_predictor *self, int64_t place);

#endif
