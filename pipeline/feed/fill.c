#include "pipeline/feed/fill.h"

#include <string.h>

enum { ROWS_AT_ONCE = 32 }; /* Enough for their prefetches to overlap. */

static void prepare_inputs(weir_feed *feed, const weir_binding *binding, const weir_pass *pass,
                           int64_t position, const float *x, float *inputs) {
    bool augments = pass->config.shuffled && !weir_imaging_rule_is_empty(feed->rule.imaging);
    uint64_t key = 0;
    if (augments) {
        uint64_t stream = weir_random_at(feed->rule.seed, WEIR_STREAM_AUGMENT);
        key = weir_random_at(weir_random_at(stream, pass->config.epoch), position);
    }
    weir_imaging_prepare(&feed->imaging, &feed->scaling, binding, x, augments ? &key : NULL, inputs);
}

static bool is_wanted(const weir_feed *feed, const weir_pass *pass, int64_t position) {
    if (feed->part.count == 0 || !pass->config.shuffled) return true;
    int row = (int)(position % feed->batch_rows);
    int rows = (int)WEIR_MIN(feed->batch_rows, feed->train_rows - (position - row));
    return weir_part_holds(feed->part, rows, row);
}

int weir_fill_plain_floats(const weir_schema *schema) {
    size_t bytes = schema->task == WEIR_TASK_CLASSIFICATION ? sizeof(int64_t)
                   : weir_model_predicts_float64(schema)    ? sizeof(double) + sizeof(float)
                                                            : sizeof(float);
    return schema->target_count * (int)(bytes / sizeof(float));
}

static void copy_targets(const weir_binding *binding, bool float64, const float *y, weir_slot *slot,
                         int64_t row) {
    char *to = (char *)slot->y;
    if (binding->class_of_code) {
        int64_t class = weir_binding_look_up(binding->class_of_code, binding->class_codes, y[0]);
        memcpy(to + row * sizeof class, &class, sizeof class);
        return;
    }
    float *floats = (float *)(to + (float64 ? sizeof(double) * slot->rows * binding->targets : 0));
    for (int i = 0; i < binding->targets; i++) {
        int64_t at = row * binding->targets + i;
        double value = weir_binding_target(binding, y, i);
        if (float64) memcpy(to + at * sizeof value, &value, sizeof value);
        floats[at] = (float)value;
    }
}

static void prepare_targets(const weir_feed *feed, const weir_binding *binding, const weir_pass *pass, const float *y,
                            weir_slot *slot, int64_t row) {
    if (feed->rule.plain_targets)
        copy_targets(binding, feed->scaling.targets.float64, y, slot, row);
    else
        weir_prepare_targets(&feed->scaling, binding, y, pass->config.shuffled, slot->y + row * feed->ring.targets);
}

static weir_status fail_for_rows(const weir_pass *pass, weir_error *err) {
    return weir_fail(err, WEIR_ERR_DAMAGED,
                     "%s does not hold the rows that it lists; ingest it again",
                     pass->window->info->path);
}

static weir_status fill_from_window(weir_feed *feed, const weir_binding *binding, weir_pass *pass,
                                    int64_t position, weir_slot *slot, weir_error *err) {
    for (int filled = 0, count = 0; filled < slot->rows; filled += count) {
        weir_stored_row rows[ROWS_AT_ONCE];
        int wanted = WEIR_MIN(ROWS_AT_ONCE, slot->rows - filled);
        WEIR_TRY(weir_pass_next(pass, rows, wanted, &count, err));
        if (count == 0) return fail_for_rows(pass, err);
        for (int i = 0; i < count; i++) {
            int64_t row = filled + i;
            if (!is_wanted(feed, pass, position + row)) continue;
            prepare_inputs(feed, binding, pass, position + row, rows[i].x,
                           slot->x + row * feed->ring.inputs);
            prepare_targets(feed, binding, pass, rows[i].y, slot, row);
        }
    }
    return WEIR_OK;
}

bool weir_fill_goes_direct(const weir_feed *feed, const weir_window *window) {
    return !window->resident && window->info->chunk_rows == 1 && feed->scaling.inputs.count == 0 &&
           weir_imaging_rule_is_empty(feed->rule.imaging);
}

/* The window's chunks take turns to carry a row's request and its targets. */
static weir_status fill_directly(weir_feed *feed, const weir_binding *binding, weir_pass *pass,
                                 int64_t position, weir_slot *slot, weir_error *err) {
    weir_window *window = pass->window;
    for (int64_t row = 0, asked = 0; row < slot->rows; row++) {
        for (; asked < WEIR_MIN(slot->rows, row + weir_window_depth(window)); asked++) {
            int64_t number = weir_pass_next_chunk(pass);
            if (number < 0) return fail_for_rows(pass, err);
            if (is_wanted(feed, pass, position + asked))
                weir_window_request(window, weir_window_turn(window, asked), number,
                                    slot->x + asked * feed->ring.inputs, binding->scale);
        }
        if (!is_wanted(feed, pass, position + row)) continue;
        weir_window_chunk *chunk = weir_window_turn(window, row);
        WEIR_TRY(weir_window_await(window, chunk, err));
        prepare_targets(feed, binding, pass, chunk->y, slot, row);
    }
    return WEIR_OK;
}

weir_status weir_fill_slot(weir_feed *feed, const weir_binding *binding, weir_pass *pass,
                           int64_t position, weir_slot *slot, weir_error *err) {
    if (!pass->config.direct) return fill_from_window(feed, binding, pass, position, slot, err);
    weir_status status = fill_directly(feed, binding, pass, position, slot, err);
    weir_window_settle(pass->window); /* After a failure, some rows are still on their way. */
    return status;
}
