#include <string.h>
#include <unistd.h>

#include "tools/cli.h"
#include "tools/print.h"
#include "tools/progress.h"

static void print_written(const json_t *summary) {
    printf("Wrote %s predictions\n", cli_count_at(summary, "rows").text);
}

weir_status cli_predict(cli_call *cli, weir_error *err) {
    const char *output = NULL;
    weir_source_options reading = weir_source_defaults();
    reading.file_reader = cli->file_reader;
    weir_predict_options options = weir_predict_defaults();
    const cli_syntax syntax = {
        .usage = "predict RUN|STUDY INPUT [-o FILE.csv] [FLAGS]",
        .example = "predict run test.csv --keep PassengerId --name Survived -o submission.csv",
        .least_operands = 2,
        .most_operands = 2,
        .flags = {{"output", 'o', "FILE.csv",
                   "the file to write, or for masks a new folder (default: stdout)", &output}},
        .options = {&options.header, &reading.header},
        .takes_limits = true,
        .takes_device = true,
    };
    weir_run *run = NULL;
    weir_summary *summary = NULL;
    weir_status status = cli_parse(cli, &syntax, err);
    if (output && strcmp(output, "-") == 0) output = NULL;
    if (status == WEIR_OK && cli->json && !output)
        status = cli_fail(err, WEIR_ERR_USAGE, "--json needs -o, or the CSV would share stdout");
    if (!output && isatty(STDOUT_FILENO)) cli_progress_hide(); /* It would run into the rows. */
    if (status == WEIR_OK) status = weir_run_open(&run, cli->operands[0], err);
    if (status == WEIR_OK)
        status = weir_predict(run, cli->operands[1], output, stdout, &reading, &options,
                              &cli->context, output ? &summary : NULL, err);
    weir_run_close(run);
    return summary ? cli_show(cli, summary, print_written, err) : status;
}
