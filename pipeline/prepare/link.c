#include "pipeline/prepare/link.h"

#include <float.h>

weir_link_function weir_link_function_of(weir_loss loss) {
    return loss == WEIR_LOSS_POISSON                ? WEIR_LINK_LOG
           : loss == WEIR_LOSS_BINARY_CROSS_ENTROPY ? WEIR_LINK_LOGIT
                                                    : WEIR_LINK_IDENTITY;
}

void weir_link_layout(weir_link *link, weir_arena *arena) {
    link->shifts = weir_arena_take(arena, link->scaling->classes, sizeof(float));
    link->biases = weir_arena_take(arena, weir_link_choices(link), sizeof(float));
    link->floors = weir_arena_take(arena, link->scaling->targets.count, sizeof(float));
}

void weir_link_clear(weir_link *link) {
    for (int i = 0; i < link->scaling->classes; i++) link->shifts[i] = 0;
    for (int i = 0; i < weir_link_choices(link); i++) link->biases[i] = 0;
    for (int i = 0; i < link->scaling->targets.count; i++) link->floors[i] = -INFINITY;
}

void weir_link_set_floor(weir_link *link, int target) {
    link->floors[target] =
        weir_link_output(link, target * weir_quantiles_width(&link->quantiles), 0);
}

static bool any_is_not(const float *values, int count, float plain) {
    for (int i = 0; values && i < count; i++)
        if (values[i] != plain) return true;
    return false;
}

bool weir_link_has_shifts(const weir_link *link) {
    return any_is_not(link->shifts, link->scaling->classes, 0);
}

bool weir_link_has_floors(const weir_link *link) {
    return any_is_not(link->floors, link->scaling->targets.count, -INFINITY);
}

/* An output that is not finite stays so, since that is how divergence is found. */
static void finish_amounts(const weir_link *link, float *outputs) {
    const int width = weir_quantiles_width(&link->quantiles);
    for (int i = 0; i < weir_link_outputs(link); i++) {
        if (!isfinite(outputs[i])) continue;
        if (link->function == WEIR_LINK_LOG) outputs[i] = expf(outputs[i]);
        if (link->function == WEIR_LINK_LOGIT) outputs[i] = 1 / (1 + expf(-outputs[i]));
        outputs[i] = WEIR_MAX(outputs[i], link->floors[i / width]);
    }
}

void weir_link_apply(const weir_link *link, float *outputs, int64_t count) {
    weir_quantiles_uncross(&link->quantiles, outputs, count);
    if (link->function == WEIR_LINK_IDENTITY && !weir_link_has_shifts(link) &&
        !weir_link_has_floors(link))
        return;
    for (float *set = outputs; set < outputs + count; set += weir_link_outputs(link)) {
        for (int i = 0; i < link->scaling->classes; i++) set[i] += link->shifts[i];
        if (link->scaling->classes == 0) finish_amounts(link, set);
    }
}

/* Rounding would leave the floor a little to either side of 0. */
double weir_link_value(const weir_link *link, int index, float output) {
    const int target = index / weir_quantiles_width(&link->quantiles);
    const double value = weir_standards_undo(&link->scaling->targets, target, output);
    const float floor = link->floors[target];
    return isfinite(floor) && (output <= floor || value < 0) ? 0 : value;
}

float weir_link_output(const weir_link *link, int index, double value) {
    const weir_standards *targets = &link->scaling->targets;
    const int target = index / weir_quantiles_width(&link->quantiles);
    return (float)((value - targets->mean[target]) / targets->std[target]);
}

void weir_link_values(const weir_link *link, const float *outputs, double *values) {
    const int count = weir_link_outputs(link);
    const bool classifies = link->scaling->classes > 0;
    const double log_total = classifies ? weir_log_sum_exp(outputs, count, -1) : 0;
    for (int i = 0; i < count; i++)
        values[i] = classifies ? exp(outputs[i] - log_total) : weir_link_value(link, i, outputs[i]);
}

static float bias_of(const weir_link *link, int choice) {
    return link->biases ? link->biases[choice] : 0;
}

int weir_link_choose_class(const weir_link *link, const float *logits) {
    int chosen = 0;
    for (int i = 1; i < link->scaling->classes; i++)
        if (logits[i] + bias_of(link, i) > logits[chosen] + bias_of(link, chosen)) chosen = i;
    return chosen;
}

double weir_link_threshold(const weir_link *link, int choice) {
    const double of_other = weir_link_has_labels(link) ? 0 : bias_of(link, 1 - choice);
    return 1 / (1 + exp(bias_of(link, choice) - of_other));
}

int weir_largest_at(const float *values, int count) {
    int largest = 0;
    for (int i = 1; i < count; i++)
        if (values[i] > values[largest]) largest = i;
    return largest;
}

double weir_log_sum_exp(const float *values, int count, int except) {
    double largest = -INFINITY, sum = 0;
    for (int i = 0; i < count; i++)
        if (i != except && values[i] > largest) largest = values[i];
    for (int i = 0; i < count; i++)
        if (i != except) sum += exp(values[i] - largest);
    return largest + log(sum);
}

void weir_link_describe(const weir_link *link, json_t **json) {
    const int choices = weir_link_choices(link);
    if (any_is_not(link->biases, choices, 0))
        weir_json_put(json, "decision_biases", weir_floats_to_json(link->biases, choices));
    if (link->quantiles.count > 0)
        weir_json_put(json, "quantiles", weir_quantiles_to_json(&link->quantiles));
}

json_t *weir_link_to_json(const weir_link *link) {
    json_t *json = json_object(), *floored = json_array();
    weir_link_describe(link, &json);
    if (weir_link_has_shifts(link))
        weir_json_put(&json, "shifts", weir_floats_to_json(link->shifts, link->scaling->classes));
    for (int i = 0; i < link->scaling->targets.count; i++)
        weir_json_push(&floored, json_boolean(isfinite(link->floors[i])));
    weir_json_put(&json, "never_negative", floored);
    return json;
}

static void read_floats(const json_t *list, float *values, int count) {
    for (int i = 0; i < count; i++)
        values[i] =
            (float)fmax(-FLT_MAX, fmin(json_number_value(json_array_get(list, i)), FLT_MAX));
}

void weir_link_from_json(weir_link *link, const json_t *json) {
    weir_link_clear(link);
    read_floats(json_object_get(json, "shifts"), link->shifts, link->scaling->classes);
    read_floats(json_object_get(json, "decision_biases"), link->biases, weir_link_choices(link));
    for (int i = 0; i < link->scaling->targets.count; i++)
        if (json_is_true(json_array_get(json_object_get(json, "never_negative"), i)))
            weir_link_set_floor(link, i);
}
