#include "pipeline/export/about.h"

#include "pipeline/export/inputs.h"

/* The shape's null is the rows. */
static json_t *describe(const char *name, const char *type, const int *sizes, int rank) {
    json_t *shape = json_pack("[n]");
    for (int i = 0; i < rank; i++) weir_json_push(&shape, json_integer(sizes[i]));
    return json_pack("{ss ss so}", "name", name, "type", type, "shape", shape);
}

static const char *input_type(const weir_schema *schema) {
    return weir_export_takes_float64(schema) ? "float64" : "float32";
}

/* Adds the input that takes the categories, or the one that takes the other columns, if any. */
static void add_matrix(json_t **inputs, const weir_schema *schema, bool categories) {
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
    json_t *input = categories ? describe(WEIR_EXPORT_CATEGORIES, "str", &count, 1)
                               : describe(WEIR_EXPORT_NUMBERS, input_type(schema), &count, 1);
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

static json_t *describe_inputs(const weir_schema *schema, int white) {
    json_t *inputs = json_array();
    if (schema->features) {
        add_matrix(&inputs, schema, false);
        add_matrix(&inputs, schema, true);
        return inputs;
    }
    json_t *input = describe(weir_export_input_name(schema), input_type(schema), schema->shape,
                             weir_export_rank(schema));
    json_t *fit = json_object_get(schema->reading, "fit"),
           *alpha = json_object_get(schema->reading, "alpha");
    if (white) weir_json_put(&input, "white", json_integer(white));
    if (fit) weir_json_put(&input, "fit", json_incref(fit));
    if (alpha) weir_json_put(&input, "alpha", json_incref(alpha));
    weir_json_push(&inputs, input);
    return inputs;
}

static json_t *describe_output(const weir_run *run) {
    const weir_schema *schema = &run->schema;
    json_t *output = describe(weir_export_output_name(schema), weir_model_output_type(schema),
                              &run->model.outputs, 1);
    bool classifies = schema->task == WEIR_TASK_CLASSIFICATION;
    json_t *columns = classifies ? weir_column_sorted_names(schema->targets) : json_array();
    for (int i = 0; !classifies && i < schema->target_count; i++)
        weir_json_push(&columns, weir_json_text(schema->targets[i].name));
    weir_json_put(&output, "columns", columns);
    return output;
}

json_t *weir_export_about(const weir_run *run, int white) {
    json_t *about = json_pack("{ss si}", "model", run->model.text, "folds", weir_run_folds(run));
    weir_json_put(&about, "inputs", describe_inputs(&run->schema, white));
    weir_json_put(&about, "output", describe_output(run));
    return about;
}
