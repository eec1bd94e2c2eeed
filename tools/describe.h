/* The description of a dataset that `weir inspect` and `weir ingest` print. */
#ifndef WEIR_TOOLS_DESCRIBE_H
#define WEIR_TOOLS_DESCRIBE_H

#include "tools/cli.h"

void cli_print_dataset(const json_t *summary);

#endif
