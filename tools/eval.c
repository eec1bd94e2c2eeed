#include <math.h>

#include "tools/cli.h"
#include "tools/print.h"

static void add_share(cli_table *table, double share) {
    cli_table_add(table, isnan(share) ? "-" : "%.4f", share);
}

static void print_scores(const json_t *summary) {
    static const char *const scores[] = {"loss", "accuracy", "auc", "f1", "rmse", "mae", "r2"};
    const json_t *baseline = json_object_get(summary, "baseline");
    cli_table table = {.alignment = "lrr"};
    cli_table_add_all(&table, (const char *[]){"", "model", "baseline", NULL});
    for (size_t i = 0; i < sizeof scores / sizeof *scores; i++) {
        if (!json_object_get(summary, scores[i])) continue;
        cli_table_add(&table, "%s", scores[i]);
        cli_table_add(&table, "%s", cli_number(cli_number_at(summary, scores[i])).text);
        cli_table_add(&table, "%s", cli_number(cli_number_at(baseline, scores[i])).text);
    }
    cli_table_print(&table);
    putchar('\n');
    table.alignment = "l";
    cli_table_add(&table, "The baseline always predicts %s.", cli_text_at(baseline, "predicts"));
    if (json_object_get(summary, "positive"))
        cli_table_add(&table, "The positive class is %s.", cli_text_at(summary, "positive"));
    cli_table_print(&table);
}

/* Each entry's name, rows if it has them, and the scores that `keys` names. */
static void print_breakdown(const json_t *entries, const char *title, const char *const *keys,
                            const char *alignment) {
    if (json_array_size(entries) < 2) return;
    putchar('\n');
    cli_table table = {.alignment = alignment};
    cli_table_add_all(&table, (const char *[]){title, "rows", NULL});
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

static void print_evaluation(const json_t *summary) {
    printf("%s rows\n", cli_count_at(summary, "rows").text);
    print_scores(summary);
    print_breakdown(json_object_get(summary, "classes"), "class",
                    (const char *[]){"recall", "precision", "f1", "auc", NULL}, "lrrrrr");
    print_breakdown(json_object_get(summary, "targets"), "target",
                    (const char *[]){"rmse", "mae", "r2", NULL}, "lrrrr");
}

weir_status cli_eval(cli_call *cli, weir_error *err) {
    weir_source_options reading = weir_source_defaults();
    reading.file_reader = cli->file_reader;
    const cli_syntax syntax = {
        .usage = "eval RUN|STUDY INPUT [FLAGS]",
        .example = "eval run held-out.csv",
        .least_operands = 2,
        .most_operands = 2,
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
    return status == WEIR_OK ? cli_show(cli, summary, print_evaluation, err) : status;
}
