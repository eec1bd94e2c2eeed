/* A lane trains one cohort after another in the same memory, with the same threads. */
#ifndef WEIR_PIPELINE_STUDY_WORKERS_H
#define WEIR_PIPELINE_STUDY_WORKERS_H

#include <stdatomic.h>

#include "pipeline/run/history.h"
#include "pipeline/study/folder.h"
#include "pipeline/study/sizing.h"

#define WEIR_STUDY_STOPPED "stopped with its state saved; the same command resumes it"

/* One place in a cohort. */
typedef struct weir_seat {
    weir_member *member;
    weir_settings settings;
    weir_history history;
    weir_backend *backend; /* NULL on a GPU, where all share the plan's. */
    bool left;             /* Its member has had its outcome, and its checkpoint if it needs one. */
} weir_seat;

typedef struct weir_lane {
    const weir_sizing *sizing;
    const weir_ledger *ledger;
    atomic_bool *stopping; /* Asks it to save its members and return WEIR_STOPPED. */
    const weir_plan *plan; /* The study's. */
    weir_plan memory;
    weir_pool *feeder, *net_workers;
    weir_context context; /* Silent, since a lane is not on the caller's thread. */

    /* The cohort. Its members are kin, and at one position. */
    weir_seat *seats; /* (sizing->width) */
    int seat_count;
    int until_epoch;
    double leading_cost; /* A lone member that ends with more cannot win, so it is not saved. */
    weir_trainer trainer;
} weir_lane;

/* Counts or carves. */
void weir_lane_layout(weir_lane *lane, const weir_sizing *sizing, weir_plan *plan);
/* Close the lane even after a failure. */
weir_status weir_lane_open(weir_lane *lane, const weir_ledger *ledger, atomic_bool *stopping,
                           weir_error *err);
void weir_lane_close(weir_lane *lane);

/* Readies a member for any lane like this one, from its checkpoint if it has one. */
weir_status weir_lane_ready(const weir_lane *lane, weir_member *member, weir_error *err);
/* Trains the seated members from their checkpoints until `until_epoch`, and updates them. */
weir_status weir_lane_train(weir_lane *lane, weir_error *err);
/* Ends the cohort, whatever came of it. Until then its trainer may be looked at. */
weir_status weir_lane_vacate(weir_lane *lane, weir_status status, weir_error *err);

#endif
