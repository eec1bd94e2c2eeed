/* A study's page. Its totals are of all trials. Of very many, only an even sample and the leaders
 * are drawn, so that the page's size is bounded. */
#include "pipeline/options.h"
#include "pipeline/report/report.h"
#include "pipeline/report/sections.h"
#include "pipeline/study/results.h"

#define MIB (1024.0 * 1024.0)
enum { MOST_DRAWN_TRIALS = 1000, MOST_CURVES = 120 };
/* Errors above this many times the best are off the chart, or they would flatten the rest. */
enum { WORST_SHOWN_RATIO = 30 };

typedef struct study_view {
    const char *folder;
    json_t *description; /* study.json */
    const json_t *settings, *varied;
    weir_phrase ranked; /* The key of the score that ranks them. */
    weir_metric metric;
    weir_ranking ranking;
    double peak_bytes, train_seconds, wait_seconds;
    int stride;              /* One trial in this many is drawn. */
    json_t *leaders, *drawn; /* Arrays of records. The winner is drawn last. */
} study_view;

static weir_status read_description(study_view *study, weir_error *err) {
    weir_path path = weir_path_of("%s/" WEIR_STUDY_FILE, study->folder);
    WEIR_TRY(weir_json_load(path.text, WEIR_STUDY_FORMAT, &study->description, err));
    study->settings = json_object_get(study->description, "settings");
    study->varied = json_object_get(study->description, "varied");
    study->ranked = weir_report_ranked_key(study->settings);
    weir_train_options options = {0};
    if (weir_option_table_set(&weir_train_table, &options.header, "metric",
                              weir_report_text(study->settings, "metric"), err) != WEIR_OK)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is ranked by a metric that this weir lacks; upgrade weir",
                         study->folder);
    study->metric = options.metric;
    return WEIR_OK;
}

/* Takes `record` over. */
static void keep(json_t **list, json_t *record) {
    json_object_del(record, "members");
    weir_json_push(list, record);
}

static weir_status read_trials(study_view *study, int trials, weir_error *err) {
    for (int trial = 0; trial < trials; trial++) {
        json_t *record = NULL;
        WEIR_TRY(weir_study_load_trial(study->folder, trial, &record, err));
        if (!record) continue;
        weir_ranking_add(&study->ranking, record, study->metric);
        study->peak_bytes = fmax(study->peak_bytes, weir_json_number_at(record, "rss_bytes"));
        study->train_seconds += weir_json_number_at(record, "train_seconds");
        study->wait_seconds += weir_json_number_at(record, "data_wait_seconds");
        if (trial % study->stride == 0)
            keep(&study->drawn, record);
        else
            json_decref(record);
    }
    return WEIR_OK;
}

static weir_status read_leaders(study_view *study, weir_error *err) {
    for (int place = 0; place < study->ranking.leader_count; place++) {
        json_t *record = NULL;
        WEIR_TRY(weir_study_load_trial(study->folder, study->ranking.leaders[place].trial, &record,
                                       err));
        if (record) keep(&study->leaders, record);
    }
    for (size_t i = json_array_size(study->drawn); i-- > 0;)
        for (int place = 0; place < study->ranking.leader_count; place++)
            if (weir_json_number_at(json_array_get(study->drawn, i), "trial") ==
                study->ranking.leaders[place].trial) {
                json_array_remove(study->drawn, i);
                break;
            }
    for (size_t place = json_array_size(study->leaders); place-- > 0;)
        weir_json_push(&study->drawn, json_incref(json_array_get(study->leaders, place)));
    return study->leaders && study->drawn ? WEIR_OK : weir_fail_memory(err);
}

static weir_status read_study(study_view *study, const char *folder, weir_error *err) {
    *study = (study_view){folder, .leaders = json_array(), .drawn = json_array()};
    WEIR_TRY(read_description(study, err));
    int trials =
        (int)fmin(WEIR_MOST_TRIALS, fmax(1, weir_json_number_at(study->description, "trials")));
    study->stride = (int)weir_divide_up(trials, MOST_DRAWN_TRIALS);
    WEIR_TRY(read_trials(study, trials, err));
    return read_leaders(study, err);
}

#define FOR_EACH_TRIAL(record, study)                                                              \
    for (size_t index = 0; ((record) = json_array_get((study)->drawn, index)); index++)

typedef struct tooltip {
    char text[512];
} tooltip;

static int trial_of(const json_t *record) { return weir_json_int_at(record, "trial"); }

static tooltip tooltip_of(const study_view *study, const json_t *record) {
    tooltip made;
    int length = snprintf(made.text, sizeof made, "trial %d, %.16s: %s %s", trial_of(record),
                          weir_report_text(record, "state"), study->ranked.text,
                          weir_html_number(weir_json_number_at(record, study->ranked.text)).text);
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach (json_object_get(record, "settings"), name, value) {
        weir_phrase room;
        if (length < (int)sizeof made)
            length += snprintf(made.text + length, sizeof made - length, ", %s=%s", name,
                               weir_setting_text(value, &room));
    }
    return made;
}

static const char *style_of(const study_view *study, const json_t *record) {
    if (trial_of(record) == weir_ranking_winner(&study->ranking)) return "second";
    weir_trial_state state = weir_record_state(record);
    return state == WEIR_TRIAL_DONE ? "main" : state == WEIR_TRIAL_PRUNED ? "rest" : "bad";
}

static void leave_out_the_worst(weir_chart_axis *axis) {
    axis->may_be_logarithmic = true;
    if (axis->low > 0) axis->high = fmin(axis->high, WORST_SHOWN_RATIO * axis->low);
}

/* Covers the curves or, once the chart is begun, draws them. */
static weir_status plot_curves(weir_chart *chart, const study_view *study, bool draws,
                               weir_error *err) {
    size_t count = json_array_size(study->drawn),
           first_leader = count - json_array_size(study->leaders);
    const json_t *record = NULL;
    FOR_EACH_TRIAL(record, study) {
        if (index < first_leader && index % (1 + count / MOST_CURVES) != 0) continue;
        weir_curve curve;
        weir_path history = weir_study_history_path(study->folder, trial_of(record), 0);
        WEIR_TRY(weir_curve_read(&curve, history.text, "val_loss", err));
        bool won = trial_of(record) == weir_ranking_winner(&study->ranking);
        if (draws)
            weir_chart_line(chart, won ? "second" : "rest", curve.points, curve.count,
                            tooltip_of(study, record).text);
        else
            weir_curve_cover(&curve, chart);
    }
    return WEIR_OK;
}

static weir_status put_trial_curves(FILE *page, const study_view *study, weir_error *err) {
    weir_chart chart = {page, weir_chart_axis_of("epoch"), weir_chart_axis_of("val_loss")};
    chart.x.whole = true;
    WEIR_TRY(plot_curves(&chart, study, false, err));
    leave_out_the_worst(&chart.y);
    bool several = weir_json_number_at(study->description, "folds") *
                       weir_json_number_at(study->description, "repeats") >
                   1;
    weir_chart_begin(&chart, "Loss by epoch%s", several ? ", in each trial's first training" : "");
    WEIR_TRY(plot_curves(&chart, study, true, err));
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
static weir_status list_names(const study_view *study, const char *name, json_t **names,
                              weir_error *err) {
    const json_t *record = NULL;
    bool numbers = true;
    FOR_EACH_TRIAL(record, study) numbers &= json_is_number(setting_of(record, name));
    if (numbers) return WEIR_OK;
    *names = json_array();
    FOR_EACH_TRIAL(record, study) {
        json_t *value = (json_t *)setting_of(record, name);
        if (value && place_of(*names, value) == (double)json_array_size(*names))
            weir_json_push(names, json_incref(value));
    }
    return *names ? WEIR_OK : weir_fail_memory(err);
}

/* The score against the varied setting `name`. */
static weir_status put_trial_scores(FILE *page, const study_view *study, const char *name,
                                    weir_error *err) {
    json_t *names = NULL;
    WEIR_TRY(list_names(study, name, &names, err));
    weir_chart chart = {page, weir_chart_axis_of(name), weir_chart_axis_of(study->ranked.text)};
    chart.x.names = names;
    chart.x.whole = chart.x.may_be_logarithmic = true;
    const json_t *record = NULL;
    FOR_EACH_TRIAL(record, study) {
        chart.x.whole &= json_is_integer(setting_of(record, name));
        weir_chart_axis_cover(&chart.x, place_of(names, setting_of(record, name)));
        weir_chart_axis_cover(&chart.y, weir_json_number_at(record, study->ranked.text));
    }
    bool gains = weir_metric_is_a_gain(study->metric);
    if (!gains) leave_out_the_worst(&chart.y);
    weir_chart_begin(&chart, "%s against %.120s", study->ranked.text, name);
    FOR_EACH_TRIAL(record, study) {
        weir_point point = {place_of(names, setting_of(record, name)),
                            weir_json_number_at(record, study->ranked.text)};
        if (isnan(point.y)) point.y = gains ? -INFINITY : INFINITY;
        weir_chart_dot(&chart, style_of(study, record), point, tooltip_of(study, record).text);
    }
    const int *counts = study->ranking.counts;
    bool failed = counts[WEIR_TRIAL_DIVERGED] + counts[WEIR_TRIAL_TOO_BIG] > 0;
    weir_chart_end(&chart, (weir_legend[]){{"second", "the best"},
                                           {"main", "done"},
                                           {"rest", counts[WEIR_TRIAL_PRUNED] ? "pruned" : NULL},
                                           {"bad", failed ? "diverged or too big" : NULL},
                                           {0}});
    json_decref(names);
    return WEIR_OK;
}

/* A chart that covers zero and every trial's value of `key`, divided by `unit`. */
static weir_chart chart_by_trial(FILE *page, const study_view *study, const char *key, double unit,
                                 const char *title) {
    weir_chart chart = {page, weir_chart_axis_of("trial"), weir_chart_axis_of(title)};
    chart.x.whole = true;
    weir_chart_axis_cover(&chart.y, 0);
    const json_t *record = NULL;
    FOR_EACH_TRIAL(record, study) {
        weir_chart_axis_cover(&chart.x, trial_of(record));
        weir_chart_axis_cover(&chart.y, weir_json_number_at(record, key) / unit);
    }
    return chart;
}

static void plot_by_trial(const weir_chart *chart, const study_view *study, const char *key,
                          double unit, const char *style) {
    const json_t *record = NULL;
    FOR_EACH_TRIAL(record, study) {
        weir_point point = {trial_of(record), weir_json_number_at(record, key) / unit};
        tooltip own;
        snprintf(own.text, sizeof own, "trial %d: %s %s", trial_of(record),
                 weir_html_number(point.y).text, chart->y.title);
        weir_chart_dot(chart, style, point, own.text);
    }
}

static void put_trial_memory(FILE *page, const study_view *study) {
    double planned =
        weir_json_number_at(json_object_get(study->description, "plan"), "host_bytes") / MIB;
    weir_chart chart = chart_by_trial(page, study, "rss_bytes", MIB, "MiB");
    weir_chart_axis_cover(&chart.y, planned);
    weir_chart_begin(&chart, "Memory as each trial ended");
    weir_chart_line(&chart, "limit", (weir_point[]){{-INFINITY, planned}, {INFINITY, planned}}, 2,
                    NULL);
    plot_by_trial(&chart, study, "rss_bytes", MIB, "main");
    weir_chart_end(
        &chart,
        (weir_legend[]){{"main", "resident, in the whole process"}, {"limit", "the plan"}, {0}});
}

static void put_trial_time(FILE *page, const study_view *study) {
    weir_chart chart = chart_by_trial(page, study, "train_seconds", 1, "seconds");
    weir_chart_begin(&chart, "Time in each trial");
    plot_by_trial(&chart, study, "train_seconds", 1, "main");
    plot_by_trial(&chart, study, "data_wait_seconds", 1, "second");
    weir_chart_end(
        &chart,
        (weir_legend[]){{"main", "training steps"}, {"second", "of which waiting for data"}, {0}});
}

static void put_trials_tile(FILE *page, const study_view *study) {
    const weir_ranking *ranking = &study->ranking;
    double wanted = weir_json_number_at(study->description, "trials");
    weir_phrase count =
        weir_phrase_of(ranking->finished < wanted ? "%d of %.0f" : "%d", ranking->finished, wanted);
    char states[128] = "";
    for (int state = 0, length = 0; state < WEIR_TRIAL_STATES; state++)
        if (ranking->counts[state] > 0)
            length +=
                snprintf(states + length, sizeof states - length, "%s%d %s", length ? ", " : "",
                         ranking->counts[state], weir_trial_state_names[state]);
    weir_html_tile(page, "Trials", count.text, "%s on %s", *states ? states : "none finished",
                   weir_report_text(study->description, "device"));
}

static void put_tiles(FILE *page, const study_view *study) {
    const json_t *winner = json_array_get(study->leaders, 0);
    const char *other = weir_report_other_key(study->settings);
    fputs("<div class=tiles>\n", page);
    if (winner)
        weir_html_tile(page, study->ranked.text,
                       weir_html_number(weir_json_number_at(winner, study->ranked.text)).text,
                       "in the best trial, %d; %s %s", weir_ranking_winner(&study->ranking), other,
                       weir_html_number(weir_json_number_at(winner, other)).text);
    put_trials_tile(page, study);
    weir_report_memory_tile(page, study->peak_bytes, json_object_get(study->description, "plan"));
    weir_report_wait_tile(page, study->wait_seconds, study->train_seconds);
    fputs("</div>\n", page);
}

static const char *varied_name(const study_view *study, size_t index) {
    return json_string_value(json_array_get(study->varied, index));
}

static void put_score(FILE *page, const json_t *record, const char *key) {
    double spread = weir_json_number_at(record, weir_phrase_of("%s_std", key).text);
    fprintf(page, "<td class=number>%s", weir_html_number(weir_json_number_at(record, key)).text);
    if (!isnan(spread)) fprintf(page, spread < 100 ? " ± %.2g" : " ± %.0f", spread);
}

static void put_leaders(FILE *page, const study_view *study) {
    const char *other = weir_report_other_key(study->settings), *name = NULL;
    fputs("<section class=wide><h2>Leaders</h2><table>\n<tr><th>trial</th>", page);
    for (size_t i = 0; (name = varied_name(study, i)); i++)
        weir_html_element(page, "th", "%s", name);
    weir_html_element(page, "th", "%s", study->ranked.text);
    fprintf(page, "<th>%s<th>best epoch<th>training</tr>\n", other);
    const json_t *record = NULL;
    for (size_t place = 0; (record = json_array_get(study->leaders, place)); place++) {
        fprintf(page, "<tr><td>%.0f</td>", weir_json_number_at(record, "trial"));
        weir_phrase room;
        for (size_t i = 0; (name = varied_name(study, i)); i++)
            weir_html_element(
                page, "td", "%s",
                weir_setting_text(json_object_get(json_object_get(record, "settings"), name),
                                  &room));
        put_score(page, record, study->ranked.text);
        put_score(page, record, other);
        fprintf(page, "<td>%.0f<td class=number>%s</tr>\n",
                weir_json_number_at(record, "best_epoch"),
                weir_html_duration(weir_json_number_at(record, "train_seconds")).text);
    }
    fputs("</table></section>\n", page);
}

static void put_ensemble(FILE *page, const study_view *study, const json_t *ensemble) {
    const json_t *trials = json_object_get(ensemble, "trials");
    const weir_phrase ranked = weir_report_ranked_key(study->settings);
    const char *keys[] = {ranked.text, weir_report_other_key(study->settings)};
    fputs("<section><h2>The ensemble</h2><table>\n<tr><th class=left>the mean of trials<td>", page);
    for (size_t i = 0; i < json_array_size(trials); i++)
        fprintf(page, i ? ", %.0f" : "%.0f", json_number_value(json_array_get(trials, i)));
    for (int i = 0; i < WEIR_COUNT(keys); i++) {
        fputs("</tr>\n<tr>", page);
        weir_html_element(page, "th class=left", "%s", keys[i]);
        weir_html_element(page, "td", "%s",
                          weir_html_number(weir_json_number_at(ensemble, keys[i])).text);
    }
    fputs(
        "</tr>\n</table><p>Each row is scored by an ensemble that other rows chose. The charts of "
        "predictions are those of the first of these trials.</p></section>\n",
        page);
}

static weir_status put_best(FILE *page, const study_view *study, const json_t *ensemble,
                            weir_error *err) {
    const json_t *first = json_array_get(json_object_get(ensemble, "trials"), 0);
    if (ensemble) put_ensemble(page, study, ensemble);
    const weir_path path = weir_path_of(ensemble ? "%s/best/trial-%lld" : "%s", study->folder,
                                        (long long)json_integer_value(first));
    weir_run *run = NULL;
    WEIR_TRY(weir_best_open(&run, path.text, err));
    const weir_status status = weir_report_predictions(page, run, err);
    weir_run_close(run);
    return status == WEIR_OK ? weir_report_explanation(page, study->folder, err) : status;
}

/* A study that has grown since it last finished may have a winner that best/ lacks. */
static weir_status put_best_predictions(FILE *page, const study_view *study, weir_error *err) {
    json_t *best = NULL;
    weir_status status = weir_best_describe(study->folder, &best, err);
    if (best && weir_json_int_at(best, "trial") == weir_ranking_winner(&study->ranking))
        status = put_best(page, study, json_object_get(best, "ensemble"), err);
    json_decref(best);
    return status;
}

static weir_status put_study(FILE *page, const study_view *study, weir_error *err) {
    put_tiles(page, study);
    fputs("<main>\n", page);
    WEIR_TRY(put_trial_curves(page, study, err));
    const char *name = NULL;
    for (size_t i = 0; (name = varied_name(study, i)); i++)
        WEIR_TRY(put_trial_scores(page, study, name, err));
    WEIR_TRY(put_best_predictions(page, study, err));
    put_trial_memory(page, study);
    put_trial_time(page, study);
    if (study->ranking.leader_count > 0) put_leaders(page, study);
    weir_report_plan(page, json_object_get(study->description, "plan"));
    weir_report_settings(page, study->settings, study->varied);
    fputs("</main>\n", page);
    if (study->stride > 1)
        fprintf(page,
                "<footer>The charts show the leaders and one trial in %d; trials.csv has "
                "all.</footer>\n",
                study->stride);
    return WEIR_OK;
}

weir_status weir_report_study(FILE *page, const char *folder, weir_error *err) {
    study_view study;
    weir_status status = read_study(&study, folder, err);
    if (status == WEIR_OK) status = put_study(page, &study, err);
    json_decref(study.description);
    json_decref(study.leaders);
    json_decref(study.drawn);
    return status;
}
