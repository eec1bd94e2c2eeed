/* Progress and notices on stderr: a bar on a terminal, plain lines in a log. */
#ifndef WEIR_TOOLS_PROGRESS_H
#define WEIR_TOOLS_PROGRESS_H

#include <stdbool.h>

#include "weir.h"

/* From here on SIGINT, SIGTERM and SIGUSR1 ask the work to stop at its next report, unless the
 * parent ignores them. A second SIGINT kills. */
void cli_progress_attach(weir_context *context, bool quiet);
/* Stops showing progress; notices go on. */
void cli_progress_hide(void);
/* Wipes the bar, so that something else can be printed. */
void cli_progress_clear(void);

/* Ends the process as the signal would have, which is how a calling shell learns of it. */
void cli_die_of_caught_signal(void);

#endif
