/* A study's workers. Each has a thread and a block of memory, in which it runs one session after
 * another. The caller's thread hands out groups of trainings and collects them, so it alone speaks
 * to the context and decides what runs. */
#ifndef WEIR_PIPELINE_STUDY_WORKERS_H
#define WEIR_PIPELINE_STUDY_WORKERS_H

#include "pipeline/fit/result.h"
#include "pipeline/study/folder.h"
#include "pipeline/study/sizing.h"

#define WEIR_STUDY_STOPPED "stopped with its state saved; the same command resumes it"

typedef struct weir_workers weir_workers;

/* Trainings that share a session. They have the same group key and are at the same position. */
typedef struct weir_group {
    weir_training **trainings; /* (group_size) */
    int count;
    int until_epoch;
    double leading_cost; /* A trial that ends with a higher cost is not needed for best/, and is not
                            saved. */
} weir_group;

/* Returns NULL while the plan is counting. */
weir_workers *weir_workers_layout(const weir_sizing *sizing, weir_plan *plan);
/* Close the workers even after a failure, while none is busy. */
weir_status weir_workers_open(weir_workers *all, const weir_study_folder *folder, weir_error *err);
void weir_workers_close(weir_workers *all);

/* Fills in how a training is to run and, from any checkpoint, how far it has come. */
weir_status weir_workers_prepare(const weir_workers *all, weir_training *training, weir_error *err);

/* An idle worker's group, for the caller to fill and start; NULL if all are busy. */
weir_group *weir_workers_idle(weir_workers *all);
/* The worker trains the group from its checkpoints until `until_epoch`, and updates each training.
 */
void weir_workers_start(weir_workers *all, weir_group *group);
/* Waits up to a tenth of a second for a group to end, and returns its status. `*group` is NULL if
 * none has. */
weir_status weir_workers_collect(weir_workers *all, weir_group **group, weir_error *err);
bool weir_workers_are_busy(const weir_workers *all);

/* Asks every worker to save its trainings and end with WEIR_STOPPED. */
void weir_workers_stop(weir_workers *all);
bool weir_workers_are_stopping(const weir_workers *all);

/* Writes a training that is done as a run, from its checkpoint. This happens on the caller's
 * thread, with an idle worker's memory and feeder. */
weir_status weir_workers_save_run(weir_workers *all, weir_training *training,
                                  weir_result_saving saving, weir_error *err);

#endif
