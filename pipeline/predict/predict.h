/* Predictions as CSV. */
#ifndef WEIR_PIPELINE_PREDICT_PREDICT_H
#define WEIR_PIPELINE_PREDICT_PREDICT_H

#include "store/rows.h"

/* `name` is the input's, for messages. `*count` becomes the number of rows, and `*far_cells` that
 * of cells far outside the training rows' range. */
weir_status weir_pipeline_predict(const weir_run *run, weir_rows *rows, const char *name,
                                  FILE *stream, const weir_predict_options *options,
                                  const weir_context *context, int64_t *count, int64_t *far_cells,
                                  weir_error *err);

#endif
