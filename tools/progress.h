/* Progress and notices on stderr: a bar on a terminal, plain lines in a log. */
#ifndef WEIR_TOOLS_PROGRESS_H
#define WEIR_TOOLS_PROGRESS_H

#include "weir.h"

/* Its callback also stops the work once a signal is caught. */
void cli_progress_attach(weir_context *context, bool quiet);
/* Stops showing progress; notices go on. */
void cli_progress_hide(void);
/* Wipes the bar, so that something else can be printed. */
void cli_progress_clear(void);

#endif
