/* The `weir` command: finds the subcommand, and turns its outcome into an exit code. */
#ifndef WEIR_TOOLS_RUN_H
#define WEIR_TOOLS_RUN_H

#include "weir.h"

/* `file_reader` is NULL for the library's own. A pip install gives one that uses pyarrow. */
int cli_main(int argc, char **argv, const weir_file_reader *file_reader);

#endif
