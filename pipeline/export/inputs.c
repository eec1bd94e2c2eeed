#include "pipeline/export/inputs.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

/* (out_size, size): each output cell's weights. ONNX's own Resize has no antialiasing before opset
 * 18, and runtimes differ at the edges. */
static weir_onnx_value add_blend(weir_onnx *onnx, weir_onnx_value blend, int size, int out_size) {
    const weir_axis axis = {size, 0, size, out_size};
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

static weir_onnx_value resize(weir_onnx *onnx, const weir_run *run, const char *prefix,
                              weir_onnx_value images) {
    const int *stored = run->schema.shape;
    weir_onnx_value rows =
        add_blend(onnx, weir_onnx_named("%sresize.rows", prefix), stored[0], run->imaging.height);
    weir_onnx_value columns =
        add_blend(onnx, weir_onnx_named("%sresize.columns", prefix), stored[1], run->imaging.width);
    images = weir_onnx_binary(onnx, "MatMul", rows, images);
    return weir_onnx_binary(onnx, "MatMul", images,
                            weir_onnx_transpose(onnx, columns, (int[]){1, 0}, 2));
}

static weir_onnx_value put_channels_first(weir_onnx *onnx, weir_onnx_value images) {
    return weir_onnx_transpose(onnx, images, (int[]){0, 3, 1, 2}, 4);
}

/* `images` have their channels first. */
static weir_onnx_value apply_imaging(weir_onnx *onnx, const weir_run *run, const char *prefix,
                                     weir_onnx_value images) {
    if (run->imaging.height > 0) images = resize(onnx, run, prefix, images);
    if (!weir_pixels_are_set(run->imaging.pixels)) return images;
    const weir_onnx_shape shape = {3, {run->schema.shape[2], 1, 1}};
    const weir_channel_figures figures =
        weir_pixel_figures_for(run->imaging.pixels, run->schema.shape[2]);
    images = weir_onnx_binary(
        onnx, "Sub", images,
        weir_onnx_floats(onnx, weir_onnx_named("%spixels.mean", prefix), figures.mean, shape));
    return weir_onnx_binary(
        onnx, "Div", images,
        weir_onnx_floats(onnx, weir_onnx_named("%spixels.std", prefix), figures.std, shape));
}

weir_onnx_value weir_export_inputs(weir_onnx *onnx, const weir_run *run) {
    const weir_schema *schema = &run->schema;
    const char *name = weir_export_input_name(schema);
    if (schema->rank == 1 && weir_model_standardises(schema))
        return weir_export_table(onnx, schema, name, 0);
    weir_onnx_shape shape = {weir_export_rank(schema)};
    memcpy(shape.sizes, schema->shape, sizeof schema->shape);
    weir_onnx_value x = weir_onnx_input(onnx, name, WEIR_ONNX_FLOAT, shape);
    if (schema->scale != 1)
        x = weir_onnx_binary(onnx, "Mul", x, weir_onnx_float(onnx, (float)schema->scale));
    if (weir_schema_is_measured(schema)) return x; /* Each fold standardises it first. */
    if (shape.rank == 3) return apply_imaging(onnx, run, "", put_channels_first(onnx, x));
    return schema->rank == 1 || schema->kind == WEIR_ROWS_SIGNAL
               ? x
               : weir_onnx_unary(onnx, "Flatten", x);
}

/* Of values as they are stored. */
static weir_onnx_value add_means(weir_onnx *onnx, const weir_run *run, const char *prefix) {
    const weir_standards *standards = &run->scaling.inputs;
    const weir_schema *schema = &run->schema;
    weir_onnx_value means = weir_onnx_named("%sinputs.mean", prefix);
    weir_onnx_tensor(onnx, means, WEIR_ONNX_FLOAT, (weir_onnx_shape){1, {standards->count}});
    for (int column = 0, input = 0; input < standards->count; column++) {
        bool is_stored = schema->rank == 1 && column < schema->shape[0];
        double offset = is_stored ? weir_schema_offset(schema, column) : 0;
        for (int left = is_stored ? weir_column_inputs(schema, column) : 1; left > 0; left--)
            weir_onnx_put(onnx, &(float){(float)(standards->mean[input++] - offset)},
                          sizeof(float));
    }
    return means;
}

static bool is_clipped(const weir_standards *standards, int input) {
    return isfinite(standards->low[input]) && isfinite(standards->std[input]);
}

/* In standard deviations, with `none` for an input that has no bounds. */
static weir_onnx_value add_bounds(weir_onnx *onnx, weir_onnx_value name,
                                  const weir_standards *standards, const double *bounds,
                                  float none) {
    weir_onnx_tensor(onnx, name, WEIR_ONNX_FLOAT, (weir_onnx_shape){1, {standards->count}});
    for (int i = 0; i < standards->count; i++) {
        float bound = is_clipped(standards, i)
                          ? (float)((bounds[i] - standards->mean[i]) / standards->std[i])
                          : none;
        weir_onnx_put(onnx, &bound, sizeof bound);
    }
    return name;
}

/* WEIR_CLIP_ROOM has the formula. */
static weir_onnx_value clip(weir_onnx *onnx, const weir_standards *standards, const char *prefix,
                            weir_onnx_value x) {
    bool any = false;
    for (int i = 0; i < standards->count; i++) any |= is_clipped(standards, i);
    if (!any) return x;
    weir_onnx_value bound =
        weir_onnx_binary(onnx, "Max", x,
                         add_bounds(onnx, weir_onnx_named("%sinputs.low", prefix), standards,
                                    standards->low, -FLT_MAX));
    bound = weir_onnx_binary(onnx, "Min", bound,
                             add_bounds(onnx, weir_onnx_named("%sinputs.high", prefix), standards,
                                        standards->high, FLT_MAX));
    weir_onnx_value excess = weir_onnx_binary(onnx, "Sub", x, bound),
                    one = weir_onnx_float(onnx, 1);
    weir_onnx_value rate = weir_onnx_float(onnx, (float)(4 / WEIR_CLIP_ROOM)),
                    room = weir_onnx_float(onnx, WEIR_CLIP_ROOM);
    x = weir_onnx_binary(onnx, "Mul", weir_onnx_unary(onnx, "Abs", excess), rate);
    x = weir_onnx_unary(onnx, "Sqrt",
                        weir_onnx_unary(onnx, "Sqrt", weir_onnx_binary(onnx, "Add", x, one)));
    x = weir_onnx_binary(onnx, "Sub", room, weir_onnx_binary(onnx, "Div", room, x));
    x = weir_onnx_binary(onnx, "Mul", x, weir_onnx_unary(onnx, "Sign", excess));
    return weir_onnx_binary(onnx, "Add", bound, x);
}

/* A one-hot or derived input has a mean of 0, so it needs no way of its own. */
static weir_onnx_value standardise(weir_onnx *onnx, const weir_run *run, const char *prefix,
                                   weir_onnx_value x) {
    const weir_standards *standards = &run->scaling.inputs;
    x = weir_onnx_binary(onnx, "Sub", x, add_means(onnx, run, prefix));
    x = weir_onnx_binary(onnx, "Div", x,
                         weir_onnx_floats(onnx, weir_onnx_named("%sinputs.std", prefix),
                                          standards->std,
                                          (weir_onnx_shape){1, {standards->count}}));
    weir_onnx_value fill =
        weir_standards_fill_with_zeros(standards)
            ? weir_onnx_float(onnx, 0)
            : weir_onnx_floats(onnx, weir_onnx_named("%sinputs.fill", prefix), standards->fill,
                               (weir_onnx_shape){1, {standards->count}});
    weir_onnx_begin(onnx, "Where", weir_onnx_unary(onnx, "IsNaN", x));
    weir_onnx_and(onnx, fill);
    weir_onnx_and(onnx, x);
    return clip(onnx, standards, prefix, weir_onnx_end(onnx));
}

/* The padding's value as each of a list's inputs would be stored, or as all of another row's. */
static weir_onnx_value stored_padding(weir_onnx *onnx, const weir_run *run) {
    const weir_schema *schema = &run->schema;
    const float value = run->scaling.padding.value;
    if (schema->rank > 1 || !weir_model_standardises(schema))
        return weir_onnx_float(onnx, value * (float)schema->scale);
    const int count = run->scaling.inputs.count;
    float *values = calloc((size_t)count, sizeof *values);
    if (!values) weir_onnx_fail_memory(onnx);
    for (int i = 0; values && i < count; i++)
        values[i] = i < schema->shape[0] ? (float)(value - weir_schema_offset(schema, i)) : NAN;
    const weir_onnx_value list = weir_onnx_list(onnx, values, values ? count : 0);
    free(values);
    return list;
}

/* Opset 13 reduces no truth values. */
static weir_onnx_value in_all_channels(weir_onnx *onnx, const weir_run *run, weir_onnx_value is) {
    if (run->schema.rank == 1) return is;
    weir_onnx_begin(onnx, "ReduceMin", weir_onnx_cast(onnx, is, WEIR_ONNX_FLOAT));
    weir_onnx_set_ints(onnx, "axes", (int[]){weir_schema_is_measured(&run->schema) ? -2 : -1}, 1);
    is = weir_onnx_end(onnx);
    return weir_onnx_binary(onnx, "Greater", is, weir_onnx_float(onnx, 0));
}

weir_onnx_value weir_export_padded(weir_onnx *onnx, const weir_run *run, weir_onnx_value inputs) {
    const weir_onnx_value missing =
        in_all_channels(onnx, run, weir_onnx_unary(onnx, "IsNaN", inputs));
    if (isnan(run->scaling.padding.value)) return missing;
    const weir_onnx_value equal =
        weir_onnx_binary(onnx, "Equal", inputs, stored_padding(onnx, run));
    return weir_onnx_binary(onnx, "Or", missing, in_all_channels(onnx, run, equal));
}

weir_onnx_value weir_export_replace(weir_onnx *onnx, weir_onnx_value where, float by,
                                    weir_onnx_value x) {
    const weir_onnx_value constant = weir_onnx_float(onnx, by);
    weir_onnx_begin(onnx, "Where", where);
    weir_onnx_and(onnx, constant);
    weir_onnx_and(onnx, x);
    return weir_onnx_end(onnx);
}

weir_onnx_value weir_export_standardise(weir_onnx *onnx, const weir_run *run, const char *prefix,
                                        weir_onnx_value inputs) {
    const weir_padding *padding = &run->scaling.padding;
    const weir_onnx_value padded = padding->steps ? weir_export_padded(onnx, run, inputs) : inputs;
    if (run->scaling.inputs.count > 0) inputs = standardise(onnx, run, prefix, inputs);
    if (padding->steps) inputs = weir_export_replace(onnx, padded, padding->fed, inputs);
    if (weir_schema_is_measured(&run->schema))
        return apply_imaging(onnx, run, prefix, put_channels_first(onnx, inputs));
    if (run->schema.kind != WEIR_ROWS_SIGNAL) return inputs;
    weir_onnx_value axes = weir_onnx_named("%sinputs.axis", prefix);
    weir_onnx_tensor(onnx, axes, WEIR_ONNX_INT64, (weir_onnx_shape){1, {1}});
    weir_onnx_put(onnx, &(int64_t){1}, sizeof(int64_t));
    return apply_imaging(onnx, run, prefix, weir_onnx_binary(onnx, "Unsqueeze", inputs, axes));
}
