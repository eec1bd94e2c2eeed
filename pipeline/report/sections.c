#include "pipeline/report/sections.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/fit/settings.h"

const char *weir_report_text(const json_t *object, const char *key) {
    const char *text = weir_json_text_at(object, key);
    return text ? text : "";
}

weir_phrase weir_report_ranked_key(const json_t *settings) {
    return weir_phrase_of("val_%.16s", weir_report_text(settings, "metric"));
}

const char *weir_report_other_key(const json_t *settings) {
    if (strcmp(weir_report_text(settings, "metric"), "loss") != 0) return "val_loss";
    const char *loss = weir_report_text(settings, "loss");
    return strcmp(loss, "crossentropy") == 0 || strcmp(loss, "binary") == 0 ? "val_accuracy"
                                                                            : "val_rmse";
}

static weir_phrase size_at(const json_t *object, const char *key) {
    return weir_size_text((uint64_t)json_integer_value(json_object_get(object, key)));
}

void weir_report_memory_tile(FILE *page, double peak_bytes, const json_t *plan) {
    weir_html_tile(page, "Memory", weir_size_text((uint64_t)fmax(0, peak_bytes)).text,
                   "resident, of %s planned", size_at(plan, "host_bytes").text);
}

void weir_report_wait_tile(FILE *page, double wait_seconds, double train_seconds) {
    weir_phrase share =
        weir_phrase_of("%.1f%%", train_seconds > 0 ? 100 * wait_seconds / train_seconds : 0);
    weir_html_tile(page, "Waiting for data", share.text, "%s, of %s in training steps",
                   weir_html_duration(wait_seconds).text, weir_html_duration(train_seconds).text);
}

void weir_report_plan(FILE *page, const json_t *plan) {
    const json_t *parts = json_object_get(plan, "parts");
    fputs("<section><h2>The memory plan</h2><table>\n", page);
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        bool on_device = strcmp(weir_report_text(part, "memory"), "device") == 0;
        fputs("<tr>", page);
        weir_html_element(page, "td class='left number'", "%s%s", on_device ? "GPU: " : "",
                          weir_report_text(part, "name"));
        weir_html_element(page, "td class=number", "%s", size_at(part, "bytes").text);
        weir_html_element(page, "th class=left", "%s", weir_report_text(part, "detail"));
        fputs("</tr>\n", page);
    }
    fputs("</table></section>\n", page);
}

static bool is_among(const json_t *names, const char *name) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *own = json_string_value(json_array_get(names, i));
        if (own && strcmp(own, name) == 0) return true;
    }
    return false;
}

void weir_report_settings(FILE *page, const json_t *settings, const json_t *varied) {
    const char *flag = NULL;
    const json_t *value = NULL;
    fputs("<section><h2>Settings</h2><table>\n", page);
    json_object_foreach ((json_t *)settings, flag, value) {
        bool says_nothing = json_is_null(value) || strcmp(flag, "trials") == 0;
        /* A study's settings name the fold of its first training. */
        says_nothing |= strcmp(flag, "fold") == 0 && weir_json_int_at(settings, "folds") > 1;
        if (says_nothing || (is_among(varied, flag) && strcmp(flag, "model") != 0)) continue;
        weir_phrase room;
        fputs("<tr>", page);
        weir_html_element(page, "th class='left number'", "%s", flag);
        weir_html_element(page, "td", "%s",
                          strcmp(flag, "window") == 0 ? size_at(settings, flag).text
                                                      : weir_setting_text(value, &room));
        fputs("</tr>\n", page);
    }
    fputs("</table></section>\n", page);
}

enum { MOST_POINTS = 1500, MOST_NARROW_CLASSES = 10, MOST_LISTED_CLASSES = 20 };

typedef struct class_row {
    const char *name;
    double rows, correct;
} class_row;

const char *weir_report_rows_name(const weir_run *run) {
    if (weir_schema_has_masks(&run->schema))
        return run->next ? "of the pixels, out of fold" : "of the validation rows' pixels";
    if (run->schema.target_steps > 0)
        return run->next ? "step by step, out of fold" : "on the validation rows' steps";
    return run->next ? "out of fold" : "on the validation rows";
}

static double number_in(const json_t *array, size_t index) {
    return json_number_value(json_array_get(array, index));
}

/* Covers the points or, once the chart is begun, draws them. */
static void plot_points(weir_chart *chart, const weir_run *first, bool draws) {
    size_t total = 0;
    for (const weir_run *run = first; run; run = run->next)
        total += json_array_size(json_object_get(run->validation, "actual"));
    for (const weir_run *run = first; run; run = run->next) {
        const json_t *actual = json_object_get(run->validation, "actual");
        const json_t *predicted = json_object_get(run->validation, "predicted");
        for (size_t i = 0; i < json_array_size(actual); i += 1 + total / MOST_POINTS) {
            weir_point point = {number_in(actual, i), number_in(predicted, i)};
            if (draws) {
                weir_chart_dot(chart, "cloud", point, NULL);
            } else {
                weir_chart_axis_cover(&chart->x, point.x);
                weir_chart_axis_cover(&chart->x, point.y);
            }
        }
    }
}

static void put_scatter(FILE *page, const weir_run *run) {
    weir_chart chart = {page, weir_chart_axis_of("actual")};
    plot_points(&chart, run, false);
    chart.y = chart.x;
    chart.y.title = "predicted";
    weir_chart_begin(&chart, "%.120s, %s", run->schema.targets[0].name, weir_report_rows_name(run));
    plot_points(&chart, run, true);
    weir_point diagonal[] = {{chart.x.low, chart.x.low}, {chart.x.high, chart.x.high}};
    weir_chart_line(&chart, "limit", diagonal, 2, NULL);
    weir_chart_end(&chart,
                   (weir_legend[]){{"cloud", run->schema.target_steps ? "an even sample of steps"
                                                                      : "an even sample of rows"},
                                   {"limit", "no error"},
                                   {0}});
}

static double confused(const weir_run *run, int truth, int predicted) {
    double count = 0;
    for (; run; run = run->next)
        count += number_in(json_array_get(json_object_get(run->validation, "confusion"), truth),
                           predicted);
    return count;
}

static void put_matrix(FILE *page, const weir_run *run, const class_row *classes, int count,
                       const char *positive) {
    size_t heading_bytes = 0;
    for (int i = 0; i < count; i++) heading_bytes += strlen(classes[i].name);
    fprintf(page, "<section%s>", count > MOST_NARROW_CLASSES ? " class=wide" : "");
    weir_html_element(page, "h2", "Confusion %s", weir_report_rows_name(run));
    fputs("<table class=matrix><thead><tr><th></th>", page);
    for (int i = 0; i < count; i++) {
        fputs("<th>", page);
        weir_html_element(page, heading_bytes > 36 ? "span class=upright" : "span", "%s",
                          classes[i].name);
    }
    fputs("</thead>\n", page);
    for (int truth = 0; truth < count; truth++) {
        fputs("<tr>", page);
        weir_html_element(page, "th", "%s", classes[truth].name);
        for (int predicted = 0; predicted < count; predicted++) {
            double rows = confused(run, truth, predicted);
            fprintf(page, "<td style='--share:%.0f%%'>%.0f</td>",
                    100 * rows / fmax(1, classes[truth].rows), rows);
        }
        fputs("</tr>\n", page);
    }
    fputs("</table><p>Rows are the true classes, and columns the predicted ones.</p>", page);
    if (positive) weir_html_element(page, "p", "The positive class is %s.", positive);
    fputs("</section>\n", page);
}

static double recall_of(const class_row *row) {
    return row->rows > 0 ? row->correct / row->rows : 2;
}

static int compare_recalls(const void *left, const void *right) {
    double a = recall_of(left), b = recall_of(right);
    return a != b ? (a > b) - (a < b)
                  : strcmp(((const class_row *)left)->name, ((const class_row *)right)->name);
}

static void put_weakest(FILE *page, const weir_run *run, class_row *classes, int count) {
    qsort(classes, (size_t)count, sizeof *classes, compare_recalls);
    fputs("<section>", page);
    weir_html_element(page, "h2", "The weakest of %d classes, %s", count,
                      weir_report_rows_name(run));
    fprintf(page, "<table><tr><th class=left>class<th>%s<th>recall</tr>\n",
            weir_schema_has_masks(&run->schema) ? "pixels"
            : run->schema.target_steps          ? "steps"
                                                : "rows");
    for (int i = 0; i < WEIR_MIN(count, MOST_LISTED_CLASSES) && classes[i].rows > 0; i++) {
        fputs("<tr>", page);
        weir_html_element(page, "td class=left", "%s", classes[i].name);
        fprintf(page, "<td>%.0f<td>%.3f</tr>\n", classes[i].rows, recall_of(&classes[i]));
    }
    fputs("</table></section>\n", page);
}

static weir_status put_classes(FILE *page, const weir_run *first, int *codes, class_row *classes,
                               weir_error *err) {
    const weir_column *target = &first->schema.targets[0];
    WEIR_TRY(weir_column_sorted_codes(target, codes, err));
    for (int i = 0; i < target->categories.count; i++) {
        classes[i].name = target->categories.names[codes[i]];
        for (const weir_run *run = first; run; run = run->next) {
            classes[i].rows += number_in(json_object_get(run->validation, "rows"), i);
            classes[i].correct += number_in(json_object_get(run->validation, "correct"), i);
        }
    }
    weir_positive positive;
    WEIR_TRY(weir_positive_choose(&positive, &first->schema,
                                  weir_json_text_at(first->settings, "positive"), NULL, err));
    if (json_is_array(json_object_get(first->validation, "confusion")))
        put_matrix(page, first, classes, target->categories.count, positive.name);
    else
        put_weakest(page, first, classes, target->categories.count);
    return WEIR_OK;
}

weir_status weir_report_predictions(FILE *page, const weir_run *run, weir_error *err) {
    if (!json_is_object(run->validation)) return WEIR_OK;
    WEIR_TRY(weir_report_examples(page, run, err));
    weir_report_probabilities(page, run);
    if (run->schema.has_labels || run->schema.reconstructs) return WEIR_OK;
    if (run->schema.task == WEIR_TASK_REGRESSION) {
        (weir_run_forecasts(run) ? weir_report_forecasts : put_scatter)(page, run);
        if (!weir_run_forecasts(run)) weir_report_intervals(page, run);
        return WEIR_OK;
    }
    size_t count = (size_t)run->schema.targets[0].categories.count;
    int *codes = calloc(count, sizeof *codes);
    class_row *classes = calloc(count, sizeof *classes);
    weir_status status =
        codes && classes ? put_classes(page, run, codes, classes, err) : weir_fail_memory(err);
    free(codes);
    free(classes);
    return status;
}
