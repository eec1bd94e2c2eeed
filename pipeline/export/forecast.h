/* A forecast's part in export.c. */
#ifndef WEIR_PIPELINE_EXPORT_FORECAST_H
#define WEIR_PIPELINE_EXPORT_FORECAST_H

#include "pipeline/onnx/onnx.h"
#include "pipeline/run/run.h"

/* As weir_export_about. */
json_t *weir_export_forecast_about(const weir_run *run);
/* Adds the graph's inputs, its operators and its output. */
void weir_export_forecast(weir_onnx *onnx, const weir_run *first);

#endif
