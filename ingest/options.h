/* The flags of `weir ingest`, and those that say how any command reads a source. */
#ifndef WEIR_INGEST_OPTIONS_H
#define WEIR_INGEST_OPTIONS_H

#include "base/option.h"
#include "store/schema.h"

/* One `weir ingest` command. */
typedef struct weir_ingest_job {
    const char *const *sources;
    int source_count;
    const char *output;
    const weir_schema *like; /* NULL, or the schema that `options->like` names. */
    const weir_source_options *reading;
    const weir_ingest_options *options;
    const weir_context *context;
} weir_ingest_job;

extern const weir_option_table weir_source_table, weir_ingest_table;

/* For the source `name`, which is `noun`, such as "an array", and on which they would do nothing.
 */
weir_status weir_refuse_table_flags(const weir_source_options *reading, const char *name,
                                    const char *noun, weir_error *err);

/* Whether --time says that the rows are in the order of their source. */
bool weir_time_is_row(const weir_list *time);
weir_status weir_refuse_weights(const char *name, const char *noun, weir_error *err);

#endif
