#include "pipeline/feed/data.h"

#include <stdlib.h>

#include "base/context.h"
#include "pipeline/feed/audit.h"
#include "pipeline/feed/split_rule.h"
#include "pipeline/feed/window.h"
#include "pipeline/model/embed.h"
#include "pipeline/model/sequence.h"
#include "pipeline/options.h"
#include "pipeline/prepare/model_schema.h"
#include "pipeline/prepare/padding.h"
#include "pipeline/run/run.h"
#include "store/view.h"

/* Validation reads in order, so its window need only be large enough to keep the workers busy. */
enum { VAL_WINDOW_BYTES = 8 << 20 };

static weir_status check_trainable(const weir_dataset_info *info, weir_error *err) {
    const weir_schema *schema = &info->schema;
    if (schema->task == WEIR_TASK_NONE)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has no target to learn; ingest it again with --target or --labels, or "
                         "train an --autoencoder",
                         info->path);
    if (schema->task == WEIR_TASK_CLASSIFICATION && weir_model_outputs(schema) == 1)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "every row of %s has the class '%s'; training needs at least two",
                         info->path, schema->targets[0].categories.names[0]);
    return WEIR_OK;
}

static weir_status init_source(weir_data_source *source, const weir_schema *model,
                               weir_dataset *dataset, int64_t window_bytes, int threads,
                               weir_error *err) {
    weir_window_init(&source->window, dataset, window_bytes, threads);
    const weir_dataset_info *info = source->window.info;
    bool targets = model->task != WEIR_TASK_NONE;
    weir_status status = weir_binding_init(&source->binding, model, &info->schema, targets, err);
    if (status != WEIR_OK) weir_error_prefix(err, "%s ", info->path);
    return status;
}

static weir_status count_classes(weir_data *data, weir_error *err) {
    const weir_binding *binding = &data->main.binding;
    if (!binding->class_of_code || !data->main.window.info->class_rows) return WEIR_OK;
    data->class_rows = calloc((size_t)binding->class_codes, sizeof *data->class_rows);
    if (!data->class_rows) return weir_fail_memory(err);
    for (int code = 0; code < binding->class_codes; code++)
        data->class_rows[binding->class_of_code[code]] = data->main.window.info->class_rows[code];
    return WEIR_OK;
}

static const weir_forecast *forecast_of(const weir_run *run) {
    return run && run->forecast.horizon > 0 ? &run->forecast : NULL;
}

static bool is_forecast(const weir_train_options *options, const weir_run *earlier) {
    return weir_options_forecast(options) || forecast_of(earlier);
}

static weir_view_kind view_for(const weir_data *data, const weir_train_options *options) {
    return is_forecast(options, data->earlier) ? WEIR_VIEW_AMOUNTS : WEIR_VIEW_TARGETED;
}

static bool stages(const weir_train_options *options) {
    return options->stage && !options->dry_run;
}

static weir_status open_val(weir_dataset **dataset, const weir_data *data,
                            const weir_train_options *options, const weir_context *context,
                            weir_error *err) {
    WEIR_TRY(weir_dataset_open(dataset, options->val_data, err));
    weir_status status = WEIR_OK;
    if (stages(options)) {
        weir_dataset *original = *dataset;
        status = weir_dataset_stage(original, options->stage, context, dataset, err);
        weir_dataset_close(original);
    }
    if (status == WEIR_OK)
        status = weir_dataset_take_view(dataset, view_for(data, options), context, err);
    if (status != WEIR_OK) weir_dataset_close(*dataset);
    return status;
}

/* For numeric targets that are taken as a class at each step. */
static weir_status check_step_classes(const weir_data_source *val, weir_error *err) {
    const weir_manifest *manifest = &val->window.dataset->manifest;
    const weir_spread all = weir_spread_of_targets(&manifest->statistics, &manifest->schema);
    const double ends[] = {all.min == -1 ? all.max : all.min, all.max};
    for (int i = 0; i < WEIR_COUNT(ends); i++)
        if (weir_binding_look_up(val->binding.class_of_code, val->binding.class_codes,
                                 (float)ends[i]) < 0)
            return weir_fail(err, WEIR_ERR_INPUT,
                             "%s has the class '%g', which the training data lacks; leave its rows "
                             "out, or add some for training",
                             val->window.info->path, ends[i]);
    return WEIR_OK;
}

static weir_status init_val(weir_data *data, const weir_train_options *options,
                            const weir_context *context, weir_error *err) {
    const char *path = options->val_data;
    weir_dataset *dataset = NULL;
    WEIR_TRY(open_val(&dataset, data, options, context, err));
    WEIR_TRY(init_source(&data->val, data->schema, dataset,
                         WEIR_MIN(data->window_bytes, VAL_WINDOW_BYTES), data->threads, err));
    const weir_dataset_info *info = data->val.window.info;
    if (info->rows == 0) return weir_fail(err, WEIR_ERR_INPUT, "%s has no rows", path);
    if (data->format > 1 &&
        weir_binding_check_preparation(data->schema, &info->schema, err) != WEIR_OK) {
        weir_error_prefix(err, "%s ", path);
        return err->status;
    }
    if (!info->class_rows && data->val.binding.class_of_code)
        WEIR_TRY(check_step_classes(&data->val, err));
    for (int code = 0; info->class_rows && code < data->val.binding.class_codes; code++)
        if (data->val.binding.class_of_code[code] < 0 && info->class_rows[code] > 0)
            return weir_fail(err, WEIR_ERR_INPUT,
                             "%s has the class '%s', which the training data lacks; leave its rows "
                             "out, or add some for training",
                             path, info->schema.targets[0].categories.names[code]);
    if (weir_data_forecasts(data))
        WEIR_TRY(
            weir_timeline_open(&data->val.timeline, dataset, &data->forecast.grid, context, err));
    return options->dry_run ? WEIR_OK : weir_audit_val_data(data, context, err);
}

static weir_status check_forecast(const weir_data *data, const weir_train_options *options,
                                  weir_error *err) {
    const weir_schema *schema = data->schema;
    if (schema->kind != WEIR_ROWS_TABLE)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--horizon and --lookback forecast from a table with a row for each step, "
                         "and %s is no table; leave them out",
                         data->path);
    if (weir_data_is_weighted(data))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "a forecast takes no weights, and %s has them; ingest it without --weight",
                         data->path);
    if (schema->task != WEIR_TASK_REGRESSION || schema->has_labels)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "a forecast is of numbers, and the target of %s is not stored as one; "
                         "ingest it with --target and --task regression",
                         data->path);
    if (options->split != WEIR_SPLIT_AUTO && options->split != WEIR_SPLIT_TIME)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "a forecast validates on its latest steps, since any others lie within "
                         "the windows that it is trained on; leave out --split");
    return WEIR_OK;
}

static weir_status init_forecast(weir_data *data, const weir_train_options *options,
                                 const weir_context *context, weir_error *err) {
    if (!is_forecast(options, data->earlier)) {
        if (weir_schema_is_featureless(data->schema))
            return weir_fail(err, WEIR_ERR_INPUT,
                             "%s has no column to learn from but its target; give --horizon to "
                             "forecast that from its own past",
                             data->path);
        const char *flag =
            weir_option_first_given(&weir_train_table, &options->header, "forecasts");
        return flag ? weir_fail(err, WEIR_ERR_USAGE,
                                "--%s is for a forecast; give --horizon, or leave it out", flag)
                    : WEIR_OK;
    }
    WEIR_TRY(check_forecast(data, options, err));
    weir_timeline *timeline = &data->main.timeline;
    WEIR_TRY(weir_timeline_open(timeline, data->main.window.dataset, NULL, context, err));
    return weir_forecast_init(&data->forecast, data->schema, timeline, options,
                              forecast_of(data->earlier), err);
}

/* Ingest keeps labels of (rows, steps) as several targets unless it is sure. The model may say
 * more. */
static weir_status choose_targets(weir_data *data, const weir_dataset *dataset,
                                  weir_model_wants wants, const weir_context *context,
                                  weir_error *err) {
    weir_schema *model = &data->model_schema;
    const weir_schema *earlier = data->earlier ? &data->earlier->schema : NULL;
    const bool follows = earlier && earlier->target_steps > 0;
    const bool as_classes =
        weir_schema_may_have_step_classes(model) &&
        (follows ? earlier->task == WEIR_TASK_CLASSIFICATION : wants.sequences && !earlier);
    const bool is_padded = wants.sequences && !earlier && data->sequence.padding.steps > 0;
    if (!weir_schema_may_be_per_step(model)) return WEIR_OK;
    if (!(as_classes || follows || is_padded || wants.step_targets)) {
        if (wants.sequences)
            weir_notice(context,
                        "the model gives all %d targets from the whole sequence; if they are one "
                        "for each step, ingest with --per-step",
                        model->target_count);
        return WEIR_OK;
    }
    weir_notice(context, "the %d targets are taken as %s for each step%s", model->target_count,
                as_classes ? "a class" : "one number",
                as_classes ? "; if they are amounts, ingest with --task regression" : "");
    return weir_model_schema_take_by_steps(model, dataset, as_classes, err);
}

static bool reconstructs(const weir_train_options *options, const weir_run *earlier) {
    return options->autoencoder || (earlier && earlier->schema.reconstructs);
}

static weir_status choose_inputs(weir_data *data, weir_dataset *dataset,
                                 const weir_train_options *options, weir_inputs inputs,
                                 const weir_context *context, weir_error *err) {
    weir_schema *model = &data->model_schema;
    const char *layers = is_forecast(options, data->earlier) ? NULL : options->model;
    WEIR_TRY(weir_model_schema_init(model, dataset, err));
    if (reconstructs(options, data->earlier)) weir_model_schema_reconstruct(model);
    if (data->format > 1) WEIR_TRY(weir_padding_find(&data->sequence, dataset, err));
    const weir_model_wants wants = weir_text_wants(layers, weir_model_task_of(model, data->format));
    WEIR_TRY(choose_targets(data, dataset, wants, context, err));
    if (data->earlier) return weir_model_schema_follow(model, &data->earlier->schema, err);
    /* A sequence would only have these inputs cut off again. */
    if (wants.sequences || weir_schema_is_sequence(model)) return WEIR_OK;
    if (inputs == WEIR_INPUTS_CODED) weir_model_schema_code(model);
    return inputs != WEIR_INPUTS_PLAIN ? weir_model_schema_derive(model, dataset, context, err)
                                       : WEIR_OK;
}

weir_status weir_data_init_any(weir_data *data, weir_dataset *dataset,
                               const weir_train_options *options, int format,
                               const weir_run *earlier, weir_inputs inputs,
                               const weir_context *context, weir_error *err) {
    const weir_dataset_info *info = weir_dataset_info_of(dataset);
    *data = (weir_data){&data->model_schema,
                        info->path,
                        .window_bytes = options->window_bytes,
                        .threads = weir_host_threads(context),
                        .format = format,
                        .earlier = earlier};
    if (info->rows == 0) return weir_fail(err, WEIR_ERR_INPUT, "%s has no rows", info->path);
    if (stages(options))
        WEIR_TRY(weir_dataset_stage(dataset, options->stage, context, &data->staged, err));
    if (data->staged) dataset = data->staged;
    WEIR_TRY(weir_dataset_open_view(&data->view, dataset, view_for(data, options), context, err));
    if (data->view) dataset = data->view;
    WEIR_TRY(choose_inputs(data, dataset, options, inputs, context, err));
    WEIR_TRY(
        init_source(&data->main, data->schema, dataset, data->window_bytes, data->threads, err));
    WEIR_TRY(count_classes(data, err));
    WEIR_TRY(init_forecast(data, options, context, err));
    WEIR_TRY(weir_split_examine(data, options, context, err));
    weir_status status = options->val_data ? init_val(data, options, context, err) : WEIR_OK;
    if (status != WEIR_OK) weir_error_prefix(err, "--val-data: ");
    return status;
}

weir_status weir_data_init(weir_data *data, weir_dataset *dataset,
                           const weir_train_options *options, int format, const weir_run *earlier,
                           const weir_context *context, weir_error *err) {
    *data = (weir_data){0};
    if (options->autoencoder && is_forecast(options, earlier))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "a forecast is no autoencoder; leave out --autoencoder");
    const bool has_target = !is_forecast(options, earlier) && !reconstructs(options, earlier);
    if (has_target) WEIR_TRY(check_trainable(weir_dataset_info_of(dataset), err));
    const bool embeds =
        has_target && (options->model ? weir_text_embeds(options->model) : !options->init);
    const weir_inputs inputs = format == 1 ? WEIR_INPUTS_PLAIN
                               : embeds    ? WEIR_INPUTS_CODED
                                           : WEIR_INPUTS_DERIVED;
    return weir_data_init_any(data, dataset, options, format, earlier, inputs, context, err);
}

bool weir_data_is_weighted(const weir_data *data) {
    return weir_schema_is_weighted(&data->main.window.info->schema) ||
           (weir_data_has_val(data) && weir_schema_is_weighted(&data->val.window.info->schema));
}

weir_data *weir_data_features(const weir_data *data, uint64_t key) {
    weir_data *features = data->features;
    while (features && features->features_key != key) features = features->features;
    return features;
}

weir_status weir_data_add_features(weir_data *data, uint64_t key, int width, weir_error *err) {
    weir_data *features = malloc(sizeof *features);
    if (!features) return weir_fail_memory(err);
    *features = *data;
    features->features_key = key;
    features->is_unread = false;
    features->main.window.row_values = width;
    data->features = features;
    weir_data_set_window(data, data->window_bytes);
    return WEIR_OK;
}

static void set_window(const weir_data *data, weir_data_source *source, int64_t window_bytes) {
    weir_window *window = &source->window;
    if (data->features_key)
        weir_window_init_features(window, window->dataset, &source->features,
                                  data->main.window.row_values, window_bytes);
    else
        weir_window_init(window, window->dataset, window_bytes, data->threads);
}

/* All the sets of features share as much again. */
void weir_data_set_window(weir_data *data, int64_t window_bytes) {
    int sets = 0;
    for (const weir_data *at = data->features; at; at = at->features) sets++;
    for (; data; data = data->features) {
        const int64_t own_bytes =
            data->features_key ? window_bytes / WEIR_MAX(sets, 1) : window_bytes;
        data->window_bytes = window_bytes;
        set_window(data, &data->main, own_bytes);
        if (weir_data_has_val(data))
            set_window(data, &data->val, WEIR_MIN(own_bytes, VAL_WINDOW_BYTES));
    }
}

bool weir_data_is_shareable(const weir_data *data) {
    if (weir_data_forecasts(data)) return true;
    bool is_resident = true;
    for (const weir_data *at = data; at; at = at->features)
        is_resident &= at->is_unread || (at->main.window.resident &&
                                         (!weir_data_has_val(at) || at->val.window.resident));
    return is_resident;
}

static void lay_out_source(const weir_data *data, weir_data_source *source, weir_plan *plan) {
    if (weir_data_forecasts(data))
        weir_plan_allow(plan, WEIR_MEMORY_HOST, weir_timeline_bytes(&source->timeline), "series",
                        "where each step lies");
    else
        weir_window_layout(&source->window, plan);
}

void weir_data_layout(weir_data *data, weir_plan *plan) {
    for (weir_data *at = data; at; at = at->features) {
        if (at->is_unread) continue;
        lay_out_source(at, &at->main, plan);
        if (weir_data_has_val(at)) lay_out_source(at, &at->val, plan);
    }
    weir_plan_allow(plan, WEIR_MEMORY_HOST, weir_census_bytes(&data->census), "split and scaling",
                    "a bit or two for each row");
}

static weir_status open_windows(weir_data *data, weir_error *err) {
    WEIR_TRY(weir_window_open(&data->main.window, err));
    if (data->format > 1) WEIR_TRY(weir_window_slice_if_sorted(&data->main.window, err));
    return weir_data_has_val(data) ? weir_window_open(&data->val.window, err) : WEIR_OK;
}

/* A training that resumes may have left features that it no longer needs uncomputed. */
weir_status weir_data_open(weir_data *data, weir_error *err) {
    for (weir_data *at = data; at && !weir_data_forecasts(data); at = at->features)
        if (at->features_key ? at->main.features.size_bytes > 0 : !at->is_unread)
            WEIR_TRY(open_windows(at, err));
    return WEIR_OK;
}

static void close_windows(weir_data *data) {
    weir_window_close(&data->main.window);
    weir_window_close(&data->val.window);
    weir_spill_close(&data->main.features);
    weir_spill_close(&data->val.features);
}

void weir_data_close(weir_data *data) {
    close_windows(data);
    for (weir_data *at = data->features, *next = NULL; at; at = next) {
        next = at->features;
        close_windows(at);
        free(at);
    }
    weir_timeline_close(&data->main.timeline);
    weir_timeline_close(&data->val.timeline);
    weir_forecast_free(&data->forecast);
    weir_model_schema_free(&data->model_schema); /* It borrows from the datasets. */
    weir_dataset_close(data->val.window.dataset);
    weir_dataset_close(data->view);
    weir_dataset_close(data->staged);
    weir_binding_free(&data->main.binding);
    weir_binding_free(&data->val.binding);
    weir_census_free(&data->census);
    free(data->class_rows);
    *data = (weir_data){0};
}
