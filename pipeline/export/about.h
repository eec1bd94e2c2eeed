/* What an exported model takes and gives, for its metadata and for the summary. docs/export.md has
 * the keys. */
#ifndef WEIR_PIPELINE_EXPORT_ABOUT_H
#define WEIR_PIPELINE_EXPORT_ABOUT_H

#include "pipeline/run/run.h"

static inline const char *weir_export_output_name(const weir_schema *schema) {
    return schema->task == WEIR_TASK_CLASSIFICATION ? "probabilities" : "prediction";
}

/* `white` is the brightest value in the dataset's images, or 0. NULL if memory runs out. */
json_t *weir_export_about(const weir_run *run, int white);

#endif
