#include "pipeline/predict/columns.h"

#include <stdlib.h>

#include "pipeline/score/scores.h"

weir_status weir_columns_init(weir_columns *columns, const weir_schema *schema, bool probabilities,
                              weir_error *err) {
    *columns = (weir_columns){schema, .float64 = weir_model_predicts_float64(schema)};
    if (schema->task != WEIR_TASK_CLASSIFICATION) return WEIR_OK;
    columns->probabilities = probabilities;
    columns->sorted_classes = calloc((size_t)weir_model_outputs(schema), sizeof(int));
    columns->logits = calloc((size_t)weir_model_outputs(schema), sizeof(float));
    if (!columns->sorted_classes || !columns->logits) return weir_fail_memory(err);
    return weir_column_sorted_codes(&schema->targets[0], columns->sorted_classes, err);
}

void weir_columns_free(weir_columns *columns) {
    free(columns->sorted_classes);
    free(columns->logits);
}

static const char *class_name(const weir_columns *columns, int place) {
    return columns->schema->targets[0].categories.names[columns->sorted_classes[place]];
}

static weir_status put_joined(weir_csv *csv, const char *first, const char *second,
                              weir_error *err) {
    char *text = NULL;
    if (asprintf(&text, "%s_%s", first, second) < 0) return weir_fail_memory(err);
    weir_csv_text(csv, text);
    free(text);
    return WEIR_OK;
}

weir_status weir_columns_put_heading(const weir_columns *columns, const char *name, weir_csv *csv,
                                     weir_error *err) {
    const weir_schema *schema = columns->schema;
    if (schema->target_count == 1) weir_csv_text(csv, name);
    for (int i = 0; schema->target_count > 1 && i < schema->target_count; i++)
        WEIR_TRY(put_joined(csv, name, schema->targets[i].name, err));
    for (int i = 0; columns->probabilities && i < weir_model_outputs(schema); i++)
        WEIR_TRY(put_joined(csv, "probability", class_name(columns, i), err));
    return WEIR_OK;
}

void weir_columns_put_target(const weir_columns *columns, double value, weir_csv *csv) {
    if (columns->sorted_classes)
        weir_csv_text(csv, class_name(columns, (int)value));
    else if (columns->float64)
        weir_csv_text(csv, weir_double_text(value).text);
    else
        weir_csv_float(csv, (float)value);
}

void weir_columns_put_row(const weir_columns *columns, const float *outputs,
                          const weir_standards *targets, weir_csv *csv) {
    int count = weir_model_outputs(columns->schema);
    if (!columns->sorted_classes) {
        for (int i = 0; i < count; i++)
            weir_columns_put_target(
                columns, targets ? weir_standards_undo(targets, i, outputs[i]) : outputs[i], csv);
        return;
    }
    weir_csv_text(csv, class_name(columns, weir_largest_at(outputs, count)));
    if (!columns->probabilities) return;
    double log_total = weir_log_sum_exp(outputs, count, -1);
    for (int i = 0; i < count; i++) weir_csv_float(csv, (float)exp(outputs[i] - log_total));
}

void weir_columns_put_values(const weir_columns *columns, const double *values, weir_csv *csv) {
    int count = weir_model_outputs(columns->schema);
    if (!columns->sorted_classes) {
        for (int i = 0; i < count; i++) weir_columns_put_target(columns, values[i], csv);
        return;
    }
    for (int i = 0; i < count; i++) columns->logits[i] = (float)values[i];
    weir_columns_put_row(columns, columns->logits, NULL, csv);
}
