#include "pipeline/feed/scaling.h"

#include <float.h>
#include <string.h>

#include "base/wide.h"

static void lay_out_standards(weir_standards *standards, int count, weir_arena *arena) {
    standards->count = count;
    standards->mean = weir_arena_take(arena, count, sizeof(double));
    standards->std = weir_arena_take(arena, count, sizeof(float));
}

void weir_scaling_layout(weir_scaling *scaling, const weir_schema *schema, weir_arena *arena) {
    bool classifies = schema->task == WEIR_TASK_CLASSIFICATION;
    int inputs = weir_model_standardises(schema) ? (int)weir_model_inputs(schema) : 0;
    lay_out_standards(&scaling->inputs, inputs, arena);
    lay_out_standards(&scaling->targets, classifies ? 0 : schema->target_count, arena);
    scaling->targets.float64 = weir_model_predicts_float64(schema);
    scaling->baseline = weir_arena_take(arena, scaling->targets.count, sizeof(float));
    scaling->classes = classifies ? weir_model_outputs(schema) : 0;
    scaling->class_rows = weir_arena_take(arena, scaling->classes, sizeof *scaling->class_rows);
}

void weir_standards_fit(weir_standards *standards, int index, const weir_moments *moments,
                        double offset) {
    bool seen = moments->count > 0;
    float std = (float)sqrt(weir_moments_variance(moments));
    standards->mean[index] = seen ? (float)weir_moments_mean(moments) + offset : 0;
    standards->std[index] = !seen ? INFINITY : std < FLT_MIN ? 1 : std;
}

void weir_scaling_settle_targets(weir_scaling *scaling, weir_target_scaling how,
                                 const weir_standards *earlier) {
    weir_standards *targets = &scaling->targets;
    for (int i = 0; i < targets->count; i++) {
        double mean = targets->mean[i];
        if (how != WEIR_TARGETS_STANDARDISED) {
            targets->mean[i] = 0;
            targets->std[i] = how == WEIR_TARGETS_DIVIDED ? (float)hypot(mean, targets->std[i]) : 1;
        }
        if (earlier && how != WEIR_TARGETS_UNSCALED &&
            (how == WEIR_TARGETS_STANDARDISED || earlier->mean[i] == 0)) {
            targets->mean[i] = earlier->mean[i];
            targets->std[i] = earlier->std[i];
        }
        scaling->baseline[i] = (float)((mean - targets->mean[i]) / targets->std[i]);
    }
}

void weir_standards_inherit(weir_standards *standards, const weir_standards *earlier) {
    for (int i = 0; earlier && i < standards->count; i++) {
        if (isinf(earlier->std[i])) continue;
        standards->mean[i] = earlier->mean[i];
        standards->std[i] = earlier->std[i];
    }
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
    return json_pack("{so so}", "mean", weir_doubles_to_json(standards->mean, standards->count),
                     "std", weir_floats_to_json(standards->std, standards->count));
}

json_t *weir_scaling_to_json(const weir_scaling *scaling) {
    json_t *class_rows = json_array();
    for (int i = 0; i < scaling->classes; i++)
        weir_json_push(&class_rows, json_integer(scaling->class_rows[i]));
    return json_pack("{so so so so}", "inputs", weir_standards_to_json(&scaling->inputs), "targets",
                     weir_standards_to_json(&scaling->targets), "baseline",
                     weir_floats_to_json(scaling->baseline, scaling->targets.count), "class_rows",
                     class_rows);
}

static bool floats_from_json(float *values, int count, const json_t *json) {
    if (json_array_size(json) != (size_t)count) return false;
    for (int i = 0; i < count; i++) {
        const json_t *value = json_array_get(json, i);
        values[i] = json_is_number(value) ? (float)json_number_value(value) : INFINITY;
    }
    return true;
}

static bool standards_from_json(weir_standards *standards, const json_t *json) {
    const json_t *mean = json_object_get(json, "mean");
    for (int i = 0; i < standards->count; i++)
        standards->mean[i] = json_number_value(json_array_get(mean, i));
    return json_array_size(mean) == (size_t)standards->count &&
           floats_from_json(standards->std, standards->count, json_object_get(json, "std"));
}

bool weir_scaling_from_json(weir_scaling *scaling, const json_t *json) {
    const json_t *class_rows = json_object_get(json, "class_rows");
    for (int i = 0; i < scaling->classes; i++)
        scaling->class_rows[i] = json_integer_value(json_array_get(class_rows, i));
    for (int i = 0; i < scaling->targets.count; i++) /* Format 1 has none, which reads as 0. */
        scaling->baseline[i] =
            (float)json_number_value(json_array_get(json_object_get(json, "baseline"), i));
    return json_array_size(class_rows) == (size_t)scaling->classes &&
           standards_from_json(&scaling->inputs, json_object_get(json, "inputs")) &&
           standards_from_json(&scaling->targets, json_object_get(json, "targets"));
}

static void standardise(const float *x, double offset, const double *mean, const float *std,
                        int count, float *restrict inputs) {
    for (int i = 0; i < count; i++) {
        float value = (float)(x[i] + offset - mean[i]) / std[i];
        inputs[i] = value == value ? value : 0;
    }
}

WEIR_WIDE static void multiply(const float *x, float scale, int count, float *restrict inputs) {
    for (int i = 0; i < count; i++) inputs[i] = x[i] * scale;
}

void weir_prepare_inputs(const weir_scaling *scaling, const weir_binding *binding, const float *x,
                         float *inputs) {
    const double *mean = scaling->inputs.mean;
    const float *std = scaling->inputs.std;
    if (scaling->inputs.count == 0) {
        multiply(x, binding->scale, binding->inputs, inputs);
        return;
    }
    for (int i = 0; i < binding->segment_count; i++) {
        const weir_segment *segment = &binding->segments[i];
        int first = segment->input;
        if (!segment->input_of_code) {
            standardise(x + segment->source, segment->offset, mean + first, std + first,
                        segment->inputs, inputs + first);
            continue;
        }
        memset(inputs + first, 0, (size_t)segment->inputs * sizeof *inputs);
        int hot = weir_binding_look_up(segment->input_of_code, segment->codes, x[segment->source]);
        if (hot >= 0) inputs[hot] = 1 / std[hot];
    }
}

void weir_prepare_targets(const weir_scaling *scaling, const weir_binding *binding, const float *y,
                          float *targets) {
    if (binding->class_of_code) {
        int class = weir_binding_look_up(binding->class_of_code, binding->class_codes, y[0]);
        targets[0] = class >= 0 ? (float)class : NAN;
        return;
    }
    for (int i = 0; i < binding->targets; i++)
        targets[i] = (float)(weir_binding_target(binding, y, i) - scaling->targets.mean[i]) /
                     scaling->targets.std[i];
}
