/* What `weir explain` found: a bar for each leading column, and a chart of each effect. */
#include <string.h>

#include "pipeline/report/sections.h"
#include "pipeline/run/best.h"

enum { MOST_BARS = 20 };

static void put_importances(FILE *page, const json_t *explanation) {
    const json_t *columns = json_object_get(explanation, "columns");
    const double most = weir_json_number_at(json_array_get(columns, 0), "importance");
    fputs("<section><h2>Importance of the columns</h2><table>\n", page);
    for (size_t i = 0; i < WEIR_MIN(json_array_size(columns), MOST_BARS); i++) {
        const json_t *column = json_array_get(columns, i);
        const double importance = weir_json_number_at(column, "importance");
        fputs("<tr>", page);
        weir_html_element(page, "td class=left", "%s", weir_report_text(column, "name"));
        fprintf(page, "<td class=bar style='--share:%.0f%%'><td class=number>%s</tr>\n",
                most > 0 ? fmax(0, 100 * importance / most) : 0, weir_html_number(importance).text);
    }
    fputs("</table>", page);
    weir_html_element(page, "p",
                      "How much the %s of %s rises when a column is shuffled, on %.0f rows%s.",
                      weir_report_text(explanation, "metric"),
                      weir_html_number(weir_json_number_at(explanation, "score")).text,
                      weir_json_number_at(explanation, "rows"),
                      weir_json_number_at(explanation, "rows_trained_on") > 0
                          ? ", of which the model was trained on some"
                          : "");
    fputs("</section>\n", page);
}

static void put_effect(FILE *page, const json_t *effect) {
    const json_t *values = json_object_get(effect, "values"),
                 *predictions = json_object_get(effect, "predictions");
    const bool is_named = json_is_string(json_array_get(values, 0));
    weir_chart chart = {page, weir_chart_axis_of(weir_report_text(effect, "name")),
                        weir_chart_axis_of(json_is_true(json_object_get(effect, "is_probability"))
                                               ? "mean probability"
                                               : "mean prediction")};
    chart.x.names = is_named ? values : NULL;
    weir_curve curve = {.count = (int)WEIR_MIN(json_array_size(values), WEIR_MOST_CURVE_POINTS)};
    for (int i = 0; i < curve.count; i++)
        curve.points[i] = (weir_point){is_named ? i : json_number_value(json_array_get(values, i)),
                                       json_number_value(json_array_get(predictions, i))};
    weir_curve_cover(&curve, &chart);
    weir_chart_begin(&chart, "Effect of %.100s on %.100s", weir_report_text(effect, "name"),
                     weir_report_text(effect, "of"));
    if (strcmp(weir_report_text(effect, "kind"), "category") != 0)
        weir_chart_line(&chart, "main", curve.points, curve.count, NULL);
    for (int i = 0; i < curve.count; i++)
        weir_chart_dot(&chart, "main", curve.points[i],
                       json_string_value(json_array_get(values, i)));
    weir_chart_end(&chart, (weir_legend[]){{"main", "with every row set to that value"}, {0}});
}

weir_status weir_report_explanation(FILE *page, const char *folder, weir_error *err) {
    json_t *explanation = NULL;
    WEIR_TRY(weir_explanation_load(folder, &explanation, err));
    const json_t *effects = json_object_get(explanation, "effects");
    if (explanation) put_importances(page, explanation);
    for (size_t i = 0; i < json_array_size(effects); i++)
        put_effect(page, json_array_get(effects, i));
    json_decref(explanation);
    return WEIR_OK;
}
