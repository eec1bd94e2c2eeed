/* Runs a study's unfinished trials, block by block and rung by rung. What it decides follows from
 * the trials' files and checkpoints alone, so it carries on the same after any interruption. */
#ifndef WEIR_PIPELINE_STUDY_SCHEDULER_H
#define WEIR_PIPELINE_STUDY_SCHEDULER_H

#include "pipeline/study/board.h"
#include "pipeline/study/crew.h"

typedef struct weir_scheduler {
    /* Set before the layout. */
    const weir_sizing *sizing;
    const weir_ledger *ledger;
    weir_board *board;
    weir_crew *crew;
    size_t planned_bytes;

    int first_trial, trial_count; /* The block in hand. */
    weir_member *members;         /* (trial_count, members) */
    bool open[WEIR_BLOCK_TRIALS]; /* The trial has no file yet. */
    int next_queued;              /* No member before it is. */
    double table_due_seconds, reported_seconds;
} weir_scheduler;

void weir_scheduler_layout(weir_scheduler *self, const weir_space *space, weir_plan *plan);
/* The board must be up to date, and is kept so. */
weir_status weir_scheduler_run(weir_scheduler *self, weir_error *err);

#endif
