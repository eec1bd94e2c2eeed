#include <limits.h>

#include "tools/print.h"

weir_status cli_ingest(cli_call *cli, weir_error *err) {
    const char *output = NULL;
    weir_source_options reading = weir_source_defaults();
    reading.file_reader = cli->file_reader;
    weir_ingest_options options = weir_ingest_defaults();
    const cli_syntax syntax = {
        .usage = "ingest SOURCE... -o DATASET [FLAGS]",
        .example = "ingest houses.csv --target price -o houses",
        .least_operands = 1,
        .most_operands = INT_MAX,
        .flags = {{"output", 'o', "DATASET", "the folder to write", &output}},
        .options = {&options.header, &reading.header},
        .takes_limits = true,
    };
    weir_dataset *dataset = NULL;
    weir_summary *summary = NULL;
    weir_status status = cli_parse(cli, &syntax, err);
    if (status == WEIR_OK)
        status = weir_ingest(cli->operands, cli->operand_count, output, &reading, &options,
                             &cli->context, err);
    if (status == WEIR_OK) status = weir_dataset_open(&dataset, output, err);
    if (status == WEIR_OK) status = weir_dataset_describe(dataset, 0, &summary, err);
    if (status == WEIR_OK) status = cli_show(cli, summary, cli_print_dataset, err);
    weir_dataset_close(dataset);
    return status;
}
