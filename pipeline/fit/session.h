/* A session runs N models on one ring of batches. `weir train` is a session of one model, and a
 * study runs a session for each group of trials that can share a feed. Prediction and evaluation
 * are sessions that only infer, with a model for each of a run's folds.
 *
 * The order of calls is: create, layout (once to count and once to carve), open, and then train or
 * predict. The session's owner steers a training through hooks. */
#ifndef WEIR_PIPELINE_FIT_SESSION_H
#define WEIR_PIPELINE_FIT_SESSION_H

#include "pipeline/fit/distributed.h"
#include "pipeline/fit/economy.h"
#include "pipeline/fit/settings.h"
#include "pipeline/run/checkpoint.h"

typedef struct weir_session weir_session;

/* One model to train. */
typedef struct weir_session_model {
    const weir_settings *settings; /* They must outlive the session. */
    weir_economy economy;
    weir_backend *backend; /* Neighbours with the same back end are fused, and need one shape. */
    bool resumes;          /* It will be restored, so its head need not be trained first. */
} weir_session_model;

/* The models must agree in all that the feed depends on. `distributed` may be NULL, and otherwise
 * `count` is 1. Close the session even after a failure, before its plan and its data. */
weir_status weir_session_create(weir_session **session, weir_data *data,
                                weir_distributed *distributed, const weir_session_model *models,
                                int count, weir_error *err);
/* Likewise, to predict with each of a run's folds. */
weir_status weir_session_create_for_run(weir_session **session, const weir_run *run,
                                        weir_backend *backend, weir_error *err);
void weir_session_close(weir_session *self);

/* The feed and the models may be counted in two plans. To carve, both are the same. */
void weir_session_layout(weir_session *self, weir_plan *feed_plan, weir_plan *models_plan);
/* Records the programs and sets every model's first weights. A training first surveys its data,
 * which must be open, and afterwards checks the device's memory against `plan`. With --head-first
 * it also trains the heads. */
weir_status weir_session_open(weir_session *self, const weir_plan *plan,
                              const weir_context *context, weir_error *err);

/* Training. */

/* Carries a model on from a checkpoint with the same settings. All models must end up at the same
 * position. */
weir_status weir_session_restore(weir_session *self, int model, const weir_checkpoint *checkpoint,
                                 weir_error *err);
/* From now on a model's epochs are written to `path`, after those so far from `earlier_path`. */
weir_status weir_session_log(weir_session *self, int model, const char *path,
                             const char *earlier_path, weir_error *err);
weir_status weir_session_save(weir_session *self, int model, const char *path, weir_error *err);

/* How a session's owner steers the training. The hooks run between slots, on the calling thread. */
typedef struct weir_session_hooks {
    void *user;
    /* Stopping. Called after each epoch and about ten times a second, on all ranks together.
     * WEIR_STOPPED saves the unfinished models and ends the training; any other failure just ends
     * it. */
    weir_status (*on_progress)(void *user, bool epoch_ended, weir_error *err);
    bool wants_loss; /* For on_progress, within an epoch too. Reading it waits for the device. */

    /* Checkpoints. They are saved at intervals and on stopping, unless this is NULL. */
    weir_path (*checkpoint_path)(void *user, int model);
    double checkpoint_seconds;

    /* Pruning. A model leaves the training once it is done or has reached `until_epoch`. If
     * on_leave is set, it then says whether the model is worth a checkpoint. */
    int until_epoch;
    bool (*on_leave)(void *user, int model);
} weir_session_hooks;

/* The threads that a training borrows, so that one session after another can use the same. */
typedef struct weir_session_threads {
    weir_pool *feeder; /* From weir_feed_pool_open. */
    weir_pool *nets;   /* To run models that are not fused side by side; may be NULL. */
} weir_session_threads;

/* Returns once every model has left. */
weir_status weir_session_train(weir_session *self, weir_session_threads threads,
                               const weir_session_hooks *hooks, weir_error *err);

/* How far a model has come. The pointers are into the session. */
typedef struct weir_session_state {
    weir_session_model model;
    const weir_feed *feed;
    weir_batching batching;
    double recomputed_work; /* In a step, as a share of its work without recomputation. */
    weir_feed_position position;
    int64_t validated_rows;             /* Of the epoch in progress. */
    double train_seconds, wait_seconds; /* Without validation; the second is for want of data. */
    const weir_epoch *epoch;            /* The one in progress, or the one that has just ended. */
    const weir_tracker *tracker;
    float *best_weights;
    weir_link *link;
    bool done, diverged;
} weir_session_state;

weir_session_state weir_session_state_of(const weir_session *self, int model);
/* The device and its settings, as a checkpoint records them. */
const char *weir_session_machine(const weir_session *self);

/* Inference. */

typedef struct weir_visited_row {
    const float *inputs, *targets;
    float *outputs; /* As the link leaves them. */
    float weight;
} weir_visited_row;

typedef weir_status weir_output_visitor(void *user, const weir_visited_row *row, weir_error *err);
/* Runs the validation rows through the best weights of a session's only model, and visits each in
 * order. The current weights are overwritten, so the model cannot be trained or saved afterwards.
 */
weir_status weir_session_validate_best(weir_session *self, weir_pool *feeder,
                                       weir_output_visitor *visit, void *user, weir_error *err);

/* The most rows that a session for a run predicts at once. */
int weir_session_slot_rows(const weir_session *self);
/* The caller prepares rows in `*inputs`, and then has one model predict them. `*outputs` holds
 * until that model's next prediction. */
weir_status weir_session_inputs(weir_session *self, float **inputs, weir_error *err);
weir_status weir_session_predict(weir_session *self, int model, int rows, float **outputs,
                                 weir_error *err);

#endif
