/* A table's cells as an exported model's inputs: one matrix of numbers and one of text, each with
 * its columns in the table's order. */
#ifndef WEIR_PIPELINE_EXPORT_TABLE_H
#define WEIR_PIPELINE_EXPORT_TABLE_H

#include "pipeline/export/onnx.h"

#define WEIR_EXPORT_NUMBERS "numbers"
#define WEIR_EXPORT_CATEGORIES "categories"

/* Declares whichever of the two has columns, and expands them to the model's (rows, inputs). */
weir_onnx_value weir_export_table(weir_onnx *onnx, const weir_schema *schema);

#endif
