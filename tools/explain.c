#include <math.h>

#include "tools/cli.h"
#include "tools/print.h"

enum { MOST_LISTED = 30, BAR_LENGTH = 30 };

static void print_importances(const json_t *summary) {
    static const char bar[BAR_LENGTH + 1] = "##############################";
    const json_t *columns = json_object_get(summary, "columns");
    const double most = cli_number_at(json_array_get(columns, 0), "importance");
    printf("How much the %s of %s rises when a column is shuffled, on %s rows:\n",
           cli_text_at(summary, "metric"), cli_number(cli_number_at(summary, "score")).text,
           cli_count_at(summary, "rows").text);
    cli_table table = {.alignment = "lrrl"};
    cli_table_add_all(&table, (const char *[]){"column", "importance", "std", "", NULL});
    for (size_t i = 0; i < json_array_size(columns) && i < MOST_LISTED; i++) {
        const json_t *column = json_array_get(columns, i);
        const double importance = cli_number_at(column, "importance");
        cli_table_add(&table, "%s", cli_text_at(column, "name"));
        cli_table_add(&table, "%s", cli_number(importance).text);
        cli_table_add(&table, "%s", cli_number(cli_number_at(column, "std")).text);
        cli_table_add(&table, "%.*s",
                      most > 0 ? (int)lround(fmax(0, BAR_LENGTH * importance / most)) : 0, bar);
    }
    cli_table_print(&table);
    if (json_array_size(columns) > MOST_LISTED) puts("  --json lists the others");
}

static void print_effect(const json_t *effect) {
    const json_t *values = json_object_get(effect, "values"),
                 *predictions = json_object_get(effect, "predictions");
    putchar('\n');
    cli_table table = {.alignment = "lr"};
    cli_table_add(&table, "if %s were", cli_text_at(effect, "name"));
    cli_table_add(&table,
                  json_is_true(json_object_get(effect, "is_probability")) ? "mean probability of %s"
                                                                          : "mean %s",
                  cli_text_at(effect, "of"));
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *value = json_array_get(values, i);
        if (json_is_string(value))
            cli_table_add(&table, "%s", json_string_value(value));
        else
            cli_table_add(&table, "%.15g", json_number_value(value));
        cli_table_add(&table, "%s",
                      cli_number(json_number_value(json_array_get(predictions, i))).text);
    }
    cli_table_print(&table);
}

static void print_explanation(const json_t *summary) {
    const json_t *effects = json_object_get(summary, "effects");
    print_importances(summary);
    for (size_t i = 0; i < json_array_size(effects); i++) print_effect(json_array_get(effects, i));
}

weir_status cli_explain(cli_call *cli, weir_error *err) {
    weir_source_options reading = weir_source_defaults();
    reading.file_reader = cli->file_reader;
    const cli_syntax syntax = {
        .usage = "explain RUN|STUDY INPUT [FLAGS]",
        .example = "explain run held-out.csv",
        .least_operands = 2,
        .most_operands = 2,
        .options = {&reading.header},
        .takes_limits = true,
        .takes_device = true,
    };
    weir_summary *summary = NULL;
    weir_status status = cli_parse(cli, &syntax, err);
    if (status == WEIR_OK)
        status = weir_explain(cli->operands[0], cli->operands[1], &reading, &cli->context, &summary,
                              err);
    return status == WEIR_OK ? cli_show(cli, summary, print_explanation, err) : status;
}
