/* What a model's probabilities are worth, over the validation rows of all its folds. */
#include "pipeline/report/sections.h"
#include "pipeline/score/reliability.h"

static weir_chart chart_of_shares(FILE *page, const char *across, const char *up) {
    weir_chart chart = {page, weir_chart_axis_of(across), weir_chart_axis_of(up)};
    chart.x.low = chart.y.low = 0;
    chart.x.high = chart.y.high = 1;
    return chart;
}

static void put_calibration(FILE *page, const weir_run *first) {
    weir_point sums[WEIR_RELIABILITY_BINS] = {0}, points[WEIR_RELIABILITY_BINS];
    double weights[WEIR_RELIABILITY_BINS] = {0}, total = 0, gaps = 0;
    for (const weir_run *run = first; run; run = run->next) {
        const json_t *bins = json_object_get(run->validation, "calibration");
        for (size_t i = 0; i < json_array_size(bins); i++) {
            const json_t *bin = json_array_get(bins, i);
            const double place = round(weir_json_number_at(bin, "up_to") * WEIR_RELIABILITY_BINS),
                         weight = weir_json_number_at(bin, "weight");
            if (!(place >= 1 && place <= WEIR_RELIABILITY_BINS && weight > 0)) continue;
            weights[(int)place - 1] += weight;
            sums[(int)place - 1].x += weight * weir_json_number_at(bin, "predicted");
            sums[(int)place - 1].y += weight * weir_json_number_at(bin, "actual");
        }
    }
    int count = 0;
    for (int i = 0; i < WEIR_RELIABILITY_BINS; i++) {
        if (weights[i] == 0) continue;
        points[count++] = (weir_point){sums[i].x / weights[i], sums[i].y / weights[i]};
        total += weights[i];
        gaps += fabs(sums[i].x - sums[i].y);
    }
    if (count == 0) return;
    weir_chart chart = chart_of_shares(
        page, first->scaling.classes > 2 ? "probability of the likeliest class" : "probability",
        "share that came true");
    weir_chart_begin(&chart, "Calibration %s: off by %.3f", weir_report_rows_name(first),
                     gaps / total);
    weir_chart_line(&chart, "limit", (weir_point[]){{0, 0}, {1, 1}}, 2, NULL);
    weir_chart_line(&chart, "main", points, count, NULL);
    for (int i = 0, point = 0; i < WEIR_RELIABILITY_BINS; i++)
        if (weights[i] > 0)
            weir_chart_dot(&chart, "main", points[point++],
                           weir_phrase_of("%.1f%% of all", 100 * weights[i] / total).text);
    weir_chart_end(&chart,
                   (weir_legend[]){{"main", "the model"}, {"limit", "true probabilities"}, {0}});
}

static void put_precision(FILE *page, const weir_run *first) {
    weir_moments areas = {0};
    for (const weir_run *run = first; run; run = run->next)
        if (isfinite(weir_json_number_at(run->validation, "pr_auc")))
            weir_moments_add(&areas, weir_json_number_at(run->validation, "pr_auc"));
    if (areas.count == 0) return;
    weir_chart chart = chart_of_shares(page, "recall", "precision");
    weir_chart_begin(&chart, "Precision and recall %s: PR-AUC %.3f", weir_report_rows_name(first),
                     weir_moments_mean(&areas));
    for (const weir_run *run = first; run; run = run->next) {
        const json_t *pairs = json_object_get(run->validation, "precision_recall");
        weir_curve curve = {.count = (int)WEIR_MIN(json_array_size(pairs), WEIR_MOST_CURVE_POINTS)};
        for (int i = 0; i < curve.count; i++)
            curve.points[i] =
                (weir_point){json_number_value(json_array_get(json_array_get(pairs, i), 0)),
                             json_number_value(json_array_get(json_array_get(pairs, i), 1))};
        weir_chart_line(&chart, "main", curve.points, curve.count, NULL);
    }
    weir_chart_end(
        &chart, (weir_legend[]){{"main", first->next ? "each fold" : "the positive class"}, {0}});
}

static double mean_of_label(const weir_run *run, size_t label, const char *key) {
    weir_moments moments = {0};
    for (; run; run = run->next) {
        const double value = weir_json_number_at(
            json_array_get(json_object_get(run->validation, "labels"), label), key);
        if (isfinite(value)) weir_moments_add(&moments, value);
    }
    return weir_moments_mean(&moments);
}

static void put_labels(FILE *page, const weir_run *first) {
    enum { MOST_LISTED = 100 };
    static const char *const keys[] = {"recall", "precision", "f1", "pr_auc"};
    const json_t *labels = json_object_get(first->validation, "labels");
    if (!labels) return;
    fputs("<section>", page);
    weir_html_element(page, "h2", "%s %s",
                      json_array_size(labels) > MOST_LISTED ? "The first labels" : "Labels",
                      weir_report_rows_name(first));
    fputs("<table><tr><th class=left>label<th>recall<th>precision<th>F1<th>PR-AUC</tr>\n", page);
    for (size_t i = 0; i < WEIR_MIN(json_array_size(labels), MOST_LISTED); i++) {
        fputs("<tr>", page);
        weir_html_element(page, "td class=left", "%s",
                          weir_report_text(json_array_get(labels, i), "name"));
        for (int key = 0; key < WEIR_COUNT(keys); key++)
            weir_html_element(page, "td", "%s",
                              weir_html_number(mean_of_label(first, i, keys[key])).text);
        fputs("</tr>\n", page);
    }
    fputs("</table></section>\n", page);
}

void weir_report_probabilities(FILE *page, const weir_run *first) {
    put_labels(page, first);
    put_precision(page, first);
    put_calibration(page, first);
}
