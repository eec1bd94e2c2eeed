#include "pipeline/feed/survey.h"

#include <string.h>

#include "base/context.h"

enum { ROWS_AT_ONCE = 256 };

void weir_survey_layout(weir_survey *survey, weir_arena *arena) {
    survey->inputs = weir_arena_take(arena, survey->scaling->inputs.count, sizeof(weir_moments));
    survey->targets = weir_arena_take(arena, survey->scaling->targets.count, sizeof(weir_moments));
}

static void add_inputs(weir_survey *survey, const float *x) {
    for (int i = 0; i < survey->binding->segment_count; i++) {
        const weir_segment *segment = &survey->binding->segments[i];
        const float *values = x + segment->source;
        if (segment->input_of_code) {
            int hot = weir_binding_look_up(segment->input_of_code, segment->codes, *values);
            if (hot >= 0) weir_moments_add(&survey->inputs[hot], 0); /* Constant, so not scaled. */
            continue;
        }
        for (int j = 0; j < segment->inputs; j++)
            if (!isnan(values[j])) weir_moments_add(&survey->inputs[segment->input + j], values[j]);
    }
}

static weir_status add_row(weir_survey *survey, int64_t number, weir_stored_row row,
                           weir_error *err) {
    const weir_binding *binding = survey->binding;
    weir_scaling *scaling = survey->scaling;
    int class = 0;
    if (binding->class_of_code)
        class = weir_binding_look_up(binding->class_of_code, binding->class_codes, row.y[0]);
    if (class < 0)
        return weir_fail(err, WEIR_ERR_DAMAGED, "row %lld of %s has no class; ingest it again",
                         (long long)number + 1, survey->window->info->path);
    if (weir_split_assign(survey->split, number, class) != WEIR_SIDE_TRAINING) return WEIR_OK;
    if (scaling->classes > 0) scaling->class_rows[class]++;
    for (int i = 0; i < scaling->targets.count; i++)
        weir_moments_add(&survey->targets[i], row.y[i]);
    if (scaling->inputs.count > 0) add_inputs(survey, row.x);
    return WEIR_OK;
}

weir_status weir_survey_run(weir_survey *survey, const weir_context *context, weir_error *err) {
    weir_scaling *scaling = survey->scaling;
    memset(survey->inputs, 0, scaling->inputs.count * sizeof *survey->inputs);
    memset(survey->targets, 0, scaling->targets.count * sizeof *survey->targets);
    memset(scaling->class_rows, 0, scaling->classes * sizeof *scaling->class_rows);

    weir_pass pass;
    weir_pass_begin(&pass, survey->window,
                    (weir_pass_config){.targets_only = scaling->inputs.count == 0});
    weir_progress progress = {.stage = "survey", .unit = "rows", .total = survey->split->rows};
    double reported_seconds = weir_host_seconds();
    for (int count = 1; count > 0;) {
        weir_stored_row rows[ROWS_AT_ONCE];
        WEIR_TRY(weir_pass_next(&pass, rows, ROWS_AT_ONCE, &count, err));
        for (int i = 0; i < count; i++) WEIR_TRY(add_row(survey, progress.done++, rows[i], err));
        if (weir_progress_due(&reported_seconds))
            WEIR_TRY(weir_progress_report(context, progress, err));
    }
    const weir_binding *binding = survey->binding;
    for (int i = 0; scaling->inputs.count > 0 && i < binding->segment_count; i++) {
        const weir_segment *segment = &binding->segments[i];
        for (int j = segment->input; j < segment->input + segment->inputs; j++)
            weir_standards_fit(&scaling->inputs, j, &survey->inputs[j], segment->offset);
    }
    for (int i = 0; i < scaling->targets.count; i++)
        weir_standards_fit(&scaling->targets, i, &survey->targets[i], binding->target_offsets[i]);
    return WEIR_OK;
}
