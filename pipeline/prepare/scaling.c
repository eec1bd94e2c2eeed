#include "pipeline/prepare/scaling.h"

#include <string.h>

#include "base/context.h"
#include "base/wide.h"

static void lay_out_standards(weir_standards *standards, int count, weir_arena *arena) {
    standards->count = count;
    standards->mean = weir_arena_take(arena, count, sizeof(double));
    standards->low = weir_arena_take(arena, count, sizeof(double));
    standards->high = weir_arena_take(arena, count, sizeof(double));
    standards->std = weir_arena_take(arena, count, sizeof(float));
    standards->fill = weir_arena_take(arena, count, sizeof(float));
}

int weir_scaled_inputs(const weir_schema *schema) {
    if (!weir_model_standardises(schema)) return 0;
    return (int)(weir_model_inputs(schema) / weir_model_steps(schema));
}

void weir_scaling_layout(weir_scaling *scaling, const weir_schema *schema, weir_arena *arena) {
    bool classifies = schema->task == WEIR_TASK_CLASSIFICATION;
    lay_out_standards(&scaling->inputs, weir_scaled_inputs(schema), arena);
    lay_out_standards(&scaling->targets, classifies ? 0 : schema->target_count, arena);
    scaling->targets.float64 = weir_model_predicts_float64(schema);
    scaling->baseline = weir_arena_take(arena, scaling->targets.count, sizeof(float));
    scaling->classes = classifies ? weir_model_outputs(schema) : 0;
    scaling->class_rows = weir_arena_take(arena, scaling->classes, sizeof *scaling->class_rows);
    scaling->class_totals = weir_arena_take(arena, scaling->classes, sizeof(double));
}

void weir_scaling_settle_targets(weir_scaling *scaling, weir_target_scaling how,
                                 const weir_standards *earlier) {
    weir_standards *targets = &scaling->targets;
    for (int i = 0; i < targets->count; i++) {
        double mean = targets->mean[i];
        if (how != WEIR_TARGETS_STANDARDISED) targets->mean[i] = 0;
        if (how == WEIR_TARGETS_UNSCALED) targets->std[i] = 1;
        /* The head starts at the mean, and this keeps its bias small. */
        if (how == WEIR_TARGETS_DIVIDED)
            targets->std[i] = (float)fmax(targets->std[i], fabs(mean) / 64);
        if (earlier && how != WEIR_TARGETS_UNSCALED &&
            (how == WEIR_TARGETS_STANDARDISED || earlier->mean[i] == 0)) {
            targets->mean[i] = earlier->mean[i];
            targets->std[i] = earlier->std[i];
        }
        scaling->baseline[i] = (float)((mean - targets->mean[i]) / targets->std[i]);
    }
}

void weir_standards_inherit(weir_standards *standards, const weir_standards *earlier, bool widens) {
    if (!earlier || earlier->count != standards->count) return; /* A signal of other channels. */
    for (int i = 0; i < standards->count; i++) {
        if (isinf(earlier->std[i])) continue;
        standards->fill[i] = earlier->fill[i];
        /* Format 1 has no bounds. */
        double low = isinf(earlier->low[i]) ? earlier->mean[i] : earlier->low[i];
        double high = isinf(earlier->high[i]) ? earlier->mean[i] : earlier->high[i];
        bool joins = widens && isfinite(standards->std[i]);
        standards->low[i] = joins ? fmin(standards->low[i], low) : earlier->low[i];
        standards->high[i] = joins ? fmax(standards->high[i], high) : earlier->high[i];
        standards->mean[i] = earlier->mean[i];
        standards->std[i] = earlier->std[i];
    }
}

void weir_standards_share(weir_standards *standards, int count) {
    for (int i = 1; i < count; i++) {
        standards->mean[i] = standards->mean[0];
        standards->std[i] = standards->std[0];
        standards->fill[i] = standards->fill[0];
        standards->low[i] = standards->low[0];
        standards->high[i] = standards->high[0];
    }
}

void weir_standards_unscale(weir_standards *standards, const uint8_t *kinds, const double *offsets,
                            int kind_count) {
    for (int i = 0; kind_count > 0 && i < standards->count; i++) {
        const int kind = kinds[kind_count > 1 ? i : 0];
        if (kind == WEIR_INPUT_STANDARDISED) continue;
        const double offset = offsets[kind_count > 1 ? i : 0];
        /* One that was inherited has its fill already, and the offset as its mean. */
        const float mean = standards->fill[i] + (float)(standards->mean[i] - offset);
        standards->fill[i] = kind == WEIR_INPUT_CODE        ? 0
                             : kind == WEIR_INPUT_WITH_GAPS ? NAN
                                                            : mean;
        standards->mean[i] = offset;
        standards->std[i] = 1;
        standards->low[i] = -INFINITY;
        standards->high[i] = INFINITY;
    }
}

bool weir_standards_fill_with_zeros(const weir_standards *standards) {
    for (int i = 0; i < standards->count; i++)
        if (standards->fill[i] != 0) return false;
    return true;
}

json_t *weir_floats_to_json(const float *values, int count) {
    json_t *json = json_array();
    for (int i = 0; i < count; i++) weir_json_push(&json, weir_json_number(values[i]));
    return json;
}

json_t *weir_doubles_to_json(const double *values, int count) {
    json_t *json = json_array();
    for (int i = 0; i < count; i++) weir_json_push(&json, weir_json_number(values[i]));
    return json;
}

json_t *weir_standards_to_json(const weir_standards *standards) {
    json_t *json =
        json_pack("{so so so so}", "mean", weir_doubles_to_json(standards->mean, standards->count),
                  "std", weir_floats_to_json(standards->std, standards->count), "low",
                  weir_doubles_to_json(standards->low, standards->count), "high",
                  weir_doubles_to_json(standards->high, standards->count));
    if (!weir_standards_fill_with_zeros(standards))
        weir_json_put(&json, "fill", weir_floats_to_json(standards->fill, standards->count));
    return json;
}

json_t *weir_padding_to_json(const weir_padding *padding) {
    if (padding->steps == 0) return json_null();
    return json_pack("{so so}", "value", weir_json_number(padding->value), "fed",
                     weir_json_number(padding->fed));
}

json_t *weir_scaling_to_json(const weir_scaling *scaling) {
    json_t *class_rows = json_array();
    bool is_weighted = false;
    for (int i = 0; i < scaling->classes; i++) {
        weir_json_push(&class_rows, json_integer(scaling->class_rows[i]));
        is_weighted |= scaling->class_totals[i] != (double)scaling->class_rows[i];
    }
    json_t *json = json_pack("{so so so so}", "inputs", weir_standards_to_json(&scaling->inputs),
                             "targets", weir_standards_to_json(&scaling->targets), "baseline",
                             weir_floats_to_json(scaling->baseline, scaling->targets.count),
                             "class_rows", class_rows);
    if (is_weighted)
        weir_json_put(&json, "class_totals",
                      weir_doubles_to_json(scaling->class_totals, scaling->classes));
    if (scaling->padding.steps > 0)
        weir_json_put(&json, "padding", weir_padding_to_json(&scaling->padding));
    return json;
}

static double number_in(const json_t *json, const char *key, int index, double otherwise) {
    const json_t *value = json_array_get(json_object_get(json, key), (size_t)index);
    return json_is_number(value) ? json_number_value(value) : otherwise;
}

static bool standards_from_json(weir_standards *standards, const json_t *json) {
    for (int i = 0; i < standards->count; i++) {
        standards->mean[i] = number_in(json, "mean", i, 0);
        standards->std[i] = (float)number_in(json, "std", i, INFINITY);
        standards->fill[i] =
            (float)number_in(json, "fill", i, json_object_get(json, "fill") ? NAN : 0);
        standards->low[i] = number_in(json, "low", i, -INFINITY);
        standards->high[i] = number_in(json, "high", i, INFINITY);
    }
    return json_array_size(json_object_get(json, "mean")) == (size_t)standards->count &&
           json_array_size(json_object_get(json, "std")) == (size_t)standards->count;
}

bool weir_scaling_from_json(weir_scaling *scaling, const weir_schema *schema, const json_t *json) {
    const json_t *padding = json_object_get(json, "padding");
    const int steps = weir_schema_steps(schema);
    if (padding && steps == 0) return false;
    if (padding)
        scaling->padding = (weir_padding){steps, weir_schema_row_values(schema) / steps,
                                          (float)weir_json_number_at(padding, "value"),
                                          (float)weir_json_number_at(padding, "fed")};
    const json_t *class_rows = json_object_get(json, "class_rows");
    for (int i = 0; i < scaling->classes; i++) {
        scaling->class_rows[i] = json_integer_value(json_array_get(class_rows, i));
        scaling->class_totals[i] =
            number_in(json, "class_totals", i, (double)scaling->class_rows[i]);
    }
    for (int i = 0; i < scaling->targets.count; i++)
        scaling->baseline[i] = (float)number_in(json, "baseline", i, 0);
    return json_array_size(class_rows) == (size_t)scaling->classes &&
           standards_from_json(&scaling->inputs, json_object_get(json, "inputs")) &&
           standards_from_json(&scaling->targets, json_object_get(json, "targets"));
}

/* True if any value lies beyond its bounds. That is rare, so the clip is left to a loop of its own.
 */
WEIR_WIDE static bool standardise(const weir_standards *standards, const weir_segment *segment,
                                  const float *x, float *restrict inputs) {
    const double *mean = standards->mean + segment->input, *low = standards->low + segment->input,
                 *high = standards->high + segment->input;
    const float *std = standards->std + segment->input, *fill = standards->fill + segment->input;
    double offset = segment->offset;
    int beyond = 0;
    for (int i = 0, count = segment->inputs; i < count; i++) {
        double value = x[i] + offset;
        float input = (float)(value - mean[i]) / std[i];
        float otherwise = fill[i]; /* Read in any case, so that the loop vectorises. */
        inputs[i] = input == input ? input : otherwise;
        beyond |= (value < low[i]) | (value > high[i]);
    }
    return beyond;
}

float weir_standards_apply(const weir_standards *standards, int at, double value) {
    const double std = standards->std[at];
    const double bound = WEIR_MIN(WEIR_MAX(value, standards->low[at]), standards->high[at]);
    if (bound == value || isinf(std))
        return (float)(value - standards->mean[at]) / standards->std[at];
    double excess =
        WEIR_CLIP_ROOM * (1 - 1 / sqrt(sqrt(1 + 4 / WEIR_CLIP_ROOM * fabs(value - bound) / std)));
    return (float)((bound - standards->mean[at]) / std + copysign(excess, value - bound));
}

static void clip(const weir_standards *standards, const weir_segment *segment, const float *x,
                 float *inputs) {
    for (int i = 0, at = segment->input; i < segment->inputs; i++, at++)
        if (!isnan(x[i]) && !isinf(standards->std[at]))
            inputs[i] = weir_standards_apply(standards, at, x[i] + segment->offset);
}

static void prepare_segment(const weir_standards *standards, const weir_segment *segment,
                            const float *x, float *inputs) {
    const float *from = x + segment->source;
    float *to = inputs + segment->input;
    if (!segment->input_of_code) {
        if (standardise(standards, segment, from, to)) clip(standards, segment, from, to);
        return;
    }
    memset(to, 0, (size_t)segment->inputs * sizeof *to);
    int hot = weir_binding_look_up(segment->input_of_code, segment->codes, *from);
    if (segment->is_coded)
        *to = (float)hot;
    else if (hot >= 0)
        inputs[hot] = 1 / standards->std[hot];
}

WEIR_WIDE static void multiply(const float *x, float scale, int count, float *restrict inputs) {
    for (int i = 0; i < count; i++) inputs[i] = x[i] * scale;
}

static void derive(const weir_standards *standards, const weir_derived_source *from, float value,
                   float *inputs) {
    weir_derive(from->derived, value + from->offset, inputs + from->input);
    for (int at = from->input; at < from->input + from->inputs; at++)
        inputs[at] /= standards->std[at];
}

static void scale_inputs(const weir_standards *standards, const weir_binding *binding,
                         const float *x, float *inputs) {
    if (standards->count == 0) {
        multiply(x, binding->scale, binding->inputs, inputs);
        return;
    }
    for (size_t step = 0; step < (size_t)binding->steps; step++)
        for (int i = 0; i < binding->segment_count; i++)
            prepare_segment(standards, &binding->segments[i], x + step * binding->step_values,
                            inputs + step * binding->step_values);
    for (int i = 0; i < binding->derived_count; i++)
        derive(standards, &binding->derived[i], x[binding->derived[i].source], inputs);
    for (const weir_masked_source *from = binding->masked;
         from && from < binding->masked + binding->masked_count; from++) {
        if (!weir_is_sentinel(&from->sentinels, from->offset, x[from->source])) continue;
        inputs[from->input] = standards->fill[from->input];
        if (from->derived >= 0) derive(standards, &binding->derived[from->derived], NAN, inputs);
    }
}

void weir_prepare_inputs(const weir_scaling *scaling, const weir_binding *binding, const float *x,
                         float *inputs) {
    const weir_padding *padding = &scaling->padding;
    scale_inputs(&scaling->inputs, binding, x, inputs);
    for (int step = 0; step < padding->steps; step++, inputs += padding->channels)
        if (weir_binding_is_padded(binding, padding, x, step))
            for (int i = 0; i < padding->channels; i++) inputs[i] = padding->fed;
}

static void copy_segment(const weir_segment *segment, const float *x, float *inputs) {
    const float *from = x + segment->source;
    float *to = inputs + segment->input;
    if (!segment->input_of_code) {
        for (int i = 0; i < segment->inputs; i++) to[i] = (float)(from[i] + segment->offset);
        return;
    }
    for (int i = 0; i < segment->inputs; i++) to[i] = isnan(*from) ? NAN : 0;
    int hot = weir_binding_look_up(segment->input_of_code, segment->codes, *from);
    if (hot >= 0) inputs[hot] = 1;
}

void weir_copy_inputs(const weir_binding *binding, const float *x, float *inputs) {
    for (size_t step = 0; step < (size_t)binding->steps; step++)
        for (int i = 0; i < binding->segment_count; i++)
            copy_segment(&binding->segments[i], x + step * binding->step_values,
                         inputs + step * binding->step_values);
    for (const weir_masked_source *from = binding->masked;
         from && from < binding->masked + binding->masked_count; from++)
        if (weir_is_sentinel(&from->sentinels, from->offset, x[from->source]))
            inputs[from->input] = NAN;
}

static void prepare_set(const weir_scaling *scaling, const weir_binding *binding, const float *y,
                        bool to_learn, float *targets) {
    if (binding->class_of_code) {
        int class = weir_binding_look_up(binding->class_of_code, binding->class_codes, y[0]);
        targets[0] = class >= 0 ? (float)class : NAN;
        return;
    }
    const weir_standards *standards = &scaling->targets;
    for (int i = 0; i < binding->targets; i++) {
        double value = weir_binding_target(binding, y, i);
        if (isinf(value)) value = NAN;
        if (to_learn && !isnan(value))
            value = WEIR_MIN(WEIR_MAX(value, standards->low[i]), standards->high[i]);
        targets[i] = (float)(value - standards->mean[i]) / standards->std[i];
    }
}

void weir_prepare_targets(const weir_scaling *scaling, const weir_binding *binding, const float *x,
                          const float *y, bool to_learn, float *targets) {
    const int count = binding->targets;
    for (int step = 0; step < binding->target_sets; step++, y += count, targets += count) {
        prepare_set(scaling, binding, y, to_learn, targets);
        if (weir_targets_are_padded(scaling, binding, x, step))
            for (int i = 0; i < count; i++) targets[i] = NAN;
    }
}

enum { MOST_NAMED = 5 };

void weir_far_cells_layout(weir_far_cells *far, const weir_scaling *scaling, weir_arena *arena) {
    far->inputs = scaling->inputs.count;
    far->of_input = weir_arena_take(arena, far->inputs, sizeof *far->of_input);
}

void weir_far_cells_clear(weir_far_cells *far) {
    far->total = 0;
    for (int i = 0; i < far->inputs; i++) far->of_input[i] = 0;
}

/* A value just beyond its bounds does not count, since the clip barely changes it. */
static bool is_far(const weir_standards *inputs, int input, double value) {
    double beyond = WEIR_MAX(inputs->low[input] - value, value - inputs->high[input]);
    return beyond > 0 &&
           (isinf(inputs->std[input]) || beyond > WEIR_CLIP_ROOM * inputs->std[input]);
}

void weir_far_cells_add(weir_far_cells *far, const weir_scaling *scaling,
                        const weir_binding *binding, const float *x) {
    const float *row = x;
    for (int step = 0; far->inputs > 0 && step < binding->steps; step++, x += binding->step_values)
        for (int i = 0; i < binding->segment_count; i++) {
            const weir_segment *segment = &binding->segments[i];
            for (int j = 0; !segment->input_of_code && j < segment->inputs; j++) {
                if (!is_far(&scaling->inputs, segment->input + j,
                            x[segment->source + j] + segment->offset) ||
                    weir_value_is_padded(binding, &scaling->padding, row, step, segment->input + j))
                    continue;
                far->of_input[segment->input + j]++;
                far->total++;
            }
        }
}

void weir_far_cells_tell(const weir_far_cells *far, const weir_scaling *scaling,
                         const weir_schema *schema, const char *source,
                         const weir_context *context) {
    if (far->total == 0) return;
    char list[MOST_NAMED * 160 + 32] = "";
    bool is_signal = schema->kind == WEIR_ROWS_SIGNAL;
    int length = 0, named = 0;
    for (int column = 0, input = 0; column < schema->shape[is_signal] && named <= MOST_NAMED;
         input += weir_column_inputs(schema, column++)) {
        if (weir_column_inputs(schema, column) != 1 || far->of_input[input] == 0) continue;
        char *end = list + length, name[72];
        if (schema->features)
            snprintf(name, sizeof name, "'%.*s'",
                     (int)weir_utf8_prefix(schema->features[column].name,
                                           strnlen(schema->features[column].name, 64)),
                     schema->features[column].name);
        else
            snprintf(name, sizeof name, "%s %d", is_signal ? "channel" : "column", column);
        if (named++ == MOST_NAMED)
            snprintf(end, sizeof list - length, ", and more");
        else
            length += snprintf(end, sizeof list - length, "%s%lld in %s%s", length ? ", " : "",
                               (long long)far->of_input[input], name,
                               isinf(scaling->inputs.std[input])
                                   ? " (ignored, as it never varied in training)"
                                   : "");
    }
    weir_notice(context,
                "%lld cell%s of %s %s far outside the training rows' range, and %s clipped: %s",
                (long long)far->total, weir_plural(far->total), source,
                far->total == 1 ? "lies" : "lie", far->total == 1 ? "is" : "are", list);
}
