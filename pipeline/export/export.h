/* A run, or a study's folds, as one ONNX or Keras file that gives what `weir predict` does. */
#ifndef WEIR_PIPELINE_EXPORT_EXPORT_H
#define WEIR_PIPELINE_EXPORT_EXPORT_H

#include "pipeline/onnx/onnx.h"
#include "pipeline/run/run.h"

/* What an exported model takes and gives, for its metadata and for the summary. docs/export.md has
 * the keys. */

static inline const char *weir_export_output_name(const weir_schema *schema) {
    return weir_schema_has_choices(schema) ? "probabilities" : "prediction";
}

/* The classes or the targets, in order. */
json_t *weir_export_output_columns(const weir_schema *schema);
/* The same for each output of a run, which may have several quantiles of a target. */
json_t *weir_export_output_names(const weir_run *run);
/* Sorts the quantiles that lie along `axis`, with the smallest first. */
weir_onnx_value weir_export_sort_quantiles(weir_onnx *onnx, weir_onnx_value x, int axis, int count);
/* Adds what is known of the images to an input's description. `white` is their brightest value, or
 * 0. */
void weir_export_describe_images(const weir_schema *schema, int white, json_t **input);

/* An input or an output. The null that it puts in front of the shape is the rows. */
json_t *weir_export_describe(const char *name, const char *type, const int *sizes, int rank);
/* Adds the inputs that weir_export_table declares. */
void weir_export_describe_table(const weir_schema *schema, int steps, json_t **inputs);

/* Adds the layers of one run, as weir_graph_to_onnx does. */
void weir_export_model(weir_onnx *onnx, const weir_run *run, const char *prefix,
                       const weir_onnx_value *inputs, weir_onnx_value *output);

/* For ONNX. NULL if memory runs out. */
json_t *weir_export_about(const weir_run *run, int white);

/* `release` is weir's own, and `about` is weir_export_about's. `*size_bytes` becomes the file's. */
weir_status weir_pipeline_export(const weir_run *run, const char *release, const json_t *about,
                                 FILE *stream, const weir_context *context, int64_t *size_bytes,
                                 weir_error *err);

/* keras.c. It gives its own `*about`, which the caller releases even after a failure. */
weir_status weir_export_keras(const weir_run *run, int white, FILE *stream,
                              const weir_context *context, json_t **about, int64_t *size_bytes,
                              weir_error *err);

#endif
