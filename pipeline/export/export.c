#include "pipeline/export/export.h"

#include <stdlib.h>

#include "base/host.h"
#include "pipeline/export/forecast.h"
#include "pipeline/export/inputs.h"
#include "pipeline/graph/to_onnx.h"
#include "pipeline/run/stages.h"

json_t *weir_export_describe(const char *name, const char *type, const int *sizes, int rank) {
    json_t *shape = json_pack("[n]");
    for (int i = 0; i < rank; i++) weir_json_push(&shape, json_integer(sizes[i]));
    return json_pack("{ss ss so}", "name", name, "type", type, "shape", shape);
}

static const char *input_type(const weir_schema *schema) {
    return weir_export_takes_float64(schema) ? "float64" : "float32";
}

/* Adds the input that takes the categories, or the one that takes the other columns, if any. */
static void add_matrix(json_t **inputs, const weir_schema *schema, int steps, bool categories) {
    json_t *columns = json_array(), *more = categories ? json_object() : json_array();
    json_t *times = json_array();
    int count = 0;
    for (int i = 0; i < schema->shape[0]; i++) {
        const weir_column *column = &schema->features[i];
        if ((column->kind == WEIR_COLUMN_CATEGORY) != categories) continue;
        count++;
        weir_json_push(&columns, weir_json_text(column->name));
        if (categories) weir_json_put(&more, column->name, weir_column_sorted_names(column));
        if (column->kind == WEIR_COLUMN_DATE) weir_json_push(&more, weir_json_text(column->name));
        if (column->kind == WEIR_COLUMN_TIME) weir_json_push(&times, weir_json_text(column->name));
    }
    const int rank = steps > 0 ? 2 : 1, *sizes = (int[]){steps, count} + 2 - rank;
    json_t *input =
        categories ? weir_export_describe(WEIR_EXPORT_CATEGORIES, "str", sizes, rank)
                   : weir_export_describe(WEIR_EXPORT_NUMBERS, input_type(schema), sizes, rank);
    weir_json_put(&input, "columns", columns);
    weir_json_put(&input, categories ? "categories" : "dates", more);
    if (!times || json_array_size(times) > 0)
        weir_json_put(&input, "times", times);
    else
        json_decref(times);
    if (count > 0)
        weir_json_push(inputs, input);
    else
        json_decref(input);
}

void weir_export_describe_table(const weir_schema *schema, int steps, json_t **inputs) {
    add_matrix(inputs, schema, steps, false);
    add_matrix(inputs, schema, steps, true);
}

void weir_export_describe_images(const weir_schema *schema, int white, json_t **input) {
    json_t *fit = json_object_get(schema->reading, "fit"),
           *alpha = json_object_get(schema->reading, "alpha");
    if (white) weir_json_put(input, "white", json_integer(white));
    if (fit) weir_json_put(input, "fit", json_incref(fit));
    if (alpha) weir_json_put(input, "alpha", json_incref(alpha));
}

static json_t *describe_inputs(const weir_schema *schema, int white) {
    json_t *inputs = json_array();
    if (schema->features) {
        weir_export_describe_table(schema, 0, &inputs);
        return inputs;
    }
    json_t *input = weir_export_describe(weir_export_input_name(schema), input_type(schema),
                                         schema->shape, weir_export_rank(schema));
    weir_export_describe_images(schema, white, &input);
    weir_json_push(&inputs, input);
    return inputs;
}

json_t *weir_export_output_columns(const weir_schema *schema) {
    bool classifies = schema->task == WEIR_TASK_CLASSIFICATION;
    json_t *columns = classifies ? weir_column_sorted_names(schema->targets) : json_array();
    for (int i = 0; !classifies && i < schema->target_count; i++)
        weir_json_push(&columns, weir_json_text(schema->targets[i].name));
    return columns;
}

json_t *weir_export_output_names(const weir_run *run) {
    const weir_quantiles *quantiles = &run->link.quantiles;
    if (quantiles->count == 0) return weir_export_output_columns(&run->schema);
    json_t *names = json_array();
    for (int i = 0; i < run->model.outputs; i++)
        weir_json_push(&names,
                       json_sprintf("%s%s", run->schema.targets[i / quantiles->count].name,
                                    weir_quantiles_suffix(quantiles, i % quantiles->count).text));
    return names;
}

static weir_onnx_shape output_shape(const weir_run *run) {
    const weir_model *model = &run->model;
    if (weir_schema_has_masks(&run->schema))
        return (weir_onnx_shape){
            3, {run->schema.mask_height, run->schema.mask_width, weir_model_step_outputs(model)}};
    if (model->target_steps == 0) return (weir_onnx_shape){1, {model->outputs}};
    return (weir_onnx_shape){2, {model->target_steps, weir_model_step_outputs(model)}};
}

static json_t *describe_output(const weir_run *run) {
    const weir_schema *schema = &run->schema;
    const weir_onnx_shape shape = output_shape(run);
    json_t *output = weir_export_describe(weir_export_output_name(schema),
                                          weir_model_output_type(schema), shape.sizes, shape.rank);
    weir_json_put(&output, "columns", weir_export_output_names(run));
    weir_link_describe(&run->link, &output);
    return output;
}

json_t *weir_export_about(const weir_run *run, int white) {
    if (weir_run_forecasts(run)) return weir_export_forecast_about(run);
    json_t *about = json_pack("{ss si}", "model", run->model.text, "folds", weir_run_folds(run));
    weir_json_put(&about, "inputs", describe_inputs(&run->schema, white));
    weir_json_put(&about, "output", describe_output(run));
    return about;
}

#define MOST_FILE_BYTES INT32_MAX /* Protocol Buffers' own limit. */

static weir_onnx_type output_type(const weir_run *run) {
    return run->scaling.targets.float64 ? WEIR_ONNX_DOUBLE : WEIR_ONNX_FLOAT;
}

static weir_status read_weight(const void *file, const char *name, int64_t first, int count,
                               float *values, weir_error *err) {
    return weir_safetensors_read(file, name, first, count, values, err);
}

void weir_export_model(weir_onnx *onnx, const weir_run *run, const char *prefix,
                       const weir_onnx_value *inputs, weir_onnx_value *output) {
    weir_graph_to_onnx(&run->model.graph, onnx,
                       (weir_weight_reader){read_weight, &run->weights, prefix}, inputs, output);
}

/* (rows, steps, outputs), with NaN at padded steps; or (rows, height, width, classes). */
static weir_onnx_value by_steps(weir_onnx *onnx, const weir_run *run, weir_onnx_value inputs,
                                weir_onnx_value y) {
    const weir_onnx_shape shape = output_shape(run);
    const int64_t sizes[] = {0, shape.sizes[0], shape.sizes[1], shape.sizes[2]};
    y = weir_onnx_binary(onnx, "Reshape", y, weir_onnx_integers(onnx, sizes, 1 + shape.rank));
    if (run->scaling.padding.steps == 0) return y;
    weir_onnx_value padded = weir_export_padded(onnx, run, inputs);
    padded = weir_onnx_binary(onnx, "Reshape", padded,
                              weir_onnx_integers(onnx, (int64_t[]){0, -1, 1}, 3));
    /* A list's derived inputs follow its steps. */
    const weir_onnx_value start = weir_onnx_integer_list(onnx, 0),
                          end = weir_onnx_integer_list(onnx, sizes[1]),
                          axis = weir_onnx_integer_list(onnx, 1);
    weir_onnx_begin(onnx, "Slice", padded);
    weir_onnx_and(onnx, start);
    weir_onnx_and(onnx, end);
    weir_onnx_and(onnx, axis);
    return weir_export_replace(onnx, weir_onnx_end(onnx), NAN, y);
}

static weir_onnx_value reshaped(weir_onnx *onnx, weir_onnx_value x, const int64_t *sizes,
                                int rank) {
    return weir_onnx_binary(onnx, "Reshape", x, weir_onnx_integers(onnx, sizes, rank));
}

static weir_onnx_value average_members(weir_onnx *onnx, const weir_model *model,
                                       weir_onnx_value y) {
    y = reshaped(onnx, y, (int64_t[]){0, model->members, model->outputs}, 3);
    weir_onnx_begin(onnx, "ReduceMean", y);
    weir_onnx_set_ints(onnx, "axes", (int[]){1}, 1);
    weir_onnx_set_int(onnx, "keepdims", 0);
    return weir_onnx_end(onnx);
}

weir_onnx_value weir_export_sort_quantiles(weir_onnx *onnx, weir_onnx_value x, int axis,
                                           int count) {
    weir_onnx_value columns[WEIR_MOST_QUANTILES] = {0};
    for (int i = 0; i < count; i++) {
        columns[i] = weir_onnx_slice(onnx, x, axis, i, i + 1, 1);
        for (int j = i; j > 0; j--) {
            const weir_onnx_value lower = weir_onnx_binary(onnx, "Min", columns[j - 1], columns[j]);
            columns[j] = weir_onnx_binary(onnx, "Max", columns[j - 1], columns[j]);
            columns[j - 1] = lower;
        }
    }
    weir_onnx_begin(onnx, "Concat", columns[0]);
    for (int i = 1; i < count; i++) weir_onnx_and(onnx, columns[i]);
    weir_onnx_set_int(onnx, "axis", axis);
    return weir_onnx_end(onnx);
}

/* The targets lie along the last axis. */
static weir_onnx_value to_own_units(weir_onnx *onnx, const weir_run *run, const char *prefix,
                                    weir_onnx_value y) {
    const weir_standards *targets = &run->scaling.targets;
    y = weir_onnx_binary(onnx, "Mul", y,
                         weir_onnx_floats(onnx, weir_onnx_named("%stargets.std", prefix),
                                          targets->std, (weir_onnx_shape){1, {targets->count}}));
    if (targets->float64) y = weir_onnx_cast(onnx, y, WEIR_ONNX_DOUBLE);
    y = weir_onnx_binary(onnx, "Add", y,
                         weir_onnx_reals(onnx, weir_onnx_named("%stargets.mean", prefix),
                                         output_type(run), targets->mean, targets->count));
    if (!weir_link_has_floors(&run->link)) return y;
    double *floors = calloc((size_t)targets->count, sizeof *floors);
    if (!floors) weir_onnx_fail_memory(onnx);
    if (!floors) return y;
    for (int i = 0; i < targets->count; i++)
        floors[i] = isfinite(run->link.floors[i]) ? 0 : -INFINITY;
    const weir_onnx_value least = weir_onnx_reals(onnx, weir_onnx_named("%stargets.least", prefix),
                                                  output_type(run), floors, targets->count);
    free(floors);
    /* Unlike Max, this keeps a padded step's NaN in every runtime. */
    const weir_onnx_value is_below = weir_onnx_binary(onnx, "Less", y, least);
    weir_onnx_begin(onnx, "Where", is_below);
    weir_onnx_and(onnx, least);
    weir_onnx_and(onnx, y);
    return weir_onnx_end(onnx);
}

static weir_onnx_value to_quantiles(weir_onnx *onnx, const weir_run *run, const char *prefix,
                                    weir_onnx_value y) {
    static const int exchanged[] = {0, 2, 1};
    const int count = run->link.quantiles.count;
    y = reshaped(onnx, y, (int64_t[]){0, run->schema.target_count, count}, 3);
    y = weir_onnx_transpose(onnx, weir_export_sort_quantiles(onnx, y, 2, count), exchanged, 3);
    y = weir_onnx_transpose(onnx, to_own_units(onnx, run, prefix, y), exchanged, 3);
    return reshaped(onnx, y, (int64_t[]){0, run->model.outputs}, 2);
}

/* One fold's probabilities, or its targets in their own units, as pipeline/prepare/link.c makes
 * them. */
static weir_onnx_value add_fold(weir_onnx *onnx, const weir_run *run, const char *prefix,
                                weir_onnx_value inputs) {
    const weir_link *link = &run->link;
    weir_onnx_value x = weir_export_standardise(onnx, run, prefix, inputs), y = x;
    weir_export_model(onnx, run, prefix, &x, &y);
    if (run->model.members > 1) y = average_members(onnx, &run->model, y);
    if (run->model.target_steps > 0) y = by_steps(onnx, run, inputs, y);
    if (weir_link_has_shifts(link))
        y = weir_onnx_binary(onnx, "Add", y,
                             weir_onnx_list(onnx, link->shifts, run->scaling.classes));
    if (run->scaling.classes) return weir_onnx_unary(onnx, "Softmax", y);
    if (weir_link_has_labels(link)) return weir_onnx_unary(onnx, "Sigmoid", y);
    if (link->function == WEIR_LINK_LOG) y = weir_onnx_unary(onnx, "Exp", y);
    return (link->quantiles.count > 0 ? to_quantiles : to_own_units)(onnx, run, prefix, y);
}

static weir_onnx_value add_folds(weir_onnx *onnx, const weir_run *run, weir_onnx_value inputs) {
    weir_onnx_value sum = add_fold(onnx, run, "fold-0/", inputs);
    bool float64 = run->scaling.targets.float64;
    int folds = 1;
    for (run = run->next; run; run = run->next, folds++)
        sum = weir_onnx_binary(
            onnx, "Add", sum, add_fold(onnx, run, weir_onnx_named("fold-%d/", folds).name, inputs));
    return weir_onnx_binary(onnx, "Div", sum,
                            float64 ? weir_onnx_double(onnx, folds)
                                    : weir_onnx_float(onnx, (float)folds));
}

/* Its features, laid out as a graph takes its input. */
static weir_onnx_value add_backbone(weir_onnx *onnx, const weir_run *backbone, weir_onnx_value x) {
    const weir_graph *graph = &backbone->model.graph;
    const weir_shape shape = graph->tensors[graph->outputs->tensor].shape;
    int64_t sizes[1 + WEIR_MOST_RANK] = {0};
    for (int i = 0; i < shape.rank; i++) sizes[1 + i] = shape.sizes[i];
    weir_export_model(onnx, backbone, "", &x, &x);
    x = reshaped(onnx, x, sizes, 1 + shape.rank);
    return shape.rank == 3 ? weir_onnx_transpose(onnx, x, (int[]){0, 3, 1, 2}, 4) : x;
}

static void add_predictions(weir_onnx *onnx, const weir_run *run) {
    weir_onnx_value y = weir_export_inputs(onnx, run);
    weir_stages stages;
    weir_error unused;
    if (weir_stages_open(&stages, run, &unused) != WEIR_OK)
        weir_onnx_fail_memory(onnx);
    else if (stages.backbone)
        y = add_folds(onnx, stages.heads, add_backbone(onnx, stages.backbone, y));
    else
        y = run->next ? add_folds(onnx, run, y) : add_fold(onnx, run, "", y);
    weir_stages_close(&stages);
    weir_onnx_value output = weir_onnx_output(onnx, weir_export_output_name(&run->schema),
                                              output_type(run), output_shape(run));
    weir_onnx_begin(onnx, "Identity", y);
    weir_onnx_end_as(onnx, output);
}

static weir_status add_graph(weir_onnx *onnx, const weir_run *run) {
    weir_onnx_name_graph(onnx, "weir");
    (weir_run_forecasts(run) ? weir_export_forecast : add_predictions)(onnx, run);
    return weir_onnx_close(onnx);
}

static weir_status check_size(const weir_run *run, const weir_onnx *graph, const char *release,
                              const char *about, weir_error *err) {
    weir_onnx file = {.err = err};
    weir_onnx_start(&file, graph, release, about);
    WEIR_TRY(weir_onnx_close(&file));
    if (file.total_bytes <= MOST_FILE_BYTES) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "the model takes %s, and an ONNX file holds 2 GiB; %s",
                     weir_size_text(file.total_bytes).text,
                     run->next ? "export the folds one by one, from best/fold-0 on"
                               : "train a smaller one, or take its " WEIR_MODEL_FILE);
}

static weir_status write_file(weir_onnx *file, const weir_run *run, const char *release,
                              const char *about) {
    weir_onnx measured = {.err = file->err};
    WEIR_TRY(add_graph(&measured, run));
    WEIR_TRY(check_size(run, &measured, release, about, file->err));
    weir_onnx_start(file, &measured, release, about);
    return add_graph(file, run);
}

weir_status weir_pipeline_export(const weir_run *run, const char *release, const json_t *about,
                                 FILE *stream, const weir_context *context, int64_t *size_bytes,
                                 weir_error *err) {
    char *text = weir_json_dump(about, 0);
    if (!text) return weir_fail_memory(err);
    weir_onnx file = {stream, context, err, .reported_seconds = weir_host_seconds()};
    weir_status status = write_file(&file, run, release, text);
    free(text);
    *size_bytes = file.done_bytes;
    return status;
}
