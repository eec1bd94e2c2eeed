/* A run, or a study's folds, as one ONNX or Keras file that gives what `weir predict` does. */
#ifndef WEIR_PIPELINE_EXPORT_EXPORT_H
#define WEIR_PIPELINE_EXPORT_EXPORT_H

#include "pipeline/run/run.h"

/* What an exported model takes and gives, for its metadata and for the summary. docs/export.md has
 * the keys. */

static inline const char *weir_export_output_name(const weir_schema *schema) {
    return schema->task == WEIR_TASK_CLASSIFICATION ? "probabilities" : "prediction";
}

/* The classes or the targets, in order. */
json_t *weir_export_output_columns(const weir_schema *schema);
/* Adds what is known of them to an input's description. `white` is their brightest value, or 0. */
void weir_export_describe_images(const weir_schema *schema, int white, json_t **input);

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
