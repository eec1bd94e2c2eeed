#include <string.h>

#include "tools/cli.h"
#include "tools/print.h"

enum { MOST_LISTED = 50 };

static bool holds(const json_t *names, const char *name) {
    for (size_t i = 0; i < json_array_size(names); i++)
        if (strcmp(json_string_value(json_array_get(names, i)), name) == 0) return true;
    return false;
}

static void print_columns(const json_t *tensor) {
    const json_t *columns = json_object_get(tensor, "columns");
    size_t count = json_array_size(columns);
    cli_table table = {.alignment = "rll"};
    for (size_t i = 0; i < count && i < MOST_LISTED; i++) {
        const char *name = json_string_value(json_array_get(columns, i));
        bool is_date = holds(json_object_get(tensor, "dates"), name);
        bool is_time = holds(json_object_get(tensor, "times"), name);
        cli_table_add(&table, "%zu", i);
        cli_table_add(&table, "%s", name);
        cli_table_add(&table, "%s",
                      is_date   ? "in days since 1970-01-01"
                      : is_time ? "as a fraction of the day"
                                : "");
    }
    cli_table_print(&table);
    if (count > MOST_LISTED)
        printf("  and %s more, which --json lists\n", cli_count((int64_t)count - MOST_LISTED).text);
}

static void print_tensor(const char *role, const json_t *tensor) {
    const json_t *shape = json_object_get(tensor, "shape");
    const char *name = cli_text_at(tensor, "name"), *type = cli_text_at(tensor, "type");
    printf("\n%s '%s': %s (rows", role, name, type);
    for (size_t i = 1; i < json_array_size(shape); i++)
        printf(", %" JSON_INTEGER_FORMAT, json_integer_value(json_array_get(shape, i)));
    putchar(')');
    if (strcmp(name, "images") == 0) fputs(", as height, width and channels", stdout);
    if (json_object_get(tensor, "white")) printf(", from 0 to %g", cli_number_at(tensor, "white"));
    if (json_object_get(tensor, "dates")) fputs(", with NaN for a missing cell", stdout);
    if (json_object_get(tensor, "categories")) fputs(", with unknown text as missing", stdout);
    putchar('\n');
    print_columns(tensor);
}

static void print_written(const json_t *summary) {
    printf("Wrote %s", cli_size(cli_number_at(summary, "file_bytes")).text);
    if (cli_number_at(summary, "folds") > 1)
        printf(", the mean of %s folds,", cli_count_at(summary, "folds").text);
    fputs(" to ", stdout);
    cli_print_line(cli_text_at(summary, "file"));
    const json_t *inputs = json_object_get(summary, "inputs");
    for (size_t i = 0; i < json_array_size(inputs); i++)
        print_tensor("Input", json_array_get(inputs, i));
    print_tensor("Output", json_object_get(summary, "output"));
}

weir_status cli_export(cli_call *cli, weir_error *err) {
    const char *output = NULL;
    const cli_syntax syntax = {
        .usage = "export RUN|STUDY -o FILE.onnx",
        .example = "export run -o model.onnx",
        .least_operands = 1,
        .most_operands = 1,
        .flags = {{"output", 'o', "FILE.onnx", "the file to write", &output}},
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
