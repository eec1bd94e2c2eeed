#include "pipeline/report/roll.h"

#include "pipeline/options.h"
#include "pipeline/report/facts.h"

enum { MOST_DRAWN_TRIALS = 1000 };

static weir_status read_description(weir_roll *roll, weir_error *err) {
    weir_path path = weir_path_of("%s/" WEIR_STUDY_FILE, roll->folder);
    WEIR_TRY(weir_json_load(path.text, WEIR_STUDY_FORMAT, &roll->description, err));
    roll->settings = json_object_get(roll->description, "settings");
    roll->varied = json_object_get(roll->description, "varied");
    roll->ranked = weir_report_ranked_key(roll->settings);
    weir_train_options options = {.header.size_bytes = sizeof options};
    if (weir_option_table_set(&weir_train_table, &options.header, "metric",
                              weir_report_text(roll->settings, "metric"), err) != WEIR_OK)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is ranked by a metric that this weir lacks; upgrade weir",
                         roll->folder);
    roll->metric = options.metric;
    return WEIR_OK;
}

/* Takes `record` over. */
static void keep(json_t **list, json_t *record) {
    json_object_del(record, "members");
    weir_json_push(list, record);
}

static weir_status read_trials(weir_roll *roll, int trials, weir_error *err) {
    for (int trial = 0; trial < trials; trial++) {
        json_t *record = NULL;
        WEIR_TRY(weir_study_load_trial(roll->folder, trial, &record, err));
        if (!record) continue;
        weir_ranking_add(&roll->ranking, record, roll->metric);
        roll->peak_bytes = fmax(roll->peak_bytes, weir_json_number_at(record, "rss_bytes"));
        roll->train_seconds += weir_json_number_at(record, "train_seconds");
        roll->wait_seconds += weir_json_number_at(record, "data_wait_seconds");
        if (trial % roll->stride == 0)
            keep(&roll->drawn, record);
        else
            json_decref(record);
    }
    return WEIR_OK;
}

static weir_status read_leaders(weir_roll *roll, weir_error *err) {
    for (int place = 0; place < roll->ranking.leader_count; place++) {
        json_t *record = NULL;
        WEIR_TRY(
            weir_study_load_trial(roll->folder, roll->ranking.leaders[place].trial, &record, err));
        if (record) keep(&roll->leaders, record);
    }
    for (size_t i = json_array_size(roll->drawn); i-- > 0;)
        for (int place = 0; place < roll->ranking.leader_count; place++)
            if (weir_json_number_at(json_array_get(roll->drawn, i), "trial") ==
                roll->ranking.leaders[place].trial) {
                json_array_remove(roll->drawn, i);
                break;
            }
    for (size_t place = json_array_size(roll->leaders); place-- > 0;)
        weir_json_push(&roll->drawn, json_incref(json_array_get(roll->leaders, place)));
    return roll->leaders && roll->drawn ? WEIR_OK : weir_fail_memory(err);
}

weir_status weir_roll_open(weir_roll *roll, const char *folder, weir_error *err) {
    *roll = (weir_roll){folder, .leaders = json_array(), .drawn = json_array()};
    WEIR_TRY(read_description(roll, err));
    int trials =
        (int)fmin(WEIR_MOST_TRIALS, fmax(1, weir_json_number_at(roll->description, "trials")));
    roll->stride = (int)weir_divide_up(trials, MOST_DRAWN_TRIALS);
    WEIR_TRY(read_trials(roll, trials, err));
    return read_leaders(roll, err);
}

void weir_roll_close(weir_roll *roll) {
    json_decref(roll->description);
    json_decref(roll->leaders);
    json_decref(roll->drawn);
}
