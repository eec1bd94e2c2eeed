#include "pipeline/study/results.h"

#include <string.h>

#include "pipeline/study/trial.h"

const char *const weir_trial_state_names[] = {"done", "pruned", "diverged", "too_big"};

static weir_moments moments_of(const weir_member *members, int count, weir_metric metric) {
    weir_moments moments = {0};
    for (int i = 0; i < count; i++) weir_moments_add(&moments, members[i].best.val.of[metric]);
    return moments;
}

double weir_members_cost(const weir_member *members, int count, weir_metric metric) {
    weir_moments moments = moments_of(members, count, metric);
    return weir_metric_cost(metric, weir_moments_mean(&moments));
}

static void put_scores(json_t **record, const weir_member *members, int count) {
    for (int metric = 0; metric < WEIR_METRIC_COUNT; metric++) {
        weir_moments moments = moments_of(members, count, metric);
        if (isnan(weir_moments_mean(&moments))) continue;
        weir_phrase key = weir_metric_key(metric);
        weir_json_put(record, key.text, weir_json_number(weir_moments_mean(&moments)));
        if (count == 1) continue;
        char spread[sizeof key + 4];
        snprintf(spread, sizeof spread, "%s_std", key.text);
        weir_json_put(record, spread, weir_json_number(sqrt(weir_moments_variance(&moments))));
    }
}

static int best_repeat(const weir_space *space, const weir_member *members) {
    int best = 0;
    double least = INFINITY;
    for (int repeat = 0; repeat < space->repeats; repeat++, members += space->folds) {
        double cost = weir_members_cost(members, space->folds, space->base.metric);
        if (cost >= least) continue;
        least = cost;
        best = repeat;
    }
    return best;
}

static void put_outcome(json_t **record, const weir_space *space, const weir_member *members) {
    int count = weir_space_members(space);
    double epochs = 0, best_epochs = 0;
    json_t *list = json_array();
    for (const weir_member *at = members; at < members + count; at++) {
        epochs += at->position.epoch;
        best_epochs += at->best.number;
        json_t *json = json_pack("{si si si si}", "fold", at->number % space->folds, "repeat",
                                 at->number / space->folds, "epochs", at->position.epoch,
                                 "best_epoch", at->best.number);
        weir_epoch_describe(&at->best, &json);
        weir_json_push(&list, json);
    }
    put_scores(record, members, count);
    weir_json_put(record, "trained_epochs", json_integer(llround(epochs / count)));
    weir_json_put(record, "best_epoch", json_integer(llround(best_epochs / count)));
    weir_json_put(record, "best_repeat", json_integer(best_repeat(space, members)));
    weir_json_put(record, "members", list);
}

json_t *weir_record_make(const weir_space *space, const weir_member *members,
                         weir_trial_state state) {
    json_t *record = json_pack("{si si ss so sn}", "format", space->data->format, "trial",
                               members->trial, "state", weir_trial_state_names[state], "settings",
                               weir_trial_values_to_json(space, members->trial), "val_loss");
    if (state == WEIR_TRIAL_DONE || state == WEIR_TRIAL_PRUNED)
        put_outcome(&record, space, members);
    double train_seconds = 0, wait_seconds = 0;
    for (int i = 0; i < weir_space_members(space); i++) {
        train_seconds += members[i].train_seconds;
        wait_seconds += members[i].wait_seconds;
    }
    weir_json_put(&record, "train_seconds", json_real(round(train_seconds * 1e4) / 1e4));
    weir_json_put(&record, "data_wait_seconds", json_real(round(wait_seconds * 1e4) / 1e4));
    weir_json_put(&record, "rss_bytes", json_integer((json_int_t)weir_host_resident_bytes()));
    return record;
}

weir_trial_state weir_record_state(const json_t *record) {
    const char *name = weir_json_text_at(record, "state");
    weir_trial_state state = 0;
    while (state < WEIR_TRIAL_STATES && strcmp(weir_trial_state_names[state], name) != 0) state++;
    return state;
}

double weir_record_cost(const json_t *record, weir_metric metric) {
    double value = weir_json_number_at(record, weir_metric_key(metric).text);
    return weir_record_state(record) == WEIR_TRIAL_DONE && !isnan(value)
               ? weir_metric_cost(metric, value)
               : INFINITY;
}
