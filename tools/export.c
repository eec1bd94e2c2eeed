#include <string.h>

#include "tools/cli.h"
#include "tools/print.h"

enum { MOST_LISTED = 50, MOST_CATEGORIES = 6 };

static bool holds(const json_t *names, const char *name) {
    for (size_t i = 0; i < json_array_size(names); i++)
        if (strcmp(json_string_value(json_array_get(names, i)), name) == 0) return true;
    return false;
}

typedef struct column_form {
    char text[512];
} column_form;

/* Names that are their own codes need no list. */
static column_form form_of_category(const json_t *names, const json_t *codes) {
    column_form form = {"as its own number"};
    if (!json_is_integer(json_array_get(codes, 0))) return form;
    int length = 0;
    for (size_t i = 0; i < json_array_size(names) && i < MOST_CATEGORIES; i++) {
        const char *name = json_string_value(json_array_get(names, i));
        length += snprintf(form.text + length, sizeof form.text - length, "%s%zu for %s",
                           i ? ", " : "", i, strlen(name) <= 60 ? name : "a long name");
    }
    if (json_array_size(names) > MOST_CATEGORIES)
        snprintf(form.text + length, sizeof form.text - length, ", and so on as --json lists");
    return form;
}

static column_form form_of(const json_t *tensor, const char *name) {
    const json_t *codes = json_object_get(json_object_get(tensor, "codes"), name),
                 *offset = json_object_get(json_object_get(tensor, "offsets"), name);
    if (codes)
        return form_of_category(json_object_get(json_object_get(tensor, "categories"), name),
                                codes);
    column_form form;
    const int length =
        snprintf(form.text, sizeof form.text, "%s",
                 holds(json_object_get(tensor, "dates"), name)   ? "in days since 1970-01-01"
                 : holds(json_object_get(tensor, "times"), name) ? "as a fraction of the day"
                                                                 : "");
    if (offset)
        snprintf(form.text + length, sizeof form.text - length, "%sless %.17g", length ? ", " : "",
                 json_number_value(offset));
    return form;
}

static void print_columns(const json_t *tensor) {
    const json_t *columns = json_object_get(tensor, "columns");
    size_t count = json_array_size(columns);
    cli_table table = {.alignment = "rll"};
    for (size_t i = 0; i < count && i < MOST_LISTED; i++) {
        const char *name = json_string_value(json_array_get(columns, i));
        cli_table_add(&table, "%zu", i);
        cli_table_add(&table, "%s", name);
        cli_table_add(&table, "%s", form_of(tensor, name).text);
    }
    cli_table_print(&table);
    if (count > MOST_LISTED)
        printf("  and %s more, which --json lists\n", cli_count((int64_t)count - MOST_LISTED).text);
}

static void print_tensor(const char *role, const json_t *tensor) {
    const json_t *shape = json_object_get(tensor, "shape");
    const char *name = cli_text_at(tensor, "name"), *type = cli_text_at(tensor, "type");
    printf("\n%s '", role);
    cli_print_text(name);
    printf("': %s (rows", type);
    for (size_t i = 1; i < json_array_size(shape); i++)
        printf(", %" JSON_INTEGER_FORMAT, json_integer_value(json_array_get(shape, i)));
    putchar(')');
    if (strcmp(name, "images") == 0) fputs(", as height, width and channels", stdout);
    if (json_object_get(tensor, "white")) printf(", from 0 to %g", cli_number_at(tensor, "white"));
    if (strcmp(name, "days") == 0) fputs(", each step's time in days since 1970-01-01", stdout);
    const json_t *imputes = json_object_get(tensor, "imputes");
    if (imputes ? json_is_true(imputes) : json_object_get(tensor, "dates") != NULL)
        fputs(", with NaN for a missing cell", stdout);
    if (strcmp(type, "str") == 0) fputs(", with unknown text as missing", stdout);
    putchar('\n');
    print_columns(tensor);
}

static void print_forecast(const json_t *forecast) {
    const json_t *known = json_object_get(forecast, "known"),
                 *quantiles = json_object_get(forecast, "quantiles");
    printf("\nA row is one forecast, in steps of %s: from the last %s, the next %s.\n",
           cli_text_at(forecast, "step"), cli_count_at(forecast, "lookback").text,
           cli_count_at(forecast, "horizon").text);
    for (size_t i = 0; i < json_array_size(known); i++) {
        fputs(i ? ", " : "Of the columns' steps ahead, it reads only ", stdout);
        cli_print_text(json_string_value(json_array_get(known, i)));
    }
    if (json_array_size(known) > 0) puts(".");
    for (size_t i = 0; i < json_array_size(quantiles); i++)
        printf("%s%g", i ? ", " : "The output's last axis has the quantiles ",
               json_number_value(json_array_get(quantiles, i)));
    if (json_array_size(quantiles) > 0) puts(".");
}

static void print_written(const json_t *summary) {
    printf("Wrote %s", cli_size(cli_number_at(summary, "file_bytes")).text);
    if (cli_number_at(summary, "folds") > 1)
        printf(", the mean of %s folds,", cli_count_at(summary, "folds").text);
    fputs(" to ", stdout);
    cli_print_line(cli_text_at(summary, "file"));
    if (json_object_get(summary, "forecast")) print_forecast(json_object_get(summary, "forecast"));
    const json_t *inputs = json_object_get(summary, "inputs");
    for (size_t i = 0; i < json_array_size(inputs); i++)
        print_tensor("Input", json_array_get(inputs, i));
    const json_t *outputs = json_object_get(summary, "outputs");
    for (size_t i = 0; i < json_array_size(outputs); i++)
        print_tensor("Output", json_array_get(outputs, i));
    if (!outputs) print_tensor("Output", json_object_get(summary, "output"));
}

weir_status cli_export(cli_call *cli, weir_error *err) {
    const char *output = NULL;
    const cli_syntax syntax = {
        .usage = "export RUN|STUDY -o FILE.onnx|FILE.keras",
        .example = "export run -o model.onnx",
        .least_operands = 1,
        .most_operands = 1,
        .flags = {{"output", 'o', "FILE",
                   "the file to write: Keras' format if it ends in .keras, or else ONNX", &output}},
    };
    weir_run *run = NULL;
    weir_summary *summary = NULL;
    weir_status status = cli_parse(cli, &syntax, err);
    if (status == WEIR_OK && output && strcmp(output, "-") == 0)
        status = cli_fail(err, WEIR_ERR_USAGE, "stdout is for the summary; name a file with -o");
    if (status == WEIR_OK) status = weir_run_open(&run, cli->operands[0], err);
    if (status == WEIR_OK) status = weir_export(run, output, &cli->context, &summary, err);
    weir_run_close(run);
    return status == WEIR_OK ? cli_show(cli, summary, print_written, err) : status;
}
