/* A forecast's charts: its error at each step ahead, and a few forecasts over what happened. */
#include "pipeline/report/sections.h"

enum { MOST_POINTS = 256, MOST_EXAMPLES = 6 };

/* ---- The error at each step ahead ------------------------------------------------------------ */

/* That of all folds together. `baseline` is its key, or NULL for the model. */
static weir_point error_at(const weir_run *run, size_t index, const char *baseline) {
    double sum = 0, values = 0, ahead = NAN;
    for (; run; run = run->next) {
        const json_t *step = json_array_get(json_object_get(run->validation, "steps"), index);
        const double count = weir_json_number_at(step, "values");
        if (!(count > 0)) continue;
        sum +=
            count * weir_json_number_at(baseline ? json_object_get(step, baseline) : step, "mae");
        values += count;
        ahead = weir_json_number_at(step, "step");
    }
    return (weir_point){ahead, sum / values};
}

static void put_errors(FILE *page, const weir_run *run) {
    static const char *const keys[] = {"baseline", "seasonal_baseline", NULL};
    weir_legend legend[] = {
        {"rest", "the last value"}, {"second", "a season earlier"}, {"main", "the model"}, {0}};
    const size_t steps = json_array_size(json_object_get(run->validation, "steps"));
    weir_curve curves[WEIR_COUNT(keys)] = {0};
    weir_chart chart = {page, weir_chart_axis_of("steps ahead"),
                        weir_chart_axis_of("mean absolute error")};
    chart.x.whole = true;
    weir_chart_axis_cover(&chart.y, 0);
    for (int i = 0; i < WEIR_COUNT(keys); i++) {
        for (size_t step = 0; step < WEIR_MIN(steps, WEIR_MOST_CURVE_POINTS); step++) {
            const weir_point point = error_at(run, step, keys[i]);
            if (isfinite(point.x + point.y)) curves[i].points[curves[i].count++] = point;
        }
        weir_curve_cover(&curves[i], &chart);
        if (curves[i].count == 0) legend[i].meaning = NULL;
    }
    weir_chart_begin(&chart, "Error by step ahead, %s",
                     run->next ? "out of fold" : "in validation");
    for (int i = 0; i < WEIR_COUNT(keys); i++)
        weir_chart_line(&chart, legend[i].style, curves[i].points, curves[i].count,
                        legend[i].meaning);
    weir_chart_end(&chart, legend);
}

void weir_report_intervals(FILE *page, const weir_run *first) {
    const json_t *intervals = json_object_get(first->validation, "intervals");
    if (json_array_size(intervals) == 0) return;
    fputs("<section><h2>Intervals</h2><table>\n<tr><th class=left>quantiles<th>should cover"
          "<th>covered<th>mean width</tr>\n",
          page);
    for (size_t i = 0; i < json_array_size(intervals); i++) {
        double values = 0, covered = 0, width = 0;
        for (const weir_run *run = first; run; run = run->next) {
            const json_t *own = json_array_get(json_object_get(run->validation, "intervals"), i);
            const double count = weir_json_number_at(run->validation, "values");
            values += count;
            covered += count * weir_json_number_at(own, "coverage");
            width += count * weir_json_number_at(own, "width");
        }
        const double low = weir_json_number_at(json_array_get(intervals, i), "low"),
                     high = weir_json_number_at(json_array_get(intervals, i), "high");
        fprintf(page, "<tr><td class=left>%g to %g<td>%.4g%%<td>%.1f%%<td>%s</tr>\n", low, high,
                100 * (high - low), 100 * covered / values, weir_html_number(width / values).text);
    }
    fputs("</table></section>\n", page);
}

/* ---- Examples ------------------------------------------------------------------------------- */

/* A list's values as points, with NaN for a gap. The first lies `first` strides after the origin.
 */
static int read_points(const json_t *list, int first, double stride, weir_point *points) {
    const int count = (int)WEIR_MIN(json_array_size(list), MOST_POINTS);
    for (int i = 0; i < count; i++)
        points[i] =
            (weir_point){(first + i) * stride, weir_json_number_value(json_array_get(list, i))};
    return count;
}

static void cover(weir_chart *chart, const weir_point *points, int count) {
    for (int i = 0; i < count; i++) {
        weir_chart_axis_cover(&chart->x, points[i].x);
        weir_chart_axis_cover(&chart->y, points[i].y);
    }
}

static void draw_with_gaps(const weir_chart *chart, const char *style, const weir_point *points,
                           int count) {
    for (int first = 0, end = 0; first < count; first = ++end) {
        while (end < count && !isnan(points[end].y)) end++;
        weir_chart_line(chart, style, points + first, end - first, NULL);
    }
}

/* Covers the bands or, once the chart is begun, draws them. */
static void plot_bands(weir_chart *chart, const json_t *bands, double stride, bool draws) {
    for (size_t i = 0; i < json_array_size(bands); i++) {
        const json_t *band = json_array_get(bands, i);
        weir_point low[MOST_POINTS], high[MOST_POINTS];
        const int lows = read_points(json_object_get(band, "low"), 1, stride, low);
        const int highs = read_points(json_object_get(band, "high"), 1, stride, high);
        if (draws) {
            weir_chart_band(chart, low, high, WEIR_MIN(lows, highs));
        } else {
            cover(chart, low, lows);
            cover(chart, high, highs);
        }
    }
}

static weir_phrase name_bands(const json_t *bands) {
    const double outer = 100 * weir_json_number_at(json_array_get(bands, 0), "share"),
                 inner = 100 * weir_json_number_at(json_array_get(bands, 1), "share");
    return isnan(inner) ? weir_phrase_of("its %.4g%% interval", outer)
                        : weir_phrase_of("its %.4g%% and %.4g%% intervals", inner, outer);
}

static void put_example(FILE *page, const json_t *example) {
    const json_t *past = json_object_get(example, "past"),
                 *bands = json_object_get(example, "bands");
    const double stride = weir_json_int_at(example, "stride");
    weir_point actual[2 * MOST_POINTS], predicted[MOST_POINTS];
    int known = read_points(past, 1 - (int)json_array_size(past), stride, actual);
    known += read_points(json_object_get(example, "actual"), 1, stride, actual + known);
    const int ahead = read_points(json_object_get(example, "predicted"), 1, stride, predicted);
    weir_chart chart = {page, weir_chart_axis_of("steps ahead"),
                        weir_chart_axis_of(weir_report_text(example, "target"))};
    chart.x.whole = true;
    cover(&chart, actual, known);
    cover(&chart, predicted, ahead);
    plot_bands(&chart, bands, stride, false);
    const char *series = weir_report_text(example, "series");
    weir_chart_begin(&chart, "%.100s%s from %.60s", *series ? series : "Forecast",
                     *series ? "," : "", weir_report_text(example, "origin"));
    plot_bands(&chart, bands, stride, true);
    weir_chart_line(&chart, "limit", (weir_point[]){{0, chart.y.low}, {0, chart.y.high}}, 2, NULL);
    draw_with_gaps(&chart, "actual", actual, known);
    weir_chart_line(&chart, "main", predicted, ahead, "forecast");
    const weir_phrase intervals = name_bands(bands);
    weir_chart_end(&chart, (weir_legend[]){{"actual", "what happened"},
                                           {"main", "the forecast"},
                                           {"band", json_array_size(bands) ? intervals.text : NULL},
                                           {0}});
}

void weir_report_forecasts(FILE *page, const weir_run *run) {
    put_errors(page, run);
    size_t total = 0, passed = 0;
    for (const weir_run *fold = run; fold; fold = fold->next)
        total += json_array_size(json_object_get(fold->validation, "examples"));
    for (const weir_run *fold = run; fold; fold = fold->next) {
        const json_t *examples = json_object_get(fold->validation, "examples");
        for (size_t i = 0; i < json_array_size(examples); i++)
            if (passed++ * MOST_EXAMPLES % total < MOST_EXAMPLES)
                put_example(page, json_array_get(examples, i));
    }
    weir_report_intervals(page, run);
}
