#include "tools/run.h"

#include <errno.h>
#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/terminal.h"
#include "tools/cli.h"
#include "tools/progress.h"

const cli_command cli_commands[] = {
    {"ingest", cli_ingest, "Turn tables, images or arrays into a dataset of compressed shards"},
    {"inspect", cli_inspect, "Show what a dataset holds, and check it"},
    {"train", cli_train, "Train a model in a planned amount of memory", .resumes = true},
    {"sweep", cli_sweep, "Search settings, cross-validate or repeat, in level memory",
     .resumes = true},
    {"predict", cli_predict, "Write a trained model's predictions as CSV"},
    {"eval", cli_eval, "Score a trained model beside a trivial baseline"},
    {"explain", cli_explain, "Show which columns a model depends on, and how"},
    {"report", cli_report, "Write a run or a study as one HTML page"},
    {"export", cli_export, "Write a trained model for ONNX or Keras, with its scaling built in"},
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

weir_status cli_fail(weir_error *err, weir_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    weir_controls_mask(err->message);
    return err->status = status;
}

static void print_commands(FILE *stream) {
    fputs("weir " CLI_TAGLINE ".\n\n"
          "Usage: weir COMMAND [ARGUMENTS]\n\n",
          stream);
    for (const cli_command *at = cli_commands; at->name; at++)
        fprintf(stream, "  %-9s %s\n", at->name, at->purpose);
    fputs("\n`weir COMMAND --help` lists a command's flags.\n", stream);
}

static int exit_code(const cli_command *chosen, weir_status status) {
    switch (status) {
    case WEIR_OK: return EXIT_SUCCESS;
    case WEIR_ERR_USAGE: return EXIT_USAGE;
    case WEIR_ERR_BUDGET:
    case WEIR_ERR_MEMORY: return EXIT_OVER_BUDGET;
    case WEIR_STOPPED:
        if (!chosen->resumes) cli_die_of_caught_signal();
        return EXIT_RESUMABLE;
    default: return EXIT_BAD_INPUT;
    }
}

static int run(const cli_command *chosen, int argc, char **argv,
               const weir_file_reader *file_reader) {
    /* glibc otherwise raises this threshold as it goes, and libraries' scratch buffers then
     * fragment the heap. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    setlocale(LC_CTYPE, "C.UTF-8"); /* For the width of users' text, which is always UTF-8. */
    signal(SIGXFSZ, SIG_IGN);       /* A file size limit is then an error like a full disk. */
    weir_guard_mappings();

    weir_error err;
    cli_call cli = {.command = chosen->name,
                    .purpose = chosen->purpose,
                    .argc = argc,
                    .argv = argv,
                    .file_reader = file_reader};
    weir_status status = chosen->run(&cli, &err);
    free(cli.given);
    cli_progress_clear();
    if (status == WEIR_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = cli_fail(&err, WEIR_ERR_IO, "cannot write the result: %s", strerror(errno));
    if (status != WEIR_OK && *err.message)
        fprintf(stderr, "weir %s: %s\n", chosen->name, err.message);
    return exit_code(chosen, status);
}

int cli_main(int argc, char **argv, const weir_file_reader *file_reader) {
    if (argc < 2) {
        print_commands(stderr);
        return EXIT_USAGE;
    }
    if (argc == 3 && strcmp(argv[1], "help") == 0) { /* `weir help train` is `weir train --help`. */
        static char help_flag[] = "--help";
        argv[1] = argv[2];
        argv[2] = help_flag;
    }
    const char *name = argv[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_commands(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(name, "--version") == 0) {
        printf("weir %s\n", weir_version());
        return EXIT_SUCCESS;
    }
    for (const cli_command *at = cli_commands; at->name; at++)
        if (strcmp(at->name, name) == 0) return run(at, argc - 2, argv + 2, file_reader);
    weir_controls_mask(argv[1]);
    fprintf(stderr, "weir: there is no command '%s'; `weir --help` lists them\n", name);
    return EXIT_USAGE;
}
