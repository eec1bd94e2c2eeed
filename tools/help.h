/* A subcommand's --help. */
#ifndef WEIR_TOOLS_HELP_H
#define WEIR_TOOLS_HELP_H

#include "tools/cli.h"

void cli_print_help(const cli_call *cli, const cli_syntax *syntax, const cli_flags *known);

#endif
