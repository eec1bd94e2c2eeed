#include "tools/signals.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t caught_signal;

static void on_signal(int number) { caught_signal = number; }

static void catch_signal(int number, int flags) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | flags}, inherited;
    if (sigaction(number, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
        sigaction(number, &action, NULL);
}

void cli_signals_catch(void) {
    catch_signal(SIGINT, (int)SA_RESETHAND);
    catch_signal(SIGTERM, 0);
    catch_signal(SIGUSR1, 0);
}

bool cli_signal_is_caught(void) { return caught_signal != 0; }

void cli_die_of_caught_signal(void) {
    signal(caught_signal, SIG_DFL);
    raise(caught_signal);
}
