/* Dividing a batch: among the ranks of --distributed, and then into slices (micro-batches) that run
 * one after another. This changes the result only of a model that normalises over its batch. */
#ifndef WEIR_PIPELINE_FIT_BATCH_H
#define WEIR_PIPELINE_FIT_BATCH_H

#include "pipeline/model/model.h"

typedef struct weir_batching {
    int rows;       /* In a batch, over all ranks. */
    int ranks;      /* 1 unless the training is distributed. */
    int slice_rows; /* The most that go through the model at once. */
} weir_batching;

/* The most rows of a batch that go to one rank. */
static inline int weir_batch_rank_rows(weir_batching batching) {
    return (batching.rows + batching.ranks - 1) / batching.ranks;
}

/* The size of equal slices of at most `most_rows`, or larger if those would be too many. */
int weir_batch_even_slice(int batch_rows, int64_t most_rows);

/* Refuses a batch that gives the model only one row to normalise over. */
weir_status weir_batch_check(const weir_model *model, weir_batching batching, int64_t train_rows,
                             weir_error *err);
/* Gives a notice if --batch is too small to normalise over well. */
void weir_batch_advise(const weir_model *model, int batch_rows, const weir_context *context);
/* Likewise for each rank's rows, and refuses a batch that leaves a rank without any. */
weir_status weir_batch_check_ranks(const weir_model *model, weir_batching batching,
                                   const weir_context *context, weir_error *err);
/* A sentence for the plan on the slices and their effect. */
json_t *weir_batch_describe_slices(const weir_model *model, weir_batching batching);

#endif
