/* What a split must know of a dataset before anything is planned: whether its rows come in groups,
 * in order of time or with copies, and which of them the weights of --init have seen.
 *
 * Rows that must stay together are counted into one of a fixed number of buckets, and a split then
 * deals out whole buckets. So its sizes are exact, and nothing here grows with the rows. */
#ifndef WEIR_PIPELINE_SPLIT_CENSUS_H
#define WEIR_PIPELINE_SPLIT_CENSUS_H

#include "pipeline/series/clock.h"
#include "pipeline/split/identity.h"
#include "pipeline/split/seen.h"

typedef struct weir_bucket {
    int64_t rows;
    int64_t trained_rows; /* By the run of --init, among those that it has sampled. */
    int stratum;          /* The code of the rarest class among its rows. */
    weir_use use;         /* Unless it is none, the side that it must be on. */
} weir_bucket;

/* A zeroed census lets every row go to any side. It may be freed. */
typedef struct weir_census {
    weir_dataset *dataset;
    int64_t rows;            /* Those of its training set. No others are counted. */
    weir_split_kind natural; /* What the dataset calls for. */
    weir_split_kind kind;    /* What the buckets are for. */
    weir_hasher hasher;
    weir_clocks clocks;
    const weir_clock *clock;
    int64_t copies; /* About this many rows are copies of others. */

    weir_sketch seen;  /* By the run of --init. It is empty unless some of these rows are in it. */
    bool follows_seen; /* Each row that the run has seen stays on the side that it was on. */
    int64_t trained_rows,
        trained_tail_rows; /* Estimates: of all rows, and of those for --split tail. */

    int bucket_count; /* 0 if no rows need to stay together. */
    weir_bucket *buckets;
    weir_sketch units; /* Groups or distinct rows. While all fit, each has a bucket to itself. */
    double *instants;  /* By time: where each free bucket begins. */
    int instant_count;
} weir_census;

/* The buckets before this one hold the rows of each weir_use that must stay where they are. */
enum { WEIR_FIRST_FREE_BUCKET = WEIR_USE_TRAINED + 1 };

typedef struct weir_census_request {
    weir_split_kind kind;
    int64_t tail_rows;
    const weir_run *earlier; /* NULL, or the run whose training rows must not be validated on. */
} weir_census_request;

/* Free the census even after a failure. */
weir_status weir_census_take(weir_census *census, weir_dataset *dataset,
                             weir_census_request request, const weir_context *context,
                             weir_error *err);
void weir_census_free(weir_census *census);
/* What it holds, and what a split that is made from it takes from the heap. */
size_t weir_census_bytes(const weir_census *census);
int weir_census_bucket_of(const weir_census *census, const weir_row_view *row);
/* Says how the rows are held out, where that is not simply at random. */
void weir_census_tell(const weir_census *census, const weir_context *context);

#endif
