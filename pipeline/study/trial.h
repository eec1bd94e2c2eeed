/* A trial is one point of the search space. Its settings depend only on the seed and the trial's
 * number. It is trained once for each fold of each repeat, and training `number` is fold
 * number % folds of repeat number / folds. */
#ifndef WEIR_PIPELINE_STUDY_TRIAL_H
#define WEIR_PIPELINE_STUDY_TRIAL_H

#include <stdatomic.h>

#include "pipeline/fit/session.h"
#include "pipeline/study/space.h"

/* One training of a trial: how it is to run, and how far it has come. */
typedef struct weir_training {
    int trial, number;
    int most_epochs;
    weir_economy economy;
    int most_in_group;  /* How many like it fit in one session; 0 if it does not fit alone. */
    uint64_t group_key; /* Trainings with the same key and position can share a session. */
    bool queued, running;

    bool done, diverged;
    weir_feed_position position; /* That of its checkpoint; zero if it has none. */
    weir_epoch best;
    double train_seconds, wait_seconds;
    _Atomic float share_done; /* The only field that may be read while it is running. */
} weir_training;

/* One dimension's value in a trial, as it would be typed. */
const char *weir_trial_value(const weir_space *space, int trial, int dimension, weir_phrase *room);
/* All of its values, by name. */
json_t *weir_trial_values_to_json(const weir_space *space, int trial);

/* Free the settings even after a failure. */
weir_status weir_trial_settings(const weir_space *space, int trial, int number,
                                weir_settings *settings, weir_error *err);
/* The `weir train` command that repeats a training, quoted for a POSIX shell and with
 * `device_flags` added. The caller releases `*command`, a string. */
weir_status weir_trial_command(const weir_space *space, int trial, int number,
                               const char *device_flags, json_t **command, weir_error *err);

#endif
