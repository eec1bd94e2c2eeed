#include "pipeline/feed/feed.h"

#include <string.h>

#include "pipeline/feed/audit.h"

enum { ROWS_AT_ONCE = 32 }; /* Enough rows for their prefetches to overlap. */
enum { NO_CLASS = -100 };   /* What PyTorch's losses pass over. */

/* Rows that the workers share, on their way from a pass into a slot. */
typedef struct delivery {
    const weir_feed *feed;
    const weir_binding *binding;
    const weir_pass *pass;
    int64_t position; /* Of the slot's first row, in the pass. */
    weir_slot *slot;
    int first_row; /* Of these, in the slot. */
    weir_stored_row rows[ROWS_AT_ONCE];
} delivery;

static uint64_t augmentation_key(const delivery *to, int64_t row) {
    const uint64_t stream = weir_random_at(to->feed->rule.seed, WEIR_STREAM_AUGMENT);
    return weir_random_at(weir_random_at(stream, to->pass->config.epoch), to->position + row);
}

static bool is_wanted(const weir_feed *feed, bool shuffled, int64_t position) {
    if (feed->part.count == 0 || !shuffled) return true;
    int row = (int)(position % feed->batch_rows);
    int rows = (int)WEIR_MIN(feed->batch_rows, feed->train_rows - (position - row));
    return weir_part_holds(feed->part, rows, row);
}

/* The floats that a row's plain targets take in a slot. A class is an int64_t. Where a target has
 * an offset, the slot holds all of its rows' targets as doubles, and then the same as floats. */
static int plain_target_floats(const weir_schema *schema) {
    size_t bytes = schema->task == WEIR_TASK_CLASSIFICATION ? sizeof(int64_t)
                   : weir_model_predicts_float64(schema)    ? sizeof(double) + sizeof(float)
                                                            : sizeof(float);
    return weir_schema_target_values(schema) * (int)(bytes / sizeof(float));
}

/* One set of targets, which is number `set` of the slot's. `y` is NULL for a padded step. */
static void copy_targets(const weir_binding *binding, bool float64, const float *y, weir_slot *slot,
                         int64_t set) {
    char *to = (char *)slot->y;
    if (binding->class_of_code) {
        int64_t class =
            y ? weir_binding_look_up(binding->class_of_code, binding->class_codes, y[0]) : -1;
        if (class < 0) class = NO_CLASS;
        memcpy(to + set * sizeof class, &class, sizeof class);
        return;
    }
    const size_t values = (size_t)slot->rows * binding->target_sets * binding->targets;
    float *floats = (float *)(to + (float64 ? sizeof(double) * values : 0));
    for (int i = 0; i < binding->targets; i++) {
        int64_t at = set * binding->targets + i;
        double value = y ? weir_binding_target(binding, y, i) : NAN;
        if (float64) memcpy(to + at * sizeof value, &value, sizeof value);
        floats[at] = (float)value;
    }
}

static void repeat_for_members(const weir_feed *feed, int count, int64_t number, bool to_learn,
                               float *targets) {
    const int members = feed->rule.members, bags = feed->rule.split.bags;
    const int fold = bags > 0 ? feed->split.bag_folds[number] : 0;
    for (int i = count; i < members * count; i++) targets[i] = targets[i - count];
    if (bags == 0) return;
    targets[feed->ring.targets - 1] = (float)fold;
    for (int member = fold; to_learn && member < members; member += bags)
        for (int i = 0; i < count; i++) targets[member * count + i] = NAN;
}

static void prepare_targets(const weir_feed *feed, const weir_binding *binding,
                            const weir_pass *pass, weir_stored_row from, weir_slot *slot,
                            int64_t row) {
    if (!feed->rule.plain_targets) {
        weir_prepare_targets(&feed->scaling, binding, from.x, from.y, pass->config.shuffled,
                             slot->y + row * feed->ring.targets);
        if (feed->rule.members > 1)
            repeat_for_members(feed, binding->targets, from.number, pass->config.shuffled,
                               slot->y + row * feed->ring.targets);
        return;
    }
    for (int step = 0; step < binding->target_sets; step++, from.y += binding->targets) {
        const bool is_padded = weir_targets_are_padded(&feed->scaling, binding, from.x, step);
        copy_targets(binding, feed->scaling.targets.float64, is_padded ? NULL : from.y, slot,
                     row * binding->target_sets + step);
    }
}

static void prepare_weight(const weir_feed *feed, const weir_pass *pass, const float *x,
                           weir_slot *slot, int64_t row) {
    const int64_t at = feed->rule.plain_targets ? (int64_t)slot->rows * feed->weight_column + row
                                                : row * feed->ring.targets + feed->weight_column;
    slot->y[at] = (float)(weir_schema_weight(&pass->window->info->schema, x) /
                          weir_moments_mean(&feed->survey.weights));
}

/* In place: the mask lies in the second half of its classes' memory. */
static void widen_classes(float *classes, int count) {
    for (size_t i = 0; i < (size_t)count; i++) {
        const int64_t class = isnan(classes[count + i]) ? NO_CLASS : (int64_t)classes[count + i];
        memcpy(classes + 2 * i, &class, sizeof class);
    }
}

static void prepare_mask(const delivery *to, weir_imaging_job job, weir_stored_row from,
                         int64_t row) {
    const weir_feed *feed = to->feed;
    const int pixels = to->binding->target_sets;
    float *targets = to->slot->y + row * feed->ring.targets;
    float *mask = feed->rule.plain_targets ? targets + pixels : targets;
    weir_prepare_targets(job.scaling, job.binding, from.x, from.y, false, mask);
    weir_imaging_move_mask(&feed->imaging, job, mask);
    if (feed->rule.plain_targets) widen_classes(targets, pixels);
}

static inline void prepare_row(void *user, int item, int worker) {
    const delivery *to = user;
    const weir_feed *feed = to->feed;
    const weir_stored_row from = to->rows[item];
    const int64_t row = to->first_row + item;
    if (!is_wanted(feed, to->pass->config.shuffled, to->position + row)) return;
    const bool augments = to->pass->config.shuffled && feed->augments;
    const uint64_t key = augments ? augmentation_key(to, row) : 0;
    const weir_imaging_job job = {&feed->scaling, to->binding, augments ? &key : NULL, worker};
    float *inputs = to->slot->x + row * feed->ring.inputs;
    if (feed->data->features_key)
        memcpy(inputs, from.x, feed->ring.inputs * sizeof *inputs);
    else if (feed->rule.plain_inputs)
        weir_copy_inputs(to->binding, from.x, inputs);
    else
        weir_imaging_prepare(&feed->imaging, job, from.x, inputs);
    if (weir_schema_has_masks(feed->data->schema))
        prepare_mask(to, job, from, row);
    else
        prepare_targets(feed, to->binding, to->pass, from, to->slot, row);
    if (feed->weight_column > 0) prepare_weight(feed, to->pass, from.x, to->slot, row);
}

static weir_status fill_from_window(weir_feed *feed, const weir_binding *binding, weir_pass *pass,
                                    int64_t position, weir_slot *slot, weir_error *err) {
    delivery to = {feed, binding, pass, position, slot};
    for (int count = 0; to.first_row < slot->rows; to.first_row += count) {
        WEIR_TRY(weir_pass_next(pass, to.rows, WEIR_MIN(ROWS_AT_ONCE, slot->rows - to.first_row),
                                &count, err));
        if (count == 0) return weir_pass_fail_for_rows(pass, err);
        if (feed->workers) weir_pool_share(feed->workers, count, prepare_row, &to);
        for (int i = 0; !feed->workers && i < count; i++) prepare_row(&to, i, 0);
    }
    return WEIR_OK;
}

/* Rows that are a chunk each, and are only scaled, need no window: the workers decode them straight
 * into the slot. */
static bool decodes_directly(const weir_feed *feed, const weir_window *window) {
    return !window->resident && !window->features && window->info->chunk_rows == 1 &&
           feed->scaling.inputs.count == 0 && feed->scaling.padding.steps == 0 &&
           weir_imaging_rule_is_empty(feed->rule.imaging);
}

/* Each row is requested through the next of the window's chunks, which receives its targets. */
static weir_status fill_directly(weir_feed *feed, const weir_binding *binding, weir_pass *pass,
                                 int64_t position, weir_slot *slot, weir_error *err) {
    weir_window *window = pass->window;
    for (int64_t row = 0, asked = 0; row < slot->rows; row++) {
        for (; asked < WEIR_MIN(slot->rows, row + weir_window_depth(window)); asked++) {
            int64_t number = weir_pass_next_chunk(pass);
            if (number < 0) return weir_pass_fail_for_rows(pass, err);
            if (is_wanted(feed, pass->config.shuffled, position + asked))
                weir_window_request(window, weir_window_chunk_for(window, asked), number,
                                    slot->x + asked * feed->ring.inputs, binding->scale);
        }
        if (!is_wanted(feed, pass->config.shuffled, position + row)) continue;
        weir_window_chunk *chunk = weir_window_chunk_for(window, row);
        WEIR_TRY(weir_window_await(window, chunk, err));
        prepare_targets(feed, binding, pass, (weir_stored_row){.y = chunk->y}, slot, row);
    }
    return WEIR_OK;
}

/* `position` counts the pass's rows, so augmentation is the same however they are batched. */
static weir_status fill_slot(weir_feed *feed, const weir_binding *binding, weir_pass *pass,
                             int64_t position, weir_slot *slot, weir_error *err) {
    if (!pass->config.direct) return fill_from_window(feed, binding, pass, position, slot, err);
    weir_status status = fill_directly(feed, binding, pass, position, slot, err);
    weir_window_drain(pass->window); /* After a failure, some rows are still on their way. */
    return status;
}

/* The slot holds all of its rows' pasts, and then their futures if any column is known. */
static weir_status fill_with_plain_windows(weir_stretches *stretches, weir_slot *slot,
                                           weir_error *err) {
    const weir_cutter *cutter = &stretches->cutter;
    const weir_forecast_shape shape = cutter->task.forecast;
    const int64_t past_floats = (int64_t)weir_shape_count(cutter->task.input);
    const size_t values = (size_t)slot->rows * shape.horizon * shape.targets;
    const bool float64 = cutter->scaling->targets.float64;
    float *future = slot->x + slot->rows * past_floats;
    float *floats = slot->y + (float64 ? values * (sizeof(double) / sizeof(float)) : 0);
    for (int64_t row = 0, at = 0; row < slot->rows; row++) {
        weir_cut window;
        WEIR_TRY(weir_stretches_take(stretches, &window, err));
        weir_cutter_cut_plain(
            cutter, window, slot->x + row * past_floats,
            shape.known_channels ? future + row * shape.horizon * shape.future_channels : NULL);
        for (int64_t ahead = 1; ahead <= shape.horizon; ahead++)
            for (int i = 0; i < shape.targets; i++, at++) {
                const double value =
                    window.step[ahead * cutter->channels + i] + cutter->binding->target_offsets[i];
                if (float64) memcpy((char *)slot->y + at * sizeof value, &value, sizeof value);
                floats[at] = (float)value;
            }
    }
    return WEIR_OK;
}

static weir_status fill_with_windows(weir_feed *feed, weir_stretches *stretches, int64_t position,
                                     weir_slot *slot, weir_error *err) {
    if (feed->rule.plain_targets) return fill_with_plain_windows(stretches, slot, err);
    for (int64_t row = 0; row < slot->rows; row++) {
        const bool wanted = is_wanted(feed, stretches->config.shuffled, position + row);
        WEIR_TRY(weir_stretches_next(stretches, wanted ? slot->x + row * feed->ring.inputs : NULL,
                                     slot->y + row * feed->ring.targets, err));
    }
    return WEIR_OK;
}

static weir_stretches *stretches_of(weir_feed *feed, const weir_data_source *source) {
    return source == &feed->data->val ? &feed->val_stretches : &feed->stretches;
}

static weir_status init_stretches(weir_feed *feed, const weir_data_source *source,
                                  const weir_split_rule *rule, weir_error *err) {
    weir_stretches *stretches = stretches_of(feed, source);
    stretches->cutter =
        (weir_cutter){&feed->rule.forecast, &source->timeline, &source->binding, &feed->scaling};
    stretches->window_bytes = rule ? feed->data->window_bytes : 0;
    return weir_periods_init(&stretches->periods, &source->timeline, &feed->rule.forecast, rule,
                             feed->rule.plain_targets, rule ? feed->data->path : "--val-data", err);
}

/* The split then has only the counts of windows. Making it as ever refuses one that would validate
 * on rows that --init has seen. */
static weir_status init_forecast(weir_feed *feed, weir_error *err) {
    weir_data *data = feed->data;
    const weir_model_task task = weir_forecast_task(&feed->rule.forecast, data->format);
    feed->ring.inputs = (int)weir_task_inputs(task);
    feed->ring.targets =
        task.forecast.horizon *
        (feed->rule.plain_targets ? plain_target_floats(data->schema) : task.forecast.targets);
    WEIR_TRY(init_stretches(feed, &data->main, &feed->rule.split, err));
    if (data->census.trained_rows > 0)
        WEIR_TRY(weir_split_init(&feed->split, feed->rule.split, &data->census,
                                 data->main.window.info->rows, NULL, 0, err));
    feed->split.rule = feed->rule.split;
    const int64_t *windows = feed->stretches.periods.windows;
    memcpy(feed->split.side_rows, windows, sizeof feed->split.side_rows);
    feed->train_rows = windows[WEIR_SIDE_TRAINING];
    feed->stopping_rows = windows[WEIR_SIDE_STOPPING];
    if (weir_data_has_val(data)) {
        WEIR_TRY(init_stretches(feed, &data->val, NULL, err));
        windows = feed->val_stretches.periods.windows;
    }
    feed->val_rows = windows[WEIR_SIDE_VALIDATION];
    return WEIR_OK;
}

weir_status weir_feed_init(weir_feed *feed, weir_data *data, weir_feed_rule rule, weir_error *err) {
    if (data->features_key) rule.imaging = (weir_imaging_rule){0};
    *feed =
        (weir_feed){.data = data, .rule = rule, .augments = weir_imaging_augments(rule.imaging)};
    if (weir_data_forecasts(data)) return init_forecast(feed, err);
    weir_schema view = weir_imaging_view(rule.imaging, data->schema);
    feed->ring.inputs =
        data->features_key ? data->main.window.row_values : (int)weir_model_inputs(&view);
    feed->ring.targets =
        rule.plain_targets ? plain_target_floats(&view) : weir_schema_target_values(&view);
    feed->ring.targets *= WEIR_MAX(rule.members, 1);
    if (weir_data_is_weighted(data)) feed->weight_column = feed->ring.targets++;
    feed->ring.targets += rule.split.bags > 0;
    int64_t rows = data->main.window.info->rows;
    WEIR_TRY(weir_split_init(&feed->split, rule.split, &data->census, rows,
                             view.target_steps ? NULL : data->class_rows,
                             data->main.binding.class_codes, err));
    feed->train_rows = feed->split.side_rows[WEIR_SIDE_TRAINING];
    feed->stopping_rows = feed->split.side_rows[WEIR_SIDE_STOPPING];
    feed->val_rows = weir_data_has_val(data) ? data->val.window.info->rows
                                             : feed->split.side_rows[WEIR_SIDE_VALIDATION];
    return WEIR_OK;
}

void weir_feed_layout(weir_feed *feed, weir_plan *plan) {
    weir_arena *host = weir_plan_host(plan);
    feed->survey = (weir_survey){feed->data, &feed->split, &feed->scaling, feed->rule.bins};
    if (!weir_data_forecasts(feed->data)) weir_split_layout(&feed->split, host);
    weir_scaling_layout(&feed->scaling, feed->data->schema, host);
    weir_survey_layout(&feed->survey, host);
    weir_plan_name(plan, "split and scaling", "a bit or two for each row");
    weir_plan_allow(plan, WEIR_MEMORY_HOST, weir_audit_bytes(feed->data), "split and scaling",
                    "a look at the rows");
    weir_imaging_layout(&feed->imaging, feed->rule.imaging, feed->data->schema, feed->data->threads,
                        host);
    weir_plan_name(plan, "resizing", "room to change an image, on each thread");
    weir_plan_allow(plan, WEIR_MEMORY_HOST, (size_t)(feed->imaging.workers - 1) * WEIR_THREAD_BYTES,
                    "resizing", "its threads");
    if (feed->stretches.cutter.forecast) weir_stretches_layout(&feed->stretches, plan);
    if (feed->val_stretches.cutter.forecast) weir_stretches_layout(&feed->val_stretches, plan);
    weir_ring_layout(&feed->ring, plan);
    weir_plan_allow(plan, WEIR_MEMORY_HOST, WEIR_THREAD_BYTES, "program", "the feeder");
}

/* Steps that share a scale may be more or fewer than those of --init. */
static void settle_inputs(weir_feed *feed) {
    weir_standards inputs = feed->scaling.inputs, earlier = {0};
    if (feed->rule.inherited_inputs) earlier = *feed->rule.inherited_inputs;
    const bool shares = feed->rule.shares_scale && inputs.count > 0;
    if (shares && earlier.count > 0) inputs.count = earlier.count = 1;
    weir_standards_inherit(&inputs, &earlier, !feed->rule.keeps_bounds);
    if (shares) weir_standards_share(&inputs, feed->data->schema->shape[0]);
}

static weir_status open_forecast(weir_feed *feed, const weir_context *context, weir_error *err) {
    weir_stretches_open(&feed->stretches);
    if (weir_data_has_val(feed->data)) weir_stretches_open(&feed->val_stretches);
    WEIR_TRY(weir_stretches_survey(&feed->stretches, &feed->survey.scaler, context, err));
    weir_standards_inherit(&feed->scaling.inputs, feed->rule.inherited_inputs,
                           !feed->rule.keeps_bounds);
    weir_scaling_settle_targets(&feed->scaling, WEIR_TARGETS_STANDARDISED,
                                feed->rule.inherited_targets);
    weir_scaler_tell_strays(&feed->survey.scaler, feed->data->schema, context);
    weir_periods_tell(&feed->stretches.periods, context);
    return weir_ring_open(&feed->ring, err);
}

/* Ingest keeps a column that is the label if it may be a token. As a feature it is fed as 0. */
static void silence_copies(weir_feed *feed) {
    const weir_feed_rule *rule = &feed->rule;
    const json_t *copies = json_object_get(feed->data->schema->reading, "kept_copies");
    if (rule->vocabulary > 0 || rule->shares_scale) return;
    for (size_t i = 0; i < json_array_size(copies); i++) {
        const json_int_t at = json_integer_value(json_array_get(copies, i));
        if (at < 0 || at >= feed->scaling.inputs.count) continue;
        if (at >= rule->input_kind_count || rule->input_kinds[at] != WEIR_INPUT_CODE)
            feed->scaling.inputs.std[at] = INFINITY;
    }
}

weir_status weir_feed_open(weir_feed *feed, const weir_context *context, weir_error *err) {
    if (weir_data_forecasts(feed->data)) return open_forecast(feed, context, err);
    WEIR_TRY(weir_split_begin(&feed->split, context, err));
    feed->scaling.padding = feed->rule.padding;
    feed->survey.scaler.vocabulary = feed->rule.vocabulary;
    feed->survey.scaler.shares = feed->rule.shares_scale;
    WEIR_TRY(weir_survey_run(&feed->survey, context, err));
    WEIR_TRY(weir_scaler_check_tokens(&feed->survey.scaler, err));
    WEIR_TRY(weir_audit_classes(&feed->split, feed->data, feed->scaling.class_rows, context, err));
    settle_inputs(feed);
    weir_standards_unscale(&feed->scaling.inputs, feed->rule.input_kinds, feed->rule.input_offsets,
                           feed->rule.input_kind_count);
    silence_copies(feed);
    weir_scaling_settle_targets(&feed->scaling, feed->rule.target_scaling,
                                feed->rule.inherited_targets);
    if (!feed->rule.plain_targets)
        weir_scaler_tell_strays(&feed->survey.scaler, feed->data->schema, context);
    if (!feed->rule.plain_inputs) WEIR_TRY(weir_survey_far_cells(&feed->survey, context, err));
    if (feed->imaging.workers > 1)
        WEIR_TRY(weir_pool_open(&feed->workers, feed->imaging.workers, err));
    return weir_ring_open(&feed->ring, err);
}

/* Delivers a pass's rows from `config.skipped_rows` up to `end`. */
static weir_status deliver(weir_feed *feed, weir_data_source *source, weir_pass_config config,
                           int64_t end, weir_error *err) {
    int64_t left = config.wanted_rows = end - config.skipped_rows;
    if (left == 0) return WEIR_OK;
    weir_pass pass;
    weir_stretches *stretches = weir_data_forecasts(feed->data) ? stretches_of(feed, source) : NULL;
    config.direct = !stretches && decodes_directly(feed, &source->window);
    if (stretches)
        weir_stretches_begin_pass(stretches, config);
    else
        weir_pass_begin(&pass, &source->window, config);
    for (; left > 0; left -= feed->ring.slot_rows) {
        weir_slot *slot = NULL;
        WEIR_TRY(weir_ring_claim(&feed->ring, &slot, err));
        slot->rows = (int)WEIR_MIN(left, feed->ring.slot_rows);
        WEIR_TRY(stretches ? fill_with_windows(feed, stretches, end - left, slot, err)
                           : fill_slot(feed, &source->binding, &pass, end - left, slot, err));
        WEIR_TRY(weir_ring_publish(&feed->ring, slot, err));
    }
    return WEIR_OK;
}

static weir_subset subset_of(weir_feed *feed, const weir_data_source *source, weir_side side) {
    return weir_data_forecasts(feed->data)
               ? weir_periods_subset(&stretches_of(feed, source)->periods, side)
               : weir_split_subset(&feed->split, side);
}

static weir_status deliver_epochs(weir_feed *feed, weir_error *err) {
    weir_data *data = feed->data;
    weir_data_source *val_source = weir_data_has_val(data) ? &data->val : &data->main;
    weir_pass_config val = {subset_of(feed, val_source, WEIR_SIDE_VALIDATION)};
    weir_pass_config stopping = {subset_of(feed, &data->main, WEIR_SIDE_STOPPING)};
    int64_t share_rows = weir_feed_share_rows(feed), first = feed->rule.share.index * share_rows;
    weir_pass_config train = {.subset = subset_of(feed, &data->main, WEIR_SIDE_TRAINING),
                              .shuffled = !feed->rule.in_order,
                              .seed = feed->rule.seed,
                              .epoch = feed->start.epoch,
                              .skipped_rows = first + feed->start.rows};
    weir_feed_passes passes = feed->rule.passes;
    if (passes == WEIR_FEED_VALIDATION) val.skipped_rows = feed->start.rows;
    for (; train.epoch < feed->epochs;
         train.epoch++, train.skipped_rows = first, val.skipped_rows = 0) {
        if (passes != WEIR_FEED_VALIDATION)
            WEIR_TRY(deliver(feed, &data->main, train, first + share_rows, err));
        if (passes == WEIR_FEED_BOTH)
            WEIR_TRY(deliver(feed, &data->main, stopping, feed->stopping_rows, err));
        if (passes != WEIR_FEED_TRAINING)
            WEIR_TRY(deliver(feed, val_source, val, feed->val_rows, err));
    }
    return weir_fail(err, WEIR_STOPPED, "the feed has delivered every epoch");
}

static void run(weir_job *job, int worker) {
    (void)worker;
    weir_feed *feed = (weir_feed *)job;
    weir_error reason;
    deliver_epochs(feed, &reason);
    weir_ring_stop(&feed->ring, &reason);
}

weir_status weir_feed_pool_open(weir_pool **pool, weir_error *err) {
    return weir_pool_open(pool, 2, err); /* A pool counts the thread that waits for it. */
}

void weir_feed_start(weir_feed *feed, weir_pool *pool, weir_feed_position start, int epochs) {
    feed->job.run = run;
    feed->pool = pool;
    feed->start = start;
    feed->epochs = epochs;
    weir_ring_rewind(&feed->ring);
    weir_pool_submit(pool, &feed->job);
}

void weir_feed_stop(weir_feed *feed) {
    if (!feed->pool) return;
    weir_ring_stop(&feed->ring, &(weir_error){WEIR_STOPPED, "the feed was stopped"});
    weir_pool_wait(feed->pool, &feed->job);
}

void weir_feed_close(weir_feed *feed) {
    weir_feed_stop(feed);
    weir_pool_close(feed->workers);
    weir_split_free(&feed->split);
    *feed = (weir_feed){0};
}
