#include "pipeline/study/results.h"

#include <string.h>

#include "base/csv.h"

const char *const weir_trial_state_names[] = {"done", "pruned", "diverged", "too_big"};

static weir_moments moments_of(const weir_training *trainings, int count, weir_metric metric) {
    weir_moments moments = {0};
    for (int i = 0; i < count; i++) weir_moments_add(&moments, trainings[i].best.val.of[metric]);
    return moments;
}

double weir_trainings_cost(const weir_training *trainings, int count, weir_metric metric) {
    weir_moments moments = moments_of(trainings, count, metric);
    return weir_metric_cost(metric, weir_moments_mean(&moments));
}

static void put_scores(json_t **record, const weir_training *trainings, int count) {
    for (int metric = 0; metric < WEIR_METRIC_COUNT; metric++) {
        weir_moments moments = moments_of(trainings, count, metric);
        if (isnan(weir_moments_mean(&moments))) continue;
        weir_phrase key = weir_metric_key(metric);
        weir_json_put(record, key.text, weir_json_number(weir_moments_mean(&moments)));
        if (count == 1) continue;
        weir_json_put(record, weir_phrase_of("%s_std", key.text).text,
                      weir_json_number(sqrt(weir_moments_variance(&moments))));
    }
}

static int best_repeat(const weir_space *space, const weir_training *trainings) {
    int best = 0;
    double least = INFINITY;
    for (int repeat = 0; repeat < space->repeats; repeat++, trainings += space->folds) {
        double cost = weir_trainings_cost(trainings, space->folds, space->base.metric);
        if (cost >= least) continue;
        least = cost;
        best = repeat;
    }
    return best;
}

static void put_outcome(json_t **record, const weir_space *space, const weir_training *trainings) {
    int count = weir_space_trainings(space);
    double epochs = 0, best_epochs = 0;
    json_t *list = json_array();
    for (const weir_training *at = trainings; at < trainings + count; at++) {
        epochs += at->position.epoch;
        best_epochs += at->best.number;
        json_t *json = json_pack("{si si si si}", "fold", at->number % space->folds, "repeat",
                                 at->number / space->folds, "epochs", at->position.epoch,
                                 "best_epoch", at->best.number);
        weir_epoch_describe(&at->best, &json);
        weir_json_push(&list, json);
    }
    put_scores(record, trainings, count);
    weir_json_put(record, "trained_epochs", json_integer(llround(epochs / count)));
    weir_json_put(record, "best_epoch", json_integer(llround(best_epochs / count)));
    weir_json_put(record, "best_repeat", json_integer(best_repeat(space, trainings)));
    weir_json_put(record, "members", list);
}

json_t *weir_record_make(const weir_space *space, const weir_training *trainings,
                         weir_trial_state state) {
    json_t *record = json_pack("{si si ss so sn}", "format", space->data->format, "trial",
                               trainings->trial, "state", weir_trial_state_names[state], "settings",
                               weir_trial_values_to_json(space, trainings->trial), "val_loss");
    if (state == WEIR_TRIAL_DONE || state == WEIR_TRIAL_PRUNED)
        put_outcome(&record, space, trainings);
    double train_seconds = 0, wait_seconds = 0;
    for (int i = 0; i < weir_space_trainings(space); i++) {
        train_seconds += trainings[i].train_seconds;
        wait_seconds += trainings[i].wait_seconds;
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

/* Infinite unless the trial is done. */
static double record_cost(const json_t *record, weir_metric metric) {
    double value = weir_json_number_at(record, weir_metric_key(metric).text);
    return weir_record_state(record) == WEIR_TRIAL_DONE && !isnan(value)
               ? weir_metric_cost(metric, value)
               : INFINITY;
}

enum { MOST_COLUMNS = 2 * WEIR_METRIC_COUNT + 5 };

/* The keys of a record that become columns, after the varied names. */
typedef struct columns {
    weir_phrase keys[MOST_COLUMNS];
    int count;
} columns;

int weir_leaders_compare(const void *left, const void *right) {
    const weir_leader *a = left, *b = right;
    return a->cost != b->cost ? (a->cost > b->cost) - (a->cost < b->cost) : a->trial - b->trial;
}

void weir_ranking_add(weir_ranking *ranking, const json_t *record, weir_metric metric) {
    weir_trial_state state = weir_record_state(record);
    ranking->finished++;
    if (state < WEIR_TRIAL_STATES) ranking->counts[state]++;
    weir_leader leader = {weir_json_int_at(record, "trial"), record_cost(record, metric)};
    if (isinf(leader.cost)) return;
    int at = ranking->leader_count;
    if (at < WEIR_MOST_LEADERS) ranking->leader_count++;
    for (; at > 0 && weir_leaders_compare(&leader, &ranking->leaders[at - 1]) < 0; at--)
        if (at < WEIR_MOST_LEADERS) ranking->leaders[at] = ranking->leaders[at - 1];
    if (at < WEIR_MOST_LEADERS) ranking->leaders[at] = leader;
}

static void add_column(columns *list, const char *key, const char *suffix) {
    snprintf(list->keys[list->count++].text, sizeof(weir_phrase), "%.32s%s", key, suffix);
}

static columns list_columns(const weir_space *space) {
    static const char *const figures[] = {WEIR_TRIAL_FIGURES};
    columns list = {0};
    add_column(&list, "state", "");
    for (weir_metric metric = 0; (int)metric < WEIR_METRIC_COUNT; metric++) {
        bool measured = weir_metric_ranks(metric) ? space->base.metric == metric
                                                  : weir_metric_suits(metric, space->data->schema);
        if (!measured) continue;
        add_column(&list, weir_metric_key(metric).text, "");
        if (weir_space_trainings(space) > 1)
            add_column(&list, weir_metric_key(metric).text, "_std");
    }
    for (int i = 0; i < WEIR_COUNT(figures); i++) add_column(&list, figures[i], "");
    return list;
}

static void put_value(weir_csv *csv, const json_t *value) {
    weir_phrase room;
    weir_csv_text(csv, value && !json_is_null(value) ? weir_setting_text(value, &room) : "");
}

static void put_row(weir_csv *csv, const weir_space *space, const columns *list,
                    const json_t *record) {
    put_value(csv, json_object_get(record, "trial"));
    for (int i = 0; i < space->dimension_count; i++)
        put_value(csv,
                  json_object_get(json_object_get(record, "settings"), space->dimensions[i].name));
    for (int i = 0; i < list->count; i++)
        put_value(csv, json_object_get(record, list->keys[i].text));
    weir_csv_end_row(csv);
}

static weir_status put_table(weir_ranking *ranking, const weir_study_folder *folder, FILE *stream,
                             weir_error *err) {
    const weir_space *space = folder->space;
    columns list = list_columns(space);
    weir_csv csv = {stream};
    weir_csv_text(&csv, "trial");
    for (int i = 0; i < space->dimension_count; i++) weir_csv_text(&csv, space->dimensions[i].name);
    for (int i = 0; i < list.count; i++) weir_csv_text(&csv, list.keys[i].text);
    weir_csv_end_row(&csv);
    for (int trial = 0; trial < space->trials; trial++) {
        json_t *record = NULL;
        WEIR_TRY(weir_study_load_trial(folder->path.text, trial, &record, err));
        if (!record) continue;
        weir_ranking_add(ranking, record, space->base.metric);
        put_row(&csv, space, &list, record);
        json_decref(record);
    }
    return WEIR_OK;
}

weir_status weir_ranking_rebuild(weir_ranking *ranking, const weir_study_folder *folder,
                                 weir_error *err) {
    *ranking = (weir_ranking){0};
    weir_draft draft;
    WEIR_TRY(weir_draft_open(&draft, weir_path_of("%s/trials.csv", folder->path.text).text, err));
    return weir_draft_close(&draft, put_table(ranking, folder, draft.stream, err), err);
}
