/* The lanes and their threads. The caller's thread seats cohorts and collects them, so it alone
 * speaks to the context and decides what runs. */
#ifndef WEIR_PIPELINE_STUDY_CREW_H
#define WEIR_PIPELINE_STUDY_CREW_H

#include <semaphore.h>

#include "pipeline/study/workers.h"

typedef struct weir_crew weir_crew;

typedef struct weir_shift {
    weir_job job;
    weir_crew *crew;
    weir_lane lane;
    bool busy;
    atomic_bool ended;
    weir_status status;
    weir_error error;
} weir_shift;

struct weir_crew {
    weir_shift *shifts; /* (count) */
    int count, busy_count;
    weir_pool *pool;
    sem_t endings;
    atomic_bool stopping;
};

void weir_crew_layout(weir_crew *crew, const weir_sizing *sizing, weir_plan *plan);
/* Close the crew even after a failure, while no lane is busy. */
weir_status weir_crew_open(weir_crew *crew, const weir_ledger *ledger, weir_error *err);
void weir_crew_close(weir_crew *crew);

/* NULL if all are busy. */
weir_lane *weir_crew_idle_lane(weir_crew *crew);
/* Sets a lane, whose cohort is seated, to train it. */
void weir_crew_start(weir_crew *crew, weir_lane *lane);
/* Waits up to a tenth of a second for a cohort to end. `*lane` is its lane, or NULL; its seats
 * still name its members. The status is the cohort's. */
weir_status weir_crew_collect(weir_crew *crew, weir_lane **lane, weir_error *err);

#endif
