#include "pipeline/report/predictions.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/report/chart.h"
#include "pipeline/report/html.h"
#include "pipeline/score/scores.h"

enum { MOST_POINTS = 1500, MOST_NARROW_CLASSES = 10, MOST_LISTED_CLASSES = 20 };

typedef struct class_row {
    const char *name;
    double rows, correct;
} class_row;

static const char *rows_name(const weir_run *run) {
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
                weir_ruler_cover(&chart->x, point.x);
                weir_ruler_cover(&chart->x, point.y);
            }
        }
    }
}

static void put_scatter(FILE *page, const weir_run *run) {
    weir_chart chart = {page, weir_ruler_of("actual")};
    plot_points(&chart, run, false);
    chart.y = chart.x;
    chart.y.title = "predicted";
    weir_chart_begin(&chart, "%.120s, %s", run->schema.targets[0].name, rows_name(run));
    plot_points(&chart, run, true);
    weir_point diagonal[] = {{chart.x.low, chart.x.low}, {chart.x.high, chart.x.high}};
    weir_chart_line(&chart, "limit", diagonal, 2, NULL);
    weir_chart_end(
        &chart, (weir_legend[]){{"cloud", "an even sample of rows"}, {"limit", "no error"}, {0}});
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
    weir_html_element(page, "h2", "Confusion %s", rows_name(run));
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
    weir_html_element(page, "h2", "The weakest of %d classes, %s", count, rows_name(run));
    fputs("<table><tr><th class=left>class<th>rows<th>recall</tr>\n", page);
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
    if (run->schema.task == WEIR_TASK_REGRESSION) {
        put_scatter(page, run);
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
