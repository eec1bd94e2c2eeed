/* What a trial's members add up to, as its file keeps it. */
#ifndef WEIR_PIPELINE_STUDY_RESULTS_H
#define WEIR_PIPELINE_STUDY_RESULTS_H

#include "pipeline/study/member.h"
#include "pipeline/study/space.h"

typedef enum weir_trial_state {
    WEIR_TRIAL_DONE,
    WEIR_TRIAL_PRUNED,
    WEIR_TRIAL_DIVERGED,
    WEIR_TRIAL_TOO_BIG,
    WEIR_TRIAL_STATES,
} weir_trial_state;

extern const char *const weir_trial_state_names[WEIR_TRIAL_STATES];

/* The mean of weir_epoch_cost over the members' best epochs: less is better. */
double weir_members_cost(const weir_member *members, int count, weir_metric metric);

/* `members` are all of one trial's. */
json_t *weir_record_make(const weir_space *space, const weir_member *members,
                         weir_trial_state state);
/* WEIR_TRIAL_STATES for a state that only a later release knows. */
weir_trial_state weir_record_state(const json_t *record);
/* Infinite unless the trial is done. */
double weir_record_cost(const json_t *record, weir_metric metric);

#endif
