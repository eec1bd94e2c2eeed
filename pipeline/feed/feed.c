#include "pipeline/feed/feed.h"

#include "pipeline/feed/audit.h"
#include "pipeline/feed/fill.h"

weir_status weir_feed_init(weir_feed *feed, weir_data *data, weir_feed_rule rule, weir_error *err) {
    *feed = (weir_feed){.data = data, .rule = rule};
    weir_schema view = weir_imaging_view(rule.imaging, data->schema);
    feed->ring.inputs = (int)weir_model_inputs(&view);
    feed->ring.targets = rule.plain_targets ? weir_fill_plain_floats(&view) : view.target_count;
    int64_t rows = data->main.window.info->rows;
    WEIR_TRY(weir_split_init(&feed->split, rule.split, &data->census, rows, data->class_rows,
                             data->main.binding.class_codes, err));
    feed->train_rows = feed->split.side_rows[WEIR_SIDE_TRAINING];
    feed->stopping_rows = feed->split.side_rows[WEIR_SIDE_STOPPING];
    feed->val_rows = weir_data_has_val(data) ? data->val.window.info->rows
                                             : feed->split.side_rows[WEIR_SIDE_VALIDATION];
    return WEIR_OK;
}

void weir_feed_layout(weir_feed *feed, weir_plan *plan) {
    weir_arena *host = weir_plan_host(plan);
    feed->survey = (weir_survey){feed->data, &feed->split, &feed->scaling};
    weir_split_layout(&feed->split, host);
    weir_scaling_layout(&feed->scaling, feed->data->schema, host);
    weir_survey_layout(&feed->survey, host);
    weir_plan_name(plan, "split and scaling", "a bit or two for each row");
    weir_plan_allow(plan, WEIR_MEMORY_HOST, weir_audit_bytes(feed->data), "split and scaling",
                    "a look at the rows");
    weir_imaging_layout(&feed->imaging, feed->rule.imaging, feed->data->schema, host);
    weir_plan_name(plan, "resizing", "a row of an image");
    weir_ring_layout(&feed->ring, plan);
    weir_plan_allow(plan, WEIR_MEMORY_HOST, WEIR_THREAD_BYTES, "program", "the feeder");
}

weir_status weir_feed_open(weir_feed *feed, const weir_context *context, weir_error *err) {
    WEIR_TRY(weir_split_begin(&feed->split, context, err));
    feed->survey.scaler.vocabulary = feed->rule.vocabulary;
    WEIR_TRY(weir_survey_run(&feed->survey, context, err));
    WEIR_TRY(weir_scaler_check_tokens(&feed->survey.scaler, err));
    WEIR_TRY(weir_audit_classes(&feed->split, feed->data, feed->scaling.class_rows, context, err));
    weir_standards_inherit(&feed->scaling.inputs, feed->rule.inherited_inputs,
                           !feed->rule.keeps_bounds);
    weir_scaling_settle_targets(&feed->scaling, feed->rule.target_scaling,
                                feed->rule.inherited_targets);
    if (!feed->rule.plain_targets)
        weir_scaler_tell_strays(&feed->survey.scaler, feed->data->schema, context);
    WEIR_TRY(weir_survey_far_cells(&feed->survey, context, err));
    return weir_ring_open(&feed->ring, err);
}

/* The pass's rows from those that are skipped up to `end`. */
static weir_status deliver(weir_feed *feed, weir_data_source *source, weir_pass_config config,
                           int64_t end, weir_error *err) {
    int64_t left = config.wanted_rows = end - config.skipped_rows;
    if (left == 0) return WEIR_OK;
    weir_pass pass;
    config.direct = weir_fill_goes_direct(feed, &source->window);
    weir_pass_begin(&pass, &source->window, config);
    for (; left > 0; left -= feed->ring.slot_rows) {
        weir_slot *slot = NULL;
        WEIR_TRY(weir_ring_claim(&feed->ring, &slot, err));
        slot->rows = (int)WEIR_MIN(left, feed->ring.slot_rows);
        WEIR_TRY(weir_fill_slot(feed, &source->binding, &pass, end - left, slot, err));
        WEIR_TRY(weir_ring_publish(&feed->ring, slot, err));
    }
    return WEIR_OK;
}

static weir_status deliver_epochs(weir_feed *feed, weir_error *err) {
    weir_data *data = feed->data;
    weir_data_source *val_source = weir_data_has_val(data) ? &data->val : &data->main;
    weir_pass_config val = {weir_split_subset(&feed->split, WEIR_SIDE_VALIDATION)};
    weir_pass_config stopping = {weir_split_subset(&feed->split, WEIR_SIDE_STOPPING)};
    int64_t share_rows = weir_feed_share_rows(feed), first = feed->rule.share.index * share_rows;
    weir_pass_config train = {.subset = weir_split_subset(&feed->split, WEIR_SIDE_TRAINING),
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
    return weir_pool_open(pool, 2, err); /* The first worker is whoever waits. */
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
    weir_split_free(&feed->split);
    *feed = (weir_feed){0};
}
