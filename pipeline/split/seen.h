/* The rows that a model has seen, as a sample of their hashes. A run keeps them, so that a later
 * score can say how much of its input was trained on, and --init can keep to the same split. */
#ifndef WEIR_PIPELINE_SPLIT_SEEN_H
#define WEIR_PIPELINE_SPLIT_SEEN_H

#include "base/sketch.h"
#include "pipeline/split/identity.h"

/* A row that was used in both ways counts as the later of them. */
typedef enum weir_use { WEIR_USE_NONE, WEIR_USE_VALIDATED, WEIR_USE_TRAINED } weir_use;

/* It is a weir_sketch, and is freed as one. */
weir_status weir_seen_init(weir_sketch *seen, weir_error *err);
size_t weir_seen_bytes(void);
void weir_seen_add(weir_sketch *seen, uint64_t row_hash, weir_use use);
/* WEIR_USE_NONE too for a row outside the sample. */
weir_use weir_seen_use(const weir_sketch *seen, uint64_t row_hash);

/* Writes them into a run's folder. `*about`, for run.json, is the caller's to release. */
weir_status weir_seen_save(const weir_sketch *seen, const char *folder, json_t **about,
                           weir_error *err);
/* Adds those of a run, and of its other folds. A run in format 1 has none. */
weir_status weir_seen_load(weir_sketch *seen, const weir_run *run, weir_error *err);

/* Counts how many of some rows were trained on. Start one as (weir_overlap){seen}. */
typedef struct weir_overlap {
    const weir_sketch *seen;
    int64_t rows, sampled, trained;
} weir_overlap;

void weir_overlap_add(weir_overlap *overlap, uint64_t row_hash);
/* Exact if the sample is complete, and otherwise an estimate. */
int64_t weir_overlap_rows(const weir_overlap *overlap);
/* Gives a notice about the rows of `name`, unless none was trained on. */
void weir_overlap_tell(const weir_overlap *overlap, const char *name, const weir_context *context);

#endif
