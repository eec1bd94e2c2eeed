/* `weir explain`: what a model of a table makes of each column. docs/tables.md has the method. */
#ifndef WEIR_PIPELINE_PREDICT_EXPLAIN_H
#define WEIR_PIPELINE_PREDICT_EXPLAIN_H

#include "pipeline/run/run.h"
#include "store/rows.h"

/* Refuses a run whose inputs are no columns. */
weir_status weir_explain_check(const weir_run *run, weir_error *err);
/* `rows` have their targets, and `name` is theirs. The caller releases `*summary`. */
weir_status weir_pipeline_explain(const weir_run *run, weir_rows *rows, const char *name,
                                  const weir_context *context, json_t **summary, weir_error *err);

#endif
