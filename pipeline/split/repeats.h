/* Whether a dataset's identical rows are copies, which must not be on both sides of a split. In a
 * table of a few columns with a few values each, rows also repeat by chance, as new rows will. */
#ifndef WEIR_PIPELINE_SPLIT_REPEATS_H
#define WEIR_PIPELINE_SPLIT_REPEATS_H

#include "base/sketch.h"
#include "pipeline/split/identity.h"

/* A zeroed one may be freed. */
typedef struct weir_repeats {
    const weir_dataset_info *info;
    weir_sketch features;
    /* How often each column agrees between unrelated rows, on a sample of them. */
    int columns, compared;
    int *agreements;  /* (columns) */
    float *reference; /* (columns): the row that the next ones are compared with. */
    uint64_t reference_hash;
} weir_repeats;

weir_status weir_repeats_init(weir_repeats *repeats, const weir_dataset_info *info,
                              weir_error *err);
void weir_repeats_free(weir_repeats *repeats);
/* Call it for every row, in order, with its two hashes. */
void weir_repeats_watch(weir_repeats *repeats, const weir_row_view *row, uint64_t features,
                        uint64_t targets);

typedef struct weir_repeats_verdict {
    int64_t rows; /* About this many repeat an earlier row. */
    bool are_copies;
} weir_repeats_verdict;

weir_repeats_verdict weir_repeats_judge(const weir_repeats *repeats);

#endif
