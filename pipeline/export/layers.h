/* A trained model's layers as ONNX's operators. Between them, images have their channels first. */
#ifndef WEIR_PIPELINE_EXPORT_LAYERS_H
#define WEIR_PIPELINE_EXPORT_LAYERS_H

#include "pipeline/export/onnx.h"
#include "pipeline/run/run.h"

/* From prepared inputs to standardised targets or logits, (rows, outputs). The weights keep their
 * names, behind `prefix`. */
weir_onnx_value weir_export_layers(weir_onnx *onnx, const weir_run *run, const char *prefix,
                                   weir_onnx_value inputs);

#endif
