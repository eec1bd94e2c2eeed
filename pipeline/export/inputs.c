#include "pipeline/export/inputs.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/export/table.h"

/* (out_size, size): each output cell's weights. ONNX's own Resize has no antialiasing before opset
 * 18, and runtimes differ at the edges. */
static weir_onnx_value add_blend(weir_onnx *onnx, const char *name, int size, int out_size) {
    const weir_axis axis = {size, 0, size, out_size};
    weir_onnx_value blend = weir_onnx_named("%s", name);
    float *weights = calloc((size_t)weir_axis_most_taps(axis), sizeof *weights);
    float *row = calloc((size_t)size, sizeof *row);
    if (!weights || !row) weir_onnx_fail_memory(onnx);
    weir_onnx_tensor(onnx, blend, WEIR_ONNX_FLOAT, (weir_onnx_shape){2, {out_size, size}});
    for (int at = 0; weights && row && at < out_size; at++) {
        weir_taps taps = weir_axis_taps(axis, at, weights);
        memcpy(row + taps.first, weights, taps.count * sizeof *row);
        weir_onnx_put(onnx, row, size * sizeof *row);
        memset(row + taps.first, 0, taps.count * sizeof *row);
    }
    free(row);
    free(weights);
    return blend;
}

static weir_onnx_value resize(weir_onnx *onnx, const weir_run *run, weir_onnx_value images) {
    const int *stored = run->schema.shape;
    weir_onnx_value rows = add_blend(onnx, "resize.rows", stored[0], run->imaging.height);
    weir_onnx_value columns = add_blend(onnx, "resize.columns", stored[1], run->imaging.width);
    images = weir_onnx_binary(onnx, "MatMul", rows, images);
    return weir_onnx_binary(onnx, "MatMul", images,
                            weir_onnx_transpose(onnx, columns, (int[]){1, 0}, 2));
}

static weir_onnx_value standardise(weir_onnx *onnx, const char *prefix, weir_onnx_value x,
                                   const float *mean, const float *std, weir_onnx_shape shape) {
    x = weir_onnx_binary(
        onnx, "Sub", x,
        weir_onnx_floats(onnx, weir_onnx_named("%sinputs.mean", prefix), mean, shape));
    return weir_onnx_binary(
        onnx, "Div", x,
        weir_onnx_floats(onnx, weir_onnx_named("%sinputs.std", prefix), std, shape));
}

static weir_onnx_value prepare_images(weir_onnx *onnx, const weir_run *run,
                                      weir_onnx_value images) {
    images = weir_onnx_transpose(onnx, images, (int[]){0, 3, 1, 2}, 4);
    if (run->imaging.height > 0) images = resize(onnx, run, images);
    if (!run->imaging.imagenet) return images;
    const int channels = run->schema.shape[2];
    weir_imagenet_figures figures = weir_imagenet_figures_for(channels);
    return standardise(onnx, "", images, figures.mean, figures.std,
                       (weir_onnx_shape){3, {channels, 1, 1}});
}

weir_onnx_value weir_export_inputs(weir_onnx *onnx, const weir_run *run) {
    const weir_schema *schema = &run->schema;
    if (schema->features) return weir_export_table(onnx, schema);
    weir_onnx_shape shape = {schema->rank};
    memcpy(shape.sizes, schema->shape, sizeof shape.sizes);
    weir_onnx_value x =
        weir_onnx_input(onnx, weir_export_array_name(schema), WEIR_ONNX_FLOAT, shape);
    if (schema->scale != 1)
        x = weir_onnx_binary(onnx, "Mul", x, weir_onnx_float(onnx, (float)schema->scale));
    if (schema->rank == 3) return prepare_images(onnx, run, x);
    return schema->rank == 1 ? x : weir_onnx_unary(onnx, "Flatten", x);
}

/* A one-hot input has a mean of 0, so it needs no way of its own. */
weir_onnx_value weir_export_standardise(weir_onnx *onnx, const weir_run *run, const char *prefix,
                                        weir_onnx_value inputs) {
    const weir_standards *standards = &run->scaling.inputs;
    if (standards->count == 0) return inputs;
    inputs = weir_onnx_binary(onnx, "Sub", inputs,
                              weir_onnx_reals(onnx, weir_onnx_named("%sinputs.mean", prefix),
                                              WEIR_ONNX_FLOAT, standards->mean, standards->count));
    inputs = weir_onnx_binary(onnx, "Div", inputs,
                              weir_onnx_floats(onnx, weir_onnx_named("%sinputs.std", prefix),
                                               standards->std,
                                               (weir_onnx_shape){1, {standards->count}}));
    weir_onnx_value zero = weir_onnx_float(onnx, 0);
    weir_onnx_begin(onnx, "Where", weir_onnx_unary(onnx, "IsNaN", inputs));
    weir_onnx_and(onnx, zero);
    weir_onnx_and(onnx, inputs);
    return weir_onnx_end(onnx);
}
