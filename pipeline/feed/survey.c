#include "pipeline/feed/survey.h"

#include "base/context.h"
#include "base/wide.h"

enum { ROWS_AT_ONCE = 256 };

void weir_survey_layout(weir_survey *survey, weir_arena *arena) {
    const weir_binding *binding = &survey->data->main.binding;
    survey->scaler = (weir_scaler){binding,
                                   survey->scaling,
                                   survey->data->main.window.info->rows,
                                   .plain = survey->data->format == 1,
                                   .has_labels = survey->data->schema->has_labels,
                                   .bins = survey->bins};
    if (weir_schema_is_weighted(&survey->data->main.window.info->schema))
        survey->weighted_targets =
            weir_arena_take(arena, survey->scaling->targets.count, sizeof(weir_moments));
    weir_scaler_layout(&survey->scaler, arena);
    weir_far_cells_layout(&survey->far, survey->scaling, arena);
    survey->extreme_values = survey->scaling->inputs.count > 0 ? binding->step_values : 0;
    survey->lowest = weir_arena_take(arena, survey->extreme_values, sizeof(float));
    survey->highest = weir_arena_take(arena, survey->extreme_values, sizeof(float));
}

/* What a pass does with each row of a source. */
typedef weir_status row_visitor(weir_survey *survey, const weir_data_source *source, int64_t number,
                                weir_stored_row row, weir_error *err);

static weir_status visit(weir_survey *survey, weir_data_source *source, row_visitor *visitor,
                         const weir_context *context, weir_error *err) {
    static const float no_error = 0;
    weir_pass pass;
    weir_pass_begin(&pass, &source->window,
                    (weir_pass_config){.targets_only = survey->scaling->inputs.count == 0 &&
                                                       (survey->scaling->padding.steps == 0 ||
                                                        source->binding.target_sets <= 1)});
    weir_progress progress = {
        .stage = "survey", .unit = "rows", .total = source->window.info->rows};
    double reported_seconds = weir_host_seconds();
    for (int count = 1; count > 0;) {
        weir_stored_row rows[ROWS_AT_ONCE];
        WEIR_TRY(weir_pass_next(&pass, rows, ROWS_AT_ONCE, &count, err));
        for (int i = 0; source->binding.reconstructs && i < count; i++) rows[i].y = &no_error;
        for (int i = 0; i < count; i++)
            WEIR_TRY(visitor(survey, source, progress.done++, rows[i], err));
        if (weir_progress_due(&reported_seconds))
            WEIR_TRY(weir_progress_report(context, progress, err));
    }
    return WEIR_OK;
}

WEIR_WIDE static void widen(float *restrict lowest, float *restrict highest, const float *x,
                            int count) {
    for (int i = 0; i < count; i++) {
        lowest[i] = x[i] < lowest[i] ? x[i] : lowest[i];
        highest[i] = x[i] > highest[i] ? x[i] : highest[i];
    }
}

static void count_class(weir_scaling *scaling, int class, double weight) {
    scaling->class_rows[class]++;
    scaling->class_totals[class] += weight;
}

static void count_steps(weir_survey *survey, const weir_binding *binding, weir_stored_row row) {
    for (int step = 0; step < binding->target_sets; step++, row.y += binding->targets) {
        if (weir_targets_are_padded(survey->scaling, binding, row.x, step)) continue;
        const int class =
            weir_binding_look_up(binding->class_of_code, binding->class_codes, *row.y);
        if (class >= 0) count_class(survey->scaling, class, 1);
        for (int i = 0; i < binding->targets; i++)
            survey->step_targets += binding->class_of_code ? class >= 0 : !isnan(row.y[i]);
    }
}

static weir_status add_row(weir_survey *survey, const weir_data_source *source, int64_t number,
                           weir_stored_row row, weir_error *err) {
    const weir_binding *binding = &source->binding;
    weir_scaling *scaling = survey->scaling;
    int class = 0, values = survey->extreme_values;
    const bool per_step = binding->target_sets > 1;
    if (binding->class_of_code && !per_step)
        class = weir_binding_look_up(binding->class_of_code, binding->class_codes, row.y[0]);
    if (class < 0)
        return weir_fail(err, WEIR_ERR_DAMAGED, "row %lld of %s has no class; ingest it again",
                         (long long)number + 1, source->window.info->path);
    for (size_t step = 0; values > 0 && step < (size_t)binding->steps; step++)
        widen(survey->lowest, survey->highest, row.x + step * values, values);
    if (!weir_split_trains_on(survey->split, weir_split_assign(survey->split, number, class)))
        return WEIR_OK;
    const float weight = weir_source_weight(source, row.x);
    weir_moments_add(&survey->weights, weight);
    if (per_step)
        count_steps(survey, binding, row);
    else if (scaling->classes > 0)
        count_class(scaling, class, weight);
    if (weight == 0) return WEIR_OK;
    for (int i = 0; survey->weighted_targets && i < scaling->targets.count; i++)
        weir_moments_add_weighted(&survey->weighted_targets[i],
                                  weir_binding_target(binding, row.y, i), weight);
    weir_scaler_add(&survey->scaler, row.x, row.y);
    return WEIR_OK;
}

static weir_status add_row_again(weir_survey *survey, const weir_data_source *source,
                                 int64_t number, weir_stored_row row, weir_error *err) {
    (void)err;
    if (weir_split_trains_on(survey->split, weir_split_side_of(survey->split, number)) &&
        weir_source_weight(source, row.x) > 0)
        weir_scaler_add_again(&survey->scaler, row.x, row.y);
    return WEIR_OK;
}

weir_status weir_survey_run(weir_survey *survey, const weir_context *context, weir_error *err) {
    weir_scaling *scaling = survey->scaling;
    weir_data_source *main = &survey->data->main;
    for (int i = 0; i < scaling->classes; i++)
        scaling->class_totals[i] = 0, scaling->class_rows[i] = 0;
    for (int i = 0; survey->weighted_targets && i < scaling->targets.count; i++)
        survey->weighted_targets[i] = (weir_moments){0};
    survey->weights = (weir_moments){0};
    for (int i = 0; i < survey->extreme_values; i++) {
        survey->lowest[i] = INFINITY;
        survey->highest[i] = -INFINITY;
    }
    survey->step_targets = 0;
    weir_scaler_begin(&survey->scaler);
    WEIR_TRY(visit(survey, main, add_row, context, err));
    if (weir_scaler_needs_more(&survey->scaler))
        WEIR_TRY(visit(survey, main, add_row_again, context, err));
    weir_scaler_finish(&survey->scaler);
    if (weir_moments_mean(&survey->weights) == 0)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "every training row of %s has a weight of zero; give it other weights",
                         survey->data->path);
    for (int i = 0; survey->weighted_targets && i < scaling->targets.count; i++)
        scaling->targets.mean[i] =
            fmin(fmax(weir_moments_mean(&survey->weighted_targets[i]), scaling->targets.low[i]),
                 scaling->targets.high[i]);
    if (main->binding.target_sets <= 1 || survey->step_targets > 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "every step with a target in the training rows of %s is padding; if those "
                     "steps are real, begin --model with masking:none",
                     survey->data->path);
}

static weir_status count_row(weir_survey *survey, const weir_data_source *source, int64_t number,
                             weir_stored_row row, weir_error *err) {
    (void)err;
    if (source == &survey->data->val ||
        weir_split_side_of(survey->split, number) != WEIR_SIDE_UNUSED)
        weir_far_cells_add(&survey->far, survey->scaling, &source->binding, row.x);
    return WEIR_OK;
}

static weir_status count_far_cells(weir_survey *survey, weir_data_source *source, const char *name,
                                   const weir_context *context, weir_error *err) {
    weir_far_cells_clear(&survey->far);
    WEIR_TRY(visit(survey, source, count_row, context, err));
    weir_far_cells_tell(&survey->far, survey->scaling, survey->data->schema, name, context);
    survey->far_cells += survey->far.total;
    return WEIR_OK;
}

/* Usually the columns' extremes already show that no cell is far, which saves a pass. */
static bool extremes_are_far(weir_survey *survey) {
    weir_binding one_step = survey->data->main.binding;
    weir_scaling unpadded = *survey->scaling;
    one_step.steps = 1;
    unpadded.padding.steps = 0;
    weir_far_cells_clear(&survey->far);
    weir_far_cells_add(&survey->far, &unpadded, &one_step, survey->lowest);
    weir_far_cells_add(&survey->far, &unpadded, &one_step, survey->highest);
    return survey->far.total > 0;
}

weir_status weir_survey_far_cells(weir_survey *survey, const weir_context *context,
                                  weir_error *err) {
    weir_data *data = survey->data;
    survey->far_cells = 0;
    if (survey->scaler.plain || survey->scaling->inputs.count == 0) return WEIR_OK;
    if (extremes_are_far(survey))
        WEIR_TRY(count_far_cells(survey, &data->main, data->path, context, err));
    return weir_data_has_val(data) ? count_far_cells(survey, &data->val, "--val-data", context, err)
                                   : WEIR_OK;
}
