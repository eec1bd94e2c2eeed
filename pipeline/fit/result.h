/* The result of a session's only model: the JSON that `weir train --json` prints, and the files of
 * a finished run. */
#ifndef WEIR_PIPELINE_FIT_RESULT_H
#define WEIR_PIPELINE_FIT_RESULT_H

#include "pipeline/fit/session.h"
#include "pipeline/score/forecast_scores.h"

/* The device, the data, the model and the plan. The caller releases it. */
json_t *weir_result_begin(const weir_session *session, const weir_plan *plan);
/* Adds how the training went. */
void weir_result_finish(const weir_session *session, json_t **result);

/* These add "device" and its description, and "peak_rss_bytes". */
void weir_result_put_device(const weir_backend *backend, json_t **result);
void weir_result_put_peak(json_t **result);

/* The file that was last written for a frozen backbone, which later runs with the same one link to.
 */
typedef struct weir_shared_backbone {
    uint64_t features_key, checksum;
    weir_path path;
} weir_shared_backbone;

typedef struct weir_result_saving {
    const char *folder; /* NULL only to visit the validation rows. */
    weir_pool *feeder;
    const weir_context *context;
    /* If set, it is given the best weights' outputs for each validation row, in order. */
    weir_status (*visit)(void *user, const weir_feed *feed, const weir_link *link,
                         const weir_visited_row *row, weir_error *err);
    /* Likewise for a forecast's windows. `actual` is (horizon, targets), with NaN for a gap. */
    weir_status (*visit_forecast)(void *user, const weir_feed *feed, weir_forecast_at forecast,
                                  const double *actual, weir_error *err);
    void *user;
    weir_shared_backbone *backbone; /* NULL to keep all the weights in the model's file. */
} weir_result_saving;

/* For a model that is done. Finishes `*result`, and writes the checkpoint, the best weights and
 * last run.json. The session cannot train afterwards. */
weir_status weir_result_save(weir_session *session, weir_result_saving saving, json_t **result,
                             weir_error *err);

#endif
