/* Runs a study's unfinished trials, a block of them at a time. With --prune halving, a block is
 * trained in rungs of more and more epochs, and after each only the best third goes on. Every
 * decision follows from the trials' files and checkpoints alone, so an interruption changes none.
 */
#ifndef WEIR_PIPELINE_STUDY_SCHEDULER_H
#define WEIR_PIPELINE_STUDY_SCHEDULER_H

#include "pipeline/study/results.h"
#include "pipeline/study/workers.h"

/* What the scheduler works with. */
typedef struct weir_study {
    const weir_sizing *sizing;
    const weir_study_folder *folder;
    weir_ranking *ranking; /* It must be up to date, and is kept so. */
    weir_workers *workers;
    weir_training *trainings; /* From weir_scheduler_layout. */
    size_t planned_bytes;
} weir_study;

weir_training *weir_scheduler_layout(const weir_space *space, weir_plan *plan);
weir_status weir_scheduler_run(weir_study study, weir_error *err);

#endif
