/* A table's cells as an exported model's inputs: one matrix of numbers and one of text, each with
 * its columns in the table's order. An array of vectors is a table of numbers alone. */
#ifndef WEIR_PIPELINE_EXPORT_TABLE_H
#define WEIR_PIPELINE_EXPORT_TABLE_H

#include "pipeline/onnx/onnx.h"
#include "store/schema.h"

#define WEIR_EXPORT_NUMBERS "numbers"
#define WEIR_EXPORT_CATEGORIES "categories"

/* Whether a column has an offset, so that the numbers come as float64. */
bool weir_export_takes_float64(const weir_schema *schema);

/* Declares whichever of the two has columns, the numbers as `name`, and expands them to the model's
 * (rows, inputs). Numbers come out as they are stored: in float32, and less their offsets. */
weir_onnx_value weir_export_table(weir_onnx *onnx, const weir_schema *schema, const char *name);

#endif
