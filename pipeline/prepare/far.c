#include "pipeline/prepare/far.h"

#include <string.h>

#include "base/context.h"

enum { MOST_NAMED = 5 };

void weir_far_cells_layout(weir_far_cells *far, const weir_scaling *scaling, weir_arena *arena) {
    far->inputs = scaling->inputs.count;
    far->of_input = weir_arena_take(arena, far->inputs, sizeof *far->of_input);
}

void weir_far_cells_clear(weir_far_cells *far) {
    far->total = 0;
    for (int i = 0; i < far->inputs; i++) far->of_input[i] = 0;
}

/* Just beyond its bounds, the clip changes a value too little to speak of. */
static bool is_far(const weir_standards *inputs, int input, double value) {
    double beyond = WEIR_MAX(inputs->low[input] - value, value - inputs->high[input]);
    return beyond > 0 &&
           (isinf(inputs->std[input]) || beyond > WEIR_CLIP_ROOM * inputs->std[input]);
}

void weir_far_cells_add(weir_far_cells *far, const weir_scaling *scaling,
                        const weir_binding *binding, const float *x) {
    for (int step = 0; far->inputs > 0 && step < binding->steps; step++, x += binding->step_values)
        for (int i = 0; i < binding->segment_count; i++) {
            const weir_segment *segment = &binding->segments[i];
            for (int j = 0; !segment->input_of_code && j < segment->inputs; j++) {
                if (!is_far(&scaling->inputs, segment->input + j,
                            x[segment->source + j] + segment->offset))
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
