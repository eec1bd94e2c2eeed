/* An exported model's inputs, which are values as a source holds them, and the operators that do to
 * them what the feed does. */
#ifndef WEIR_PIPELINE_EXPORT_INPUTS_H
#define WEIR_PIPELINE_EXPORT_INPUTS_H

#include "pipeline/onnx/onnx.h"
#include "pipeline/run/run.h"
#include "store/schema.h"

/* A table's cells as an exported model's inputs: one matrix of numbers and one of text, each with
 * its columns in the table's order. An array of vectors is a table of numbers alone. */

#define WEIR_EXPORT_NUMBERS "numbers"
#define WEIR_EXPORT_CATEGORIES "categories"

/* Whether a column has an offset, so that the numbers come as float64. */
bool weir_export_takes_float64(const weir_schema *schema);

/* Declares whichever of the two has columns, the numbers as `name`, and expands them to the model's
 * (rows, inputs). Numbers come out as they are stored: in float32, and less their offsets. If
 * `steps` is not 0, each row of the inputs has that many of the table's. */
weir_onnx_value weir_export_table(weir_onnx *onnx, const weir_schema *schema, const char *name,
                                  int steps);
/* A cycle's inputs for `days`, which are (rows, 1) and less `offset`. `table` names a constant. */
weir_onnx_value weir_export_cycle(weir_onnx *onnx, weir_onnx_value days, double offset,
                                  const weir_derivation *cycle, weir_onnx_value table);

/* A signal is taken as (steps, channels), without the last axis that it is stored with. */
static inline int weir_export_rank(const weir_schema *schema) {
    return schema->rank - (schema->kind == WEIR_ROWS_SIGNAL);
}

/* That of the input that takes numbers. */
static inline const char *weir_export_input_name(const weir_schema *schema) {
    return schema->features                ? WEIR_EXPORT_NUMBERS
           : weir_export_rank(schema) == 3 ? "images"
                                           : "values";
}

/* Declares the inputs, and prepares them as far as all of a study's folds do alike. */
weir_onnx_value weir_export_inputs(weir_onnx *onnx, const weir_run *run);
/* For a run with padding: where those inputs are padded. It has the steps, and repeats along the
 * channels. */
weir_onnx_value weir_export_padded(weir_onnx *onnx, const weir_run *run, weir_onnx_value inputs);
weir_onnx_value weir_export_replace(weir_onnx *onnx, weir_onnx_value where, float by,
                                    weir_onnx_value x);
/* The rest, which was fitted on this run's training rows. Images and signals come out with their
 * channels first, and all else as (rows, inputs). */
weir_onnx_value weir_export_standardise(weir_onnx *onnx, const weir_run *run, const char *prefix,
                                        weir_onnx_value inputs);

#endif
