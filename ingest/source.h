/* The kinds of source, told apart by content. A new kind is a weir_source_kind and a row in
 * source.c. */
#ifndef WEIR_INGEST_SOURCE_H
#define WEIR_INGEST_SOURCE_H

#include "ingest/sink.h"

typedef struct weir_source_kind {
    const char *noun; /* For messages: "a table". */
    /* Reads all of the sink's inputs into it, and finishes it. For weir_sink_fill. */
    weir_status (*store)(weir_sink *sink, weir_error *err);
    /* Takes `input` over. After a failure the caller closes `*rows`, if it was set. */
    weir_status (*open_rows)(weir_rows **rows, weir_input *input, const weir_rows_request *request,
                             const weir_source_options *reading, const weir_context *context,
                             weir_error *err);
} weir_source_kind;

extern const weir_source_kind weir_table_source, weir_array_source, weir_image_source;

/* Starts `input` to look at it. A format that weir knows of but does not read is named. */
weir_status weir_source_kind_of(weir_input *input, const weir_source_kind **kind, weir_error *err);
/* Refuses the flags of a table's text, unless the source or its labels are a table. */
weir_status weir_source_check_flags(const weir_source_kind *kind, const weir_input *input,
                                    const weir_source_options *reading, weir_error *err);

/* append.c: the sink's output holds a dataset, and its inputs are listed. */
weir_status weir_append_run(weir_sink *sink, const weir_source_kind *kind, weir_error *err);

#endif
