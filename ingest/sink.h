/* What every kind of source is ingested with: its inputs, a budget, workers and the writer.
 * A source reserves once, begins, appends and finishes. Beginning again discards what was written.
 */
#ifndef WEIR_INGEST_SINK_H
#define WEIR_INGEST_SINK_H

#include "ingest/archive.h"
#include "ingest/budget.h"
#include "ingest/input.h"
#include "ingest/options.h"
#include "store/rows.h"
#include "store/writer.h"

typedef struct weir_sink {
    const weir_ingest_job *job;
    weir_input *inputs; /* (input_count): the job's sources, then any labels: one, or one each. */
    int input_count;
    /* The manifest's `sources`, once the inputs are read: see provenance.h. */
    json_t *(*describe_inputs)(const weir_ingest_job *job, const weir_input *inputs, int count);
    weir_npz_chooser chooser;
    weir_output *output;
    const weir_manifest *base; /* NULL, or the dataset that --append adds to. */
    weir_budget budget;
    weir_pool *pool;
    weir_writer *writer;
    const weir_schema *schema; /* The writer's. */
    int name_bytes;            /* Set it before beginning, if rows have names: the longest. */
    double reported_seconds;
    int64_t source_rows; /* Read since it began, whether they were left out or not. */
    /* The first weight or label that is not allowed. Rows may yet be read again under other rules,
     * so it fails only the finish. */
    weir_error refusal;
    bool
        measuring; /* The source is read only for what it needs, by one worker and for no writer. */
    size_t later_bytes;    /* What it is then known to need after it has reserved. */
    size_t reserved_bytes; /* The whole plan at that point. */
} weir_sink;

/* Runs `store`. What a source needs shows only as it is read, so after a refusal it is measured to
 * its end. It is then stored by fewer workers if that fits, or refused for all that it needs. */
weir_status weir_sink_fill(weir_sink *sink, weir_status (*store)(weir_sink *sink, weir_error *err),
                           weir_error *err);

/* Starts as many workers as the budget has room for, beside the source's own needs. */
weir_status weir_sink_reserve(weir_sink *sink, int row_values, size_t fixed_bytes,
                              size_t worker_bytes, weir_error *err);
/* `schema` must last until weir_sink_end. */
weir_status weir_sink_begin(weir_sink *sink, weir_schema *schema, weir_error *err);

/* Some rows of a source, less those that are left out. Only `x` is needed. */
typedef struct weir_sink_rows {
    int count;
    const float *x, *y;
    const char *const *names;
    weir_row_ties ties;
    const int *places; /* (count): where each was among the `source_count` rows that were read. */
    int source_count;
} weir_sink_rows;

/* Also reports progress, and fails with WEIR_STOPPED if the caller asks to stop. */
weir_status weir_sink_append(weir_sink *sink, weir_sink_rows rows, weir_error *err);
/* `left_out` is a list of {name, reason}, which this takes over; NULL means that memory ran out. */
weir_status weir_sink_finish(weir_sink *sink, json_t *left_out, weir_error *err);
/* Lets go of the schema, finished or not. */
void weir_sink_end(weir_sink *sink);

/* Build `left_out`, in the manner of weir_json_push. The second adds nothing for no rows. */
void weir_left_out_add(json_t **list, const char *name, const char *reason);
void weir_left_out_add_rows(json_t **list, int64_t rows, const char *reason);

/* The first of `values` that --dtype uint8 cannot hold, or NULL. */
const float *weir_first_non_byte(const float *values, size_t count);

#endif
