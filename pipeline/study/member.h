/* How far one training of a trial has come. */
#ifndef WEIR_PIPELINE_STUDY_MEMBER_H
#define WEIR_PIPELINE_STUDY_MEMBER_H

#include <stdatomic.h>

#include "pipeline/fit/session.h"

typedef struct weir_member {
    int trial, number;
    int most_epochs;
    weir_economy economy;
    int most_together; /* In one cohort. */
    uint64_t kinship;  /* Members that agree in it, and in position, may share a feed. */
    bool queued, running;

    bool saved; /* It has a checkpoint. */
    bool done, diverged;
    weir_feed_position position;
    weir_epoch best;
    double train_seconds, wait_seconds;
    _Atomic float share_done; /* The only field that may be read while it is running. */
} weir_member;

/* The same for all settings that can share a feed and, if `fused`, a net. */
uint64_t weir_member_kinship(const weir_settings *settings, bool fused);

/* Takes its position and scores from the checkpoint at `path`, if there is one. */
weir_status weir_member_load(weir_member *member, const char *path, const weir_context *context,
                             weir_error *err);

#endif
