#include <string.h>

#include "tools/cli.h"
#include "tools/print.h"

static void print_written(const json_t *summary) {
    fputs("Wrote ", stdout);
    cli_print_line(cli_text_at(summary, "file"));
}

weir_status cli_report(cli_call *cli, weir_error *err) {
    const char *output = NULL;
    const cli_syntax syntax = {
        .usage = "report RUN|STUDY [-o FILE.html]",
        .example = "report study -o study.html",
        .least_operands = 1,
        .most_operands = 1,
        .flags = {{"output", 'o', "FILE.html",
                   "the page to write, or - for stdout (default: report.html in the folder)",
                   &output}},
    };
    weir_status status = cli_parse(cli, &syntax, err);
    if (status != WEIR_OK) return status;
    if (output && strcmp(output, "-") == 0)
        return cli->json ? cli_fail(err, WEIR_ERR_USAGE, "--json and the page cannot share stdout")
                         : weir_report(cli->operands[0], NULL, stdout, NULL, err);
    weir_summary *summary = NULL;
    status = weir_report(cli->operands[0], output, NULL, &summary, err);
    return status == WEIR_OK ? cli_show(cli, summary, print_written, err) : status;
}
