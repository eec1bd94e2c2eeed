/* Source files to rows: into a dataset, or straight to a model. */
#ifndef WEIR_INGEST_INGEST_H
#define WEIR_INGEST_INGEST_H

#include "ingest/options.h"
#include "store/rows.h"

weir_status weir_ingest_run(const weir_ingest_job *job, weir_error *err);

/* Every row of the source at `path`, in `request->like`'s schema. The arguments must outlive it. */
weir_status weir_source_rows_open(weir_rows **rows, const char *path,
                                  const weir_rows_request *request,
                                  const weir_source_options *reading, const weir_context *context,
                                  weir_error *err);

#endif
