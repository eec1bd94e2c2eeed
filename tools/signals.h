/* SIGINT, SIGTERM and SIGUSR1 ask the work to stop at its next report. A second SIGINT kills. */
#ifndef WEIR_TOOLS_SIGNALS_H
#define WEIR_TOOLS_SIGNALS_H

#include <stdbool.h>

/* A signal that the parent ignores stays ignored. */
void cli_signals_catch(void);
bool cli_signal_is_caught(void);
/* Ends the process as the signal would have, which is how a calling shell learns of it. */
void cli_die_of_caught_signal(void);

#endif
