/* A training's place among the ranks of --distributed: its share of the node, and who speaks. Only
 * the first rank gives notices and writes the run. A training that is alone passes through all of
 * this unchanged. */
#ifndef WEIR_PIPELINE_FIT_DISTRIBUTED_H
#define WEIR_PIPELINE_FIT_DISTRIBUTED_H

#include "kernels/ranks/ranks.h"
#include "pipeline/plan.h"

typedef struct weir_company {
    weir_ranks *ranks;    /* NULL unless it is distributed. */
    weir_context context; /* To be used in place of the caller's. */
    const weir_context *callers;
    weir_ranks own_ranks;
    double patience_seconds; /* The ranks', while they take steps. */
    bool together;           /* The failure in hand is that of every rank. */
} weir_company;

weir_status weir_company_join(weir_company *company, const weir_train_options *options,
                              const weir_context *context, weir_error *err);
/* Ends a phase that some ranks may have failed in: all get the first failure. */
weir_status weir_company_meet(weir_company *company, weir_status status, weir_error *err);
/* Begins each rank's plan, within its share of the node, and links their cards. It ends in a
 * meeting. */
weir_status weir_company_begin_plan(weir_company *company, weir_plan *plan, weir_device_use use,
                                    weir_error *err);
/* A failure that all ranks share keeps its message on the first alone. */
void weir_company_leave(weir_company *company, weir_status status, weir_error *err);

#endif
