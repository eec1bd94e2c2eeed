#include "pipeline/report/trial_charts.h"

#include "pipeline/report/curve.h"
#include "pipeline/report/facts.h"

#define MIB (1024.0 * 1024.0)
enum {
    MOST_CURVES = 120,
    WORST_SHOWN_RATIO =
        30, /* Of an error to the best. One that all but diverged would flatten the rest. */
};

#define FOR_EACH_TRIAL(record, roll)                                                               \
    for (size_t index = 0; ((record) = json_array_get((roll)->drawn, index)); index++)

typedef struct hint {
    char text[512];
} hint;

static int trial_of(const json_t *record) { return weir_json_int_at(record, "trial"); }

static hint hint_of(const weir_roll *roll, const json_t *record) {
    hint made;
    int length = snprintf(made.text, sizeof made, "trial %d, %.16s: %s %s", trial_of(record),
                          weir_report_text(record, "state"), roll->ranked.text,
                          weir_html_number(weir_json_number_at(record, roll->ranked.text)).text);
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach(json_object_get(record, "settings"), name, value) {
        weir_phrase room;
        if (length < (int)sizeof made)
            length += snprintf(made.text + length, sizeof made - length, ", %s=%s", name,
                               weir_setting_text(value, &room));
    }
    return made;
}

static const char *look_of(const weir_roll *roll, const json_t *record) {
    if (trial_of(record) == weir_ranking_winner(&roll->ranking)) return "second";
    weir_trial_state state = weir_record_state(record);
    return state == WEIR_TRIAL_DONE ? "main" : state == WEIR_TRIAL_PRUNED ? "rest" : "bad";
}

static void leave_out_the_worst(weir_ruler *ruler) {
    ruler->may_be_logarithmic = true;
    if (ruler->low > 0) ruler->high = fmin(ruler->high, WORST_SHOWN_RATIO * ruler->low);
}

/* Covers the curves or, once the chart is begun, draws them. */
static weir_status plot_curves(weir_chart *chart, const weir_roll *roll, bool draws,
                               weir_error *err) {
    size_t count = json_array_size(roll->drawn),
           first_leader = count - json_array_size(roll->leaders);
    const json_t *record = NULL;
    FOR_EACH_TRIAL(record, roll) {
        if (index < first_leader && index % (1 + count / MOST_CURVES) != 0) continue;
        weir_curve curve;
        weir_path history = weir_study_history_path(roll->folder, trial_of(record), 0);
        WEIR_TRY(weir_curve_read(&curve, history.text, "val_loss", err));
        bool won = trial_of(record) == weir_ranking_winner(&roll->ranking);
        if (draws)
            weir_chart_line(chart, won ? "second" : "rest", curve.points, curve.count,
                            hint_of(roll, record).text);
        else
            weir_curve_cover(&curve, chart);
    }
    return WEIR_OK;
}

weir_status weir_report_trial_curves(FILE *page, const weir_roll *roll, weir_error *err) {
    weir_chart chart = {page, weir_ruler_of("epoch"), weir_ruler_of("val_loss")};
    chart.x.whole = true;
    WEIR_TRY(plot_curves(&chart, roll, false, err));
    leave_out_the_worst(&chart.y);
    bool several = weir_json_number_at(roll->description, "folds") *
                       weir_json_number_at(roll->description, "repeats") >
                   1;
    weir_chart_begin(&chart, "Loss by epoch%s", several ? ", in each trial's first training" : "");
    WEIR_TRY(plot_curves(&chart, roll, true, err));
    weir_chart_end(&chart, (weir_legend[]){{"second", "the best"}, {"rest", "other trials"}, {0}});
    return WEIR_OK;
}

static const json_t *setting_of(const json_t *record, const char *name) {
    return json_object_get(json_object_get(record, "settings"), name);
}

/* The place of `value` among `names`, or else the number that it is. */
static double place_of(const json_t *names, const json_t *value) {
    if (!names) return json_number_value(value);
    size_t place = 0;
    while (place < json_array_size(names) && !json_equal(json_array_get(names, place), value))
        place++;
    return (double)place;
}

/* `*names` stays NULL if all the values are numbers. */
static weir_status list_names(const weir_roll *roll, const char *name, json_t **names,
                              weir_error *err) {
    const json_t *record = NULL;
    bool numbers = true;
    FOR_EACH_TRIAL(record, roll) numbers &= json_is_number(setting_of(record, name));
    if (numbers) return WEIR_OK;
    *names = json_array();
    FOR_EACH_TRIAL(record, roll) {
        json_t *value = (json_t *)setting_of(record, name);
        if (value && place_of(*names, value) == (double)json_array_size(*names))
            weir_json_push(names, json_incref(value));
    }
    return *names ? WEIR_OK : weir_fail_memory(err);
}

weir_status weir_report_trial_scores(FILE *page, const weir_roll *roll, const char *name,
                                     weir_error *err) {
    json_t *names = NULL;
    WEIR_TRY(list_names(roll, name, &names, err));
    weir_chart chart = {page, weir_ruler_of(name), weir_ruler_of(roll->ranked.text)};
    chart.x.names = names;
    chart.x.whole = chart.x.may_be_logarithmic = true;
    const json_t *record = NULL;
    FOR_EACH_TRIAL(record, roll) {
        chart.x.whole &= json_is_integer(setting_of(record, name));
        weir_ruler_cover(&chart.x, place_of(names, setting_of(record, name)));
        weir_ruler_cover(&chart.y, weir_json_number_at(record, roll->ranked.text));
    }
    bool gains = weir_metric_is_a_gain(roll->metric);
    if (!gains) leave_out_the_worst(&chart.y);
    weir_chart_begin(&chart, "%s against %.120s", roll->ranked.text, name);
    FOR_EACH_TRIAL(record, roll) {
        weir_point point = {place_of(names, setting_of(record, name)),
                            weir_json_number_at(record, roll->ranked.text)};
        if (isnan(point.y)) point.y = gains ? -INFINITY : INFINITY;
        weir_chart_dot(&chart, look_of(roll, record), point, hint_of(roll, record).text);
    }
    const int *counts = roll->ranking.counts;
    bool failed = counts[WEIR_TRIAL_DIVERGED] + counts[WEIR_TRIAL_TOO_BIG] > 0;
    weir_chart_end(&chart, (weir_legend[]){{"second", "the best"},
                                           {"main", "done"},
                                           {"rest", counts[WEIR_TRIAL_PRUNED] ? "pruned" : NULL},
                                           {"bad", failed ? "diverged or too big" : NULL},
                                           {0}});
    json_decref(names);
    return WEIR_OK;
}

/* With room for `key` of every trial, in `unit`s, from zero up. */
static weir_chart chart_by_trial(FILE *page, const weir_roll *roll, const char *key, double unit,
                                 const char *title) {
    weir_chart chart = {page, weir_ruler_of("trial"), weir_ruler_of(title)};
    chart.x.whole = true;
    weir_ruler_cover(&chart.y, 0);
    const json_t *record = NULL;
    FOR_EACH_TRIAL(record, roll) {
        weir_ruler_cover(&chart.x, trial_of(record));
        weir_ruler_cover(&chart.y, weir_json_number_at(record, key) / unit);
    }
    return chart;
}

static void plot_by_trial(const weir_chart *chart, const weir_roll *roll, const char *key,
                          double unit, const char *look) {
    const json_t *record = NULL;
    FOR_EACH_TRIAL(record, roll) {
        weir_point point = {trial_of(record), weir_json_number_at(record, key) / unit};
        hint own;
        snprintf(own.text, sizeof own, "trial %d: %s %s", trial_of(record),
                 weir_html_number(point.y).text, chart->y.title);
        weir_chart_dot(chart, look, point, own.text);
    }
}

void weir_report_trial_memory(FILE *page, const weir_roll *roll) {
    double planned =
        weir_json_number_at(json_object_get(roll->description, "plan"), "host_bytes") / MIB;
    weir_chart chart = chart_by_trial(page, roll, "rss_bytes", MIB, "MiB");
    weir_ruler_cover(&chart.y, planned);
    weir_chart_begin(&chart, "Memory as each trial ended");
    weir_chart_line(&chart, "limit", (weir_point[]){{-INFINITY, planned}, {INFINITY, planned}}, 2,
                    NULL);
    plot_by_trial(&chart, roll, "rss_bytes", MIB, "main");
    weir_chart_end(
        &chart,
        (weir_legend[]){{"main", "resident, in the whole process"}, {"limit", "the plan"}, {0}});
}

void weir_report_trial_time(FILE *page, const weir_roll *roll) {
    weir_chart chart = chart_by_trial(page, roll, "train_seconds", 1, "seconds");
    weir_chart_begin(&chart, "Time in each trial");
    plot_by_trial(&chart, roll, "train_seconds", 1, "main");
    plot_by_trial(&chart, roll, "data_wait_seconds", 1, "second");
    weir_chart_end(
        &chart,
        (weir_legend[]){{"main", "training steps"}, {"second", "of which waiting for data"}, {0}});
}
