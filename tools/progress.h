/* Progress and notices on stderr: a bar on a terminal, plain lines in a log. */
#ifndef WEIR_TOOLS_PROGRESS_H
#define WEIR_TOOLS_PROGRESS_H

#include <stdbool.h>

#include "weir.h"

/* Its callback also stops the work once a signal is caught. */
void cli_progress_attach(weir_context *context, bool quiet);
/* Stops showing progress; notices go on. */
void cli_progress_hide(void);
/* Wipes the bar, so that something else can be printed. */
void cli_progress_clear(void);

/* SIGINT, SIGTERM and SIGUSR1 ask the work to stop at its next report. A second SIGINT kills. */

/* A signal that the parent ignores stays ignored. */
void cli_signals_catch(void);
bool cli_signal_is_caught(void);
/* Ends the process as the signal would have, which is how a calling shell learns of it. */
void cli_die_of_caught_signal(void);

#endif
