/* A graph as ONNX's operators. */
#ifndef WEIR_PIPELINE_GRAPH_TO_ONNX_H
#define WEIR_PIPELINE_GRAPH_TO_ONNX_H

#include "pipeline/graph/graph.h"
#include "pipeline/onnx/onnx.h"

/* Where the weights come from, a piece at a time. They keep their names, behind `prefix`. */
typedef struct weir_weight_reader {
    weir_status (*read)(const void *file, const char *name, int64_t first, int count, float *values,
                        weir_error *err);
    const void *file;
    const char *prefix;
} weir_weight_reader;

/* `inputs` are the graph's, as float32, and an image among them has its channels first. Each of
 * `outputs` becomes (rows, values). */
void weir_graph_to_onnx(const weir_graph *graph, weir_onnx *onnx, weir_weight_reader weights,
                        const weir_onnx_value *inputs, weir_onnx_value *outputs);

#endif
