#include "pipeline/report/facts.h"
#include "pipeline/report/pages.h"
#include "pipeline/report/predictions.h"
#include "pipeline/report/trial_charts.h"
#include "pipeline/run/best.h"

static void put_trials_tile(FILE *page, const weir_roll *roll) {
    const weir_ranking *ranking = &roll->ranking;
    double wanted = weir_json_number_at(roll->description, "trials");
    weir_phrase count;
    snprintf(count.text, sizeof count, ranking->finished < wanted ? "%d of %.0f" : "%d",
             ranking->finished, wanted);
    char states[128] = "";
    for (int state = 0, length = 0; state < WEIR_TRIAL_STATES; state++)
        if (ranking->counts[state] > 0)
            length +=
                snprintf(states + length, sizeof states - length, "%s%d %s", length ? ", " : "",
                         ranking->counts[state], weir_trial_state_names[state]);
    weir_html_tile(page, "Trials", count.text, "%s on %s", *states ? states : "none finished",
                   weir_report_text(roll->description, "device"));
}

static void put_tiles(FILE *page, const weir_roll *roll) {
    const json_t *winner = json_array_get(roll->leaders, 0);
    const char *other = weir_report_other_key(roll->settings);
    fputs("<div class=tiles>\n", page);
    if (winner)
        weir_html_tile(page, roll->ranked.text,
                       weir_html_number(weir_json_number_at(winner, roll->ranked.text)).text,
                       "in the best trial, %d; %s %s", weir_ranking_winner(&roll->ranking), other,
                       weir_html_number(weir_json_number_at(winner, other)).text);
    put_trials_tile(page, roll);
    weir_report_memory_tile(page, roll->peak_bytes, json_object_get(roll->description, "plan"));
    weir_report_wait_tile(page, roll->wait_seconds, roll->train_seconds);
    fputs("</div>\n", page);
}

static const char *varied_name(const weir_roll *roll, size_t index) {
    return json_string_value(json_array_get(roll->varied, index));
}

static void put_score(FILE *page, const json_t *record, const char *key) {
    char spread_key[64];
    snprintf(spread_key, sizeof spread_key, "%s_std", key);
    double spread = weir_json_number_at(record, spread_key);
    fprintf(page, "<td class=number>%s", weir_html_number(weir_json_number_at(record, key)).text);
    if (!isnan(spread)) fprintf(page, spread < 100 ? " ± %.2g" : " ± %.0f", spread);
}

static void put_leaders(FILE *page, const weir_roll *roll) {
    const char *other = weir_report_other_key(roll->settings), *name = NULL;
    fputs("<section class=wide><h2>Leaders</h2><table>\n<tr><th>trial</th>", page);
    for (size_t i = 0; (name = varied_name(roll, i)); i++)
        weir_html_element(page, "th", "%s", name);
    weir_html_element(page, "th", "%s", roll->ranked.text);
    fprintf(page, "<th>%s<th>best epoch<th>training</tr>\n", other);
    const json_t *record = NULL;
    for (size_t place = 0; (record = json_array_get(roll->leaders, place)); place++) {
        fprintf(page, "<tr><td>%.0f</td>", weir_json_number_at(record, "trial"));
        weir_phrase room;
        for (size_t i = 0; (name = varied_name(roll, i)); i++)
            weir_html_element(
                page, "td", "%s",
                weir_setting_text(json_object_get(json_object_get(record, "settings"), name),
                                  &room));
        put_score(page, record, roll->ranked.text);
        put_score(page, record, other);
        fprintf(page, "<td>%.0f<td class=number>%s</tr>\n",
                weir_json_number_at(record, "best_epoch"),
                weir_html_duration(weir_json_number_at(record, "train_seconds")).text);
    }
    fputs("</table></section>\n", page);
}

/* A study that has grown since it last finished may have a winner that best/ lacks. */
static weir_status put_best_predictions(FILE *page, const weir_roll *roll, weir_error *err) {
    int trial = -1;
    WEIR_TRY(weir_best_trial(roll->folder, &trial, err));
    if (trial < 0 || trial != weir_ranking_winner(&roll->ranking)) return WEIR_OK;
    weir_run *run = NULL;
    WEIR_TRY(weir_best_open(&run, roll->folder, err));
    weir_status status = weir_report_predictions(page, run, err);
    weir_run_close(run);
    return status;
}

static weir_status put_study(FILE *page, const weir_roll *roll, weir_error *err) {
    put_tiles(page, roll);
    fputs("<main>\n", page);
    WEIR_TRY(weir_report_trial_curves(page, roll, err));
    const char *name = NULL;
    for (size_t i = 0; (name = varied_name(roll, i)); i++)
        WEIR_TRY(weir_report_trial_scores(page, roll, name, err));
    WEIR_TRY(put_best_predictions(page, roll, err));
    weir_report_trial_memory(page, roll);
    weir_report_trial_time(page, roll);
    if (roll->ranking.leader_count > 0) put_leaders(page, roll);
    weir_report_plan(page, json_object_get(roll->description, "plan"));
    weir_report_settings(page, roll->settings, roll->varied);
    fputs("</main>\n", page);
    if (roll->stride > 1)
        fprintf(page,
                "<footer>The charts show the leaders and one trial in %d; trials.csv has "
                "all.</footer>\n",
                roll->stride);
    return WEIR_OK;
}

weir_status weir_report_study(FILE *page, const char *folder, weir_error *err) {
    weir_roll roll;
    weir_status status = weir_roll_open(&roll, folder, err);
    if (status == WEIR_OK) status = put_study(page, &roll, err);
    weir_roll_close(&roll);
    return status;
}
