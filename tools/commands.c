#include "tools/commands.h"

const cli_command cli_commands[] = {
    {"ingest", cli_ingest, "Turn tables, images or arrays into a dataset of compressed shards"},
    {"inspect", cli_inspect, "Show what a dataset holds, and check it"},
    {"train", cli_train, "Train a model in a planned amount of memory", .resumes = true},
    {"sweep", cli_sweep, "Search settings, cross-validate or repeat, in level memory",
     .resumes = true},
    {"predict", cli_predict, "Write a trained model's predictions as CSV"},
    {"eval", cli_eval, "Score a trained model beside a trivial baseline"},
    {"report", cli_report, "Write a run or a study as one HTML page"},
    {"export", cli_export, "Write a trained model as ONNX, with its scaling built in"},
    {"devices", cli_devices, "List the CPU and the GPUs"},
    {"generate", cli_generate, "Print the man page, or the completion for a shell"},
    {0},
};

void cli_commands_describe(cli_describer *describe) {
    for (const cli_command *at = cli_commands; at->name; at++) {
        weir_error unused;
        at->run(&(cli_call){.command = at->name, .purpose = at->purpose, .describe = describe},
                &unused);
    }
}
