/* A run in two stages: a backbone that gives features, and the heads that read them. That lets
 * folds run a backbone that they share once, and lets any model give its features. Each stage is a
 * run that borrows from the whole. */
#ifndef WEIR_PIPELINE_RUN_STAGES_H
#define WEIR_PIPELINE_RUN_STAGES_H

#include "pipeline/run/run.h"

typedef struct weir_stages {
    weir_run *backbone; /* Its outputs are the features as they are. NULL if there is none. */
    weir_run *heads;    /* One for each of the run's folds, linked as they are; or NULL. */
} weir_stages;

/* Both are NULL unless several runs share their backbone. Close them even after a failure. */
weir_status weir_stages_open(weir_stages *stages, const weir_run *run, weir_error *err);
/* Only a backbone, which ends in the first fold's last hidden layer. */
weir_status weir_stages_open_features(weir_stages *stages, const weir_run *run, weir_error *err);
void weir_stages_close(weir_stages *stages);

#endif
