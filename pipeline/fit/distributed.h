/* This process's part in a training with --distributed: its share of the node, and how the ranks
 * agree on failures. Only the first rank gives notices and writes the run. Without --distributed
 * the same calls are made, and change nothing. */
#ifndef WEIR_PIPELINE_FIT_DISTRIBUTED_H
#define WEIR_PIPELINE_FIT_DISTRIBUTED_H

#include "kernels/ranks/ranks.h"
#include "pipeline/plan.h"

typedef struct weir_distributed {
    weir_ranks *ranks;    /* NULL without --distributed. */
    weir_context context; /* To be used in place of the caller's. */
    const weir_context *callers_context;
    weir_ranks own_ranks;   /* What `ranks` points to. */
    double timeout_seconds; /* For a silent rank, while steps are being taken. */
    bool all_failed;        /* Every rank knows of the current failure. */
} weir_distributed;

weir_status weir_distributed_join(weir_distributed *self, const weir_train_options *options,
                                  const weir_context *context, weir_error *err);
/* Every rank passes its own status, and gets back the first failure of any. `self` may be NULL. */
weir_status weir_distributed_agree(weir_distributed *self, weir_status status, weir_error *err);
/* Begins each rank's plan within its share of the node, and connects their GPUs. All ranks get the
 * same status. */
weir_status weir_distributed_begin_plan(weir_distributed *self, weir_plan *plan,
                                        weir_device_use use, weir_error *err);
/* Turns the timeout on or off. Before and after the steps, one rank may work alone for long. */
void weir_distributed_use_timeout(weir_distributed *self, bool on);
/* If all ranks have failed, only the first keeps the message, so that it is printed once. */
void weir_distributed_leave(weir_distributed *self, weir_status status, weir_error *err);

#endif
