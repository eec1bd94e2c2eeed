/* A study's results. Each finished trial has a record, which sums up its trainings. The ranking and
 * trials.csv are made from the records, in the same memory for any number of trials. */
#ifndef WEIR_PIPELINE_STUDY_RESULTS_H
#define WEIR_PIPELINE_STUDY_RESULTS_H

#include "pipeline/study/folder.h"
#include "pipeline/study/trial.h"

typedef enum weir_trial_state {
    WEIR_TRIAL_DONE,
    WEIR_TRIAL_PRUNED,
    WEIR_TRIAL_DIVERGED,
    WEIR_TRIAL_TOO_BIG,
    WEIR_TRIAL_STATES,
} weir_trial_state;

extern const char *const weir_trial_state_names[WEIR_TRIAL_STATES];

/* The mean validation score of the trainings' best epochs, signed so that less is better. */
double weir_trainings_cost(const weir_training *trainings, int count, weir_metric metric);

/* `trainings` are all those of one trial. The record lists them under "members". */
json_t *weir_record_make(const weir_space *space, const weir_training *trainings,
                         weir_trial_state state);
/* WEIR_TRIAL_STATES for a state that only a later release knows. */
weir_trial_state weir_record_state(const json_t *record);

enum { WEIR_MOST_LEADERS = 10 };

typedef struct weir_leader {
    int trial;
    double cost;
} weir_leader;

/* For qsort: the better first and, of two that tie, the earlier. */
int weir_leaders_compare(const void *left, const void *right);

/* Only a trial that is done can lead. */
typedef struct weir_ranking {
    int finished, counts[WEIR_TRIAL_STATES];
    weir_leader leaders[WEIR_MOST_LEADERS];
    int leader_count;
} weir_ranking;

void weir_ranking_add(weir_ranking *ranking, const json_t *record, weir_metric metric);
/* Reads every trial's file, and writes trials.csv. */
weir_status weir_ranking_rebuild(weir_ranking *ranking, const weir_study_folder *folder,
                                 weir_error *err);

/* -1 while no trial is done. */
static inline int weir_ranking_winner(const weir_ranking *ranking) {
    return ranking->leader_count > 0 ? ranking->leaders[0].trial : -1;
}

/* How many leaders keep their checkpoints for best/, and whether a trial is among them. */
static inline int weir_kept_leaders(const weir_space *space) {
    return space->ensemble ? WEIR_MOST_LEADERS : 1;
}

static inline bool weir_ranking_keeps(const weir_ranking *ranking, const weir_space *space,
                                      int trial) {
    for (int i = 0; i < WEIR_MIN(ranking->leader_count, weir_kept_leaders(space)); i++)
        if (ranking->leaders[i].trial == trial) return true;
    return false;
}

#endif
