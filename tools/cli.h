/* What the subcommands of `weir` share. Results go to stdout; all else goes to stderr. */
#ifndef WEIR_TOOLS_CLI_H
#define WEIR_TOOLS_CLI_H

#include <jansson.h>

#include "weir.h"

/* A flag that belongs to the command line and not to the library. */
typedef struct cli_flag {
    const char *name;
    char letter;            /* Its short form, or 0. */
    const char *value_name; /* NULL for a switch. */
    const char *help;
    const char **value; /* Left alone unless the flag is given; a switch then points to "". */
} cli_flag;

typedef struct cli_syntax {
    const char *usage;   /* After "weir ". */
    const char *example; /* Likewise. */
    int least_operands, most_operands;
    cli_flag flags[4];        /* Ended by a zeroed one. */
    weir_options *options[4]; /* Ended by NULL. */
    bool takes_limits;        /* --mem and --threads */
    bool takes_device;        /* --device and its companions */
} cli_syntax;

/* One of the command line's own, or one of the library's. */
typedef struct cli_known_flag {
    weir_option_info info;
    char letter;
    const char **value;
    weir_options *options;
} cli_known_flag;

/* All that a subcommand takes. */
enum { CLI_MOST_FLAGS = 96 };
typedef struct cli_flags {
    cli_known_flag items[CLI_MOST_FLAGS];
    int count;
} cli_flags;

typedef struct cli_call cli_call;
typedef void cli_describer(const cli_call *cli, const cli_syntax *syntax, const cli_flags *known);

typedef struct cli_given {
    const char *name, *value; /* The value is NULL for a switch. */
} cli_given;

struct cli_call {
    const char *command, *purpose;
    int argc; /* What follows the subcommand's name. */
    char **argv;
    const weir_file_reader *file_reader;
    cli_describer *describe; /* If it is set, cli_parse only calls it, and returns WEIR_STOPPED. */
    /* Filled by cli_parse. */
    const char **operands;
    int operand_count;
    cli_given *given; /* The flags, in order and ended by a zeroed one; for the caller to free. */
    bool json, quiet;
    weir_context context; /* Prints notices and progress, and stops at a signal. */
};

/* Handles --json, --quiet and --help too; --help prints and exits. */
weir_status cli_parse(cli_call *cli, const cli_syntax *syntax, weir_error *err);
/* False unless `text` is a whole number in that range. */
bool cli_parse_count(const char *text, int least, int most, int *count);

__attribute__((format(printf, 3, 4))) weir_status cli_fail(weir_error *err, weir_status status,
                                                           const char *format, ...);
#define cli_fail_memory(err) cli_fail(err, WEIR_ERR_MEMORY, "the system has no memory left")

/* Prints the summary as JSON under --json and through `print` otherwise, then frees it. */
weir_status cli_show(const cli_call *cli, weir_summary *summary,
                     void (*print)(const json_t *summary), weir_error *err);

weir_status cli_ingest(cli_call *cli, weir_error *err);
weir_status cli_inspect(cli_call *cli, weir_error *err);
weir_status cli_train(cli_call *cli, weir_error *err);
weir_status cli_sweep(cli_call *cli, weir_error *err);
weir_status cli_predict(cli_call *cli, weir_error *err);
weir_status cli_eval(cli_call *cli, weir_error *err);
weir_status cli_explain(cli_call *cli, weir_error *err);
weir_status cli_report(cli_call *cli, weir_error *err);
weir_status cli_export(cli_call *cli, weir_error *err);
weir_status cli_devices(cli_call *cli, weir_error *err);
weir_status cli_generate(cli_call *cli, weir_error *err);

#define CLI_TAGLINE "trains neural networks in memory that stays level"

enum { EXIT_BAD_INPUT = 1, EXIT_USAGE = 2, EXIT_OVER_BUDGET = 3, EXIT_RESUMABLE = 75 };

typedef struct cli_command {
    const char *name;
    weir_status (*run)(cli_call *cli, weir_error *err);
    const char *purpose;
    bool resumes; /* It saves its state when it is stopped. */
} cli_command;

extern const cli_command cli_commands[]; /* Ended by a zeroed one. */

/* Hands each subcommand's syntax to `describe`, and runs none. */
void cli_commands_describe(cli_describer *describe);

#endif
