#include "pipeline/fit/positive.h"

#include <string.h>
#include <strings.h>

static bool has_two_classes(const weir_schema *schema) {
    return schema->task == WEIR_TASK_CLASSIFICATION && weir_model_outputs(schema) == 2;
}

static weir_status list_both(const weir_schema *schema, weir_positive both[2], weir_error *err) {
    int codes[2];
    WEIR_TRY(weir_column_sorted_codes(&schema->targets[0], codes, err));
    for (int place = 0; place < 2; place++)
        both[place] = (weir_positive){schema->targets[0].categories.names[codes[place]], place};
    return WEIR_OK;
}

static bool value_of(const char *label, double *value) {
    *value = strcasecmp(label, "true") == 0;
    return *value == 1 || strcasecmp(label, "false") == 0 || weir_number_parse(label, value);
}

/* Programs write the same label as 1, 1.0, true or True. */
static bool is_alike(const char *name, const char *given) {
    double a = 0, b = 0;
    return strcmp(name, given) == 0 || (value_of(name, &a) && value_of(given, &b) && a == b);
}

weir_status weir_positive_named(weir_positive *positive, const weir_schema *schema,
                                const char *given, weir_error *err) {
    *positive = (weir_positive){0};
    if (!has_two_classes(schema) && !given) return WEIR_OK;
    if (!has_two_classes(schema))
        return weir_fail(err, WEIR_ERR_USAGE, "--positive is for two classes, and %s; leave it out",
                         schema->task == WEIR_TASK_CLASSIFICATION
                             ? "of more, F1 is the mean over all"
                             : "this dataset has numeric targets");
    weir_positive both[2];
    WEIR_TRY(list_both(schema, both, err));
    bool last = !given || (strcmp(both[0].name, given) != 0 && is_alike(both[1].name, given));
    *positive = both[last];
    if (last || is_alike(both[0].name, given)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE, "--positive takes the class '%s' or '%s', not '%s'",
                     both[0].name, both[1].name, given);
}

weir_status weir_positive_choose(weir_positive *positive, const weir_data *data, const char *given,
                                 weir_error *err) {
    if (given || data->format == 1 || !has_two_classes(data->schema))
        return weir_positive_named(positive, data->schema, given, err);
    weir_positive both[2];
    WEIR_TRY(list_both(data->schema, both, err));
    *positive = both[data->class_rows[1] <= data->class_rows[0]];
    return WEIR_OK;
}

void weir_positive_describe(weir_positive positive, json_t **json) {
    if (positive.name) weir_json_put(json, "positive", weir_json_text(positive.name));
}
