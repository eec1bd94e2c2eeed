/* The subcommands of `weir`, and the exit codes that they end with. */
#ifndef WEIR_TOOLS_COMMANDS_H
#define WEIR_TOOLS_COMMANDS_H

#include "tools/cli.h"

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
