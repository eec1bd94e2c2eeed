#include <math.h>

#include "tools/cli.h"
#include "tools/print.h"

static void add_share(cli_table *table, double share) {
    cli_table_add(table, isnan(share) ? "-" : "%.4f", share);
}

static void print_scores(const json_t *summary) {
    static const char *const scores[] = {"loss", "accuracy", "auc",  "pr_auc", "f1",
                                         "dice", "iou",      "rmse", "mae",    "r2"};
    const json_t *baseline = json_object_get(summary, "baseline");
    cli_table table = {.alignment = baseline ? "lrr" : "lr"};
    cli_table_add_all(&table, (const char *[]){"", "model", baseline ? "baseline" : NULL, NULL});
    for (size_t i = 0; i < sizeof scores / sizeof *scores; i++) {
        if (!json_object_get(summary, scores[i])) continue;
        cli_table_add(&table, "%s", scores[i]);
        cli_table_add(&table, "%s", cli_number(cli_number_at(summary, scores[i])).text);
        if (baseline)
            cli_table_add(&table, "%s", cli_number(cli_number_at(baseline, scores[i])).text);
    }
    cli_table_print(&table);
    if (!baseline) return;
    putchar('\n');
    table.alignment = "l";
    cli_table_add(&table, "The baseline always predicts %s.", cli_text_at(baseline, "predicts"));
    if (json_object_get(summary, "positive"))
        cli_table_add(&table, "The positive class is %s.", cli_text_at(summary, "positive"));
    if (json_object_get(summary, "threshold") && cli_number_at(summary, "threshold") != 0.5)
        cli_table_add(&table, "It is chosen above a probability of %.4g.",
                      cli_number_at(summary, "threshold"));
    if (json_is_true(json_object_get(summary, "weighted")))
        cli_table_add(&table, "Each row counts by its weight.");
    cli_table_print(&table);
}

static void print_calibration(const json_t *summary) {
    const json_t *bins = json_object_get(summary, "calibration");
    if (!bins) return;
    putchar('\n');
    cli_table table = {.alignment = "lrrr"};
    cli_table_add_all(&table,
                      (const char *[]){"probability", "count", "predicted", "came true", NULL});
    for (size_t i = 0; i < json_array_size(bins); i++) {
        const json_t *bin = json_array_get(bins, i);
        cli_table_add(&table, "up to %.1f", cli_number_at(bin, "up_to"));
        cli_table_add(&table, "%s", cli_number(cli_number_at(bin, "weight")).text);
        add_share(&table, cli_number_at(bin, "predicted"));
        add_share(&table, cli_number_at(bin, "actual"));
    }
    cli_table_print(&table);
    printf("\n  The probabilities are off by %.4f on average, and their Brier score is %.4f.\n",
           cli_number_at(summary, "calibration_error"), cli_number_at(summary, "brier"));
}

/* Each entry's name, rows if it has them, and the scores that `keys` names. */
static void print_breakdown(const json_t *entries, const char *title, const char *unit,
                            const char *const *keys, const char *alignment) {
    if (json_array_size(entries) < 2) return;
    putchar('\n');
    cli_table table = {.alignment = alignment};
    cli_table_add_all(&table, (const char *[]){title, unit, NULL});
    cli_table_add_all(&table, keys);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        cli_table_add(&table, "%s", cli_text_at(entry, "name"));
        cli_table_add(&table, "%s", cli_count_at(entry, "rows").text);
        for (const char *const *key = keys; *key; key++)
            add_share(&table, cli_number_at(entry, *key));
    }
    cli_table_print(&table);
}

/* The model's score, and then each baseline's. */
static void add_forecast_scores(cli_table *table, const json_t *scores, const char *key) {
    const json_t *seasonal = json_object_get(scores, "seasonal_baseline");
    cli_table_add(table, "%s", cli_number(cli_number_at(scores, key)).text);
    cli_table_add(table, "%s",
                  cli_number(cli_number_at(json_object_get(scores, "baseline"), key)).text);
    if (json_is_object(seasonal))
        cli_table_add(table, "%s", cli_number(cli_number_at(seasonal, key)).text);
}

static cli_table begin_forecast_table(const json_t *summary, const char *title) {
    const bool seasonal = json_is_object(json_object_get(summary, "seasonal_baseline"));
    cli_table table = {.alignment = seasonal ? "lrrr" : "lrr"};
    cli_table_add_all(
        &table, (const char *[]){title, "model", "last value", seasonal ? "seasonal" : NULL, NULL});
    return table;
}

static void print_steps(const json_t *summary) {
    enum { MOST_LISTED = 48 };
    const json_t *steps = json_object_get(summary, "steps");
    const size_t all = json_array_size(steps), listed = all < MOST_LISTED ? all : MOST_LISTED;
    if (all < 2) return;
    putchar('\n');
    cli_table table = begin_forecast_table(summary, "mae at step");
    for (size_t i = 0; i < listed; i++) {
        const json_t *step = json_array_get(steps, i * (all - 1) / (listed - 1));
        cli_table_add(&table, "%s", cli_count_at(step, "step").text);
        add_forecast_scores(&table, step, "mae");
    }
    cli_table_print(&table);
    if (listed < all) puts("  --json lists the steps between");
}

static void print_forecast_targets(const json_t *summary) {
    const json_t *targets = json_object_get(summary, "targets");
    if (json_array_size(targets) < 2) return;
    putchar('\n');
    cli_table table = begin_forecast_table(summary, "mae of");
    for (size_t i = 0; i < json_array_size(targets); i++) {
        cli_table_add(&table, "%s", cli_text_at(json_array_get(targets, i), "name"));
        add_forecast_scores(&table, json_array_get(targets, i), "mae");
    }
    cli_table_print(&table);
}

static void print_quantiles(const json_t *summary) {
    const json_t *quantiles = json_object_get(summary, "quantiles"),
                 *intervals = json_object_get(summary, "intervals");
    if (json_array_size(quantiles) == 0) return;
    putchar('\n');
    cli_table table = {.alignment = "lrr"};
    cli_table_add_all(&table, (const char *[]){"quantile", "coverage", "pinball loss", NULL});
    for (size_t i = 0; i < json_array_size(quantiles); i++) {
        const json_t *quantile = json_array_get(quantiles, i);
        cli_table_add(&table, "%g", cli_number_at(quantile, "level"));
        add_share(&table, cli_number_at(quantile, "coverage"));
        cli_table_add(&table, "%s", cli_number(cli_number_at(quantile, "pinball")).text);
    }
    cli_table_print(&table);
    if (json_array_size(intervals) == 0) return;
    putchar('\n');
    table.alignment = "lrrr";
    cli_table_add_all(&table,
                      (const char *[]){"interval", "should cover", "coverage", "mean width", NULL});
    for (size_t i = 0; i < json_array_size(intervals); i++) {
        const json_t *interval = json_array_get(intervals, i);
        const double low = cli_number_at(interval, "low"), high = cli_number_at(interval, "high");
        cli_table_add(&table, "%g to %g", low, high);
        add_share(&table, high - low);
        add_share(&table, cli_number_at(interval, "coverage"));
        cli_table_add(&table, "%s", cli_number(cli_number_at(interval, "width")).text);
    }
    cli_table_print(&table);
}

static void print_forecast_evaluation(const json_t *summary) {
    static const char *const scores[] = {"mae", "rmse", "r2", "mase"};
    printf("%s forecast%s of %s step%s", cli_count_at(summary, "rows").text,
           cli_number_at(summary, "rows") == 1 ? "" : "s", cli_count_at(summary, "horizon").text,
           cli_number_at(summary, "horizon") == 1 ? "" : "s");
    if (cli_number_at(summary, "series") > 1)
        printf(" in %s series", cli_count_at(summary, "series").text);
    puts(cli_number_at(summary, "rows_trained_on") > 0 ? ", which the model was trained on"
         : cli_number_at(summary, "rows_left_out") > 0 ? ", after the training period"
                                                       : "");
    cli_table table = begin_forecast_table(summary, "");
    for (size_t i = 0; i < sizeof scores / sizeof *scores; i++) {
        cli_table_add(&table, "%s", scores[i]);
        add_forecast_scores(&table, summary, scores[i]);
    }
    cli_table_print(&table);
    if (!isnan(cli_number_at(summary, "season")))
        printf("\n  The seasonal baseline repeats the last %s steps.\n",
               cli_count_at(summary, "season").text);
    print_forecast_targets(summary);
    print_steps(summary);
    print_quantiles(summary);
}

static void print_evaluation(const json_t *summary) {
    if (json_object_get(summary, "horizon")) {
        print_forecast_evaluation(summary);
        return;
    }
    const bool has_masks = json_object_get(summary, "iou");
    const char *unit = has_masks                                  ? "pixels"
                       : json_object_get(summary, "scored_steps") ? "steps"
                                                                  : "rows";
    printf("%s rows", cli_count_at(summary, "rows").text);
    if (json_object_get(summary, "scored_steps"))
        printf(", %s %s", cli_count_at(summary, "scored_steps").text, unit);
    putchar('\n');
    print_scores(summary);
    print_breakdown(json_object_get(summary, "classes"), "class", unit,
                    (const char *[]){"recall", "precision", has_masks ? "dice" : "f1",
                                     has_masks ? "iou" : "auc", NULL},
                    "lrrrrr");
    print_breakdown(json_object_get(summary, "targets"), "target", unit,
                    (const char *[]){"rmse", "mae", "r2", NULL}, "lrrrr");
    print_breakdown(
        json_object_get(summary, "labels"), "label", unit,
        (const char *[]){"threshold", "recall", "precision", "f1", "auc", "pr_auc", NULL},
        "lrrrrrrr");
    print_calibration(summary);
    print_quantiles(summary);
}

static void print_mistakes(const json_t *summary) {
    static const char *const keys[] = {
        "row",        "file",       "target",      "label",
        "prediction", "confidence", "wrong_share", "reconstruction_error"};
    enum { KEYS = sizeof keys / sizeof *keys };
    const json_t *mistakes = json_object_get(summary, "mistakes"),
                 *first = json_array_get(mistakes, 0);
    print_evaluation(summary);
    if (!first) {
        puts(mistakes ? "\n  It makes no mistake."
                      : "\n  --mistakes are not listed for steps or forecasts.");
        return;
    }
    char alignment[KEYS + 1] = "", *end = alignment;
    for (size_t i = 0; i < KEYS; i++)
        if (json_object_get(first, keys[i]))
            *end++ = json_is_string(json_object_get(first, keys[i])) ? 'l' : 'r';
    cli_table table = {.alignment = alignment};
    putchar('\n');
    for (size_t i = 0; i < KEYS; i++)
        if (json_object_get(first, keys[i])) cli_table_add(&table, "%s", keys[i]);
    for (size_t row = 0; row < json_array_size(mistakes); row++)
        for (size_t i = 0; i < KEYS; i++) {
            const json_t *value = json_object_get(json_array_get(mistakes, row), keys[i]);
            if (json_is_string(value))
                cli_table_add(&table, "%s", json_string_value(value));
            else if (value)
                cli_table_add(&table, i == 0 ? "%.0f" : "%.6g", json_number_value(value));
        }
    cli_table_print(&table);
}

weir_status cli_eval(cli_call *cli, weir_error *err) {
    weir_source_options reading = weir_source_defaults();
    reading.file_reader = cli->file_reader;
    const char *lists_mistakes = NULL;
    const cli_syntax syntax = {
        .usage = "eval RUN|STUDY INPUT [FLAGS]",
        .example = "eval run held-out.csv",
        .least_operands = 2,
        .most_operands = 2,
        .flags = {{"mistakes", 0, NULL, "also list the worst rows, up to 100", &lists_mistakes}},
        .options = {&reading.header},
        .takes_limits = true,
        .takes_device = true,
    };
    weir_run *run = NULL;
    weir_summary *summary = NULL;
    weir_status status = cli_parse(cli, &syntax, err);
    if (status == WEIR_OK) status = weir_run_open(&run, cli->operands[0], err);
    if (status == WEIR_OK)
        status = weir_eval(run, cli->operands[1], &reading, &cli->context, &summary, err);
    weir_run_close(run);
    return status == WEIR_OK
               ? cli_show(cli, summary, lists_mistakes ? print_mistakes : print_evaluation, err)
               : status;
}
