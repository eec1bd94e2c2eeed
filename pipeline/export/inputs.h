/* An exported model's inputs, which are values as a source holds them, and the operators that do to
 * them what the feed does. */
#ifndef WEIR_PIPELINE_EXPORT_INPUTS_H
#define WEIR_PIPELINE_EXPORT_INPUTS_H

#include "pipeline/export/table.h"
#include "pipeline/run/run.h"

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
/* The rest, which was fitted on this run's training rows. Images and signals come out with their
 * channels first, and all else as (rows, inputs). */
weir_onnx_value weir_export_standardise(weir_onnx *onnx, const weir_run *run, const char *prefix,
                                        weir_onnx_value inputs);

#endif
