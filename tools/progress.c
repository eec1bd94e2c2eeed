#include "tools/progress.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "tools/print.h"

static volatile sig_atomic_t caught_signal;

static void on_signal(int number) { caught_signal = number; }

static void catch_signal(int number, int flags) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | flags}, inherited;
    if (sigaction(number, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
        sigaction(number, &action, NULL);
}

void cli_die_of_caught_signal(void) {
    signal(caught_signal, SIG_DFL);
    raise(caught_signal);
}

enum { LEAST_BAR_CELLS = 10, MOST_BAR_CELLS = 30, TEXT_COLUMNS = 96, LOG_EVERY_SECONDS = 30 };

static struct {
    bool hidden, terminal, bar_shown;
    /* The rate is taken since the stage's first report. Validation counts as part of training. */
    char stage[16];
    double first_seconds, first_done, rate;
    double logged_seconds;
} display;

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void cli_progress_clear(void) {
    if (display.bar_shown) fputs("\r\033[K", stderr);
    display.bar_shown = false;
}

void cli_progress_hide(void) { display.hidden = true; }

static void show_notice(void *user, const char *message) {
    (void)user;
    cli_progress_clear();
    fprintf(stderr, "note: %s\n", message);
}

/* Updates the rate, and returns the seconds left or NaN. With no total they are the epoch's. */
static double measure(const weir_progress *progress, const char *stage) {
    double total = (double)progress->total, now = seconds_now();
    double done = (double)progress->done + total * fmax(0, progress->epoch - 1);
    if (strcmp(display.stage, stage) != 0 || done < display.first_done) {
        snprintf(display.stage, sizeof display.stage, "%s", stage);
        display.first_seconds = display.logged_seconds = now;
        display.first_done = done;
    }
    display.rate = (done - display.first_done) / (now - display.first_seconds);
    double epochs = fmax(1, fmax(progress->epoch, progress->epochs));
    return total > 0 && display.rate > 0 ? (total * epochs - done) / display.rate : NAN;
}

static void write_title(FILE *line, const weir_progress *progress) {
    if (progress->epochs > 0)
        fprintf(line, "epoch %*d/%d", snprintf(NULL, 0, "%d", progress->epochs), progress->epoch,
                progress->epochs);
    else if (progress->epoch > 0 || strcmp(progress->stage, "epoch") == 0)
        fprintf(line, "epoch %3d", progress->epoch);
    else
        fputs(progress->stage, line);
}

static double share_done(const weir_progress *progress) {
    return fmin(1, (double)progress->done / (double)progress->total);
}

static void write_position(FILE *line, const weir_progress *progress) {
    if (progress->total > 0)
        fprintf(line, " %3.0f%%", floor(100 * share_done(progress)));
    else
        fprintf(line, "  %s %s", cli_count(progress->done).text, progress->unit);
}

static void write_rate(FILE *line, const weir_progress *progress) {
    if (!(display.rate > 0) || isinf(display.rate)) return;
    bool of_trials = strcmp(progress->unit, "millitrials") == 0;
    double rate = of_trials ? display.rate / 1000 : display.rate;
    const char *unit = of_trials ? "trials" : progress->unit;
    if (strcmp(unit, "bytes") == 0)
        fprintf(line, "  %s/s", cli_size(rate).text);
    else if (rate < 10)
        fprintf(line, "  %.2g %s/s", rate, unit);
    else
        fprintf(line, "  %s %s/s", cli_count((int64_t)rate).text, unit);
}

static void write_running(FILE *line, const weir_progress *progress) {
    bool validating = strcmp(progress->stage, "validate") == 0;
    double seconds_left = validating ? NAN : measure(progress, progress->stage);
    write_position(line, progress);
    if (validating)
        fputs("  validating", line);
    else
        write_rate(line, progress);
    if (isfinite(seconds_left)) fprintf(line, "  %s left", cli_duration(seconds_left).text);
    fprintf(line, "  %s", cli_size((double)progress->resident_bytes).text);
    if (progress->planned_bytes > 0)
        fprintf(line, " of %s", cli_size((double)progress->planned_bytes).text);
    if (progress->epoch > 0 && isfinite(progress->loss))
        fprintf(line, "  loss %.4f", progress->loss);
}

static void write_scores(FILE *line, const weir_progress *progress) {
    if (!isnan(progress->val_loss))
        fprintf(line, "  val_loss %.4f  val_%s %.*f  %s", progress->val_loss, progress->metric,
                progress->val_metric < 1000 ? 4 : 0, progress->val_metric,
                progress->best ? "best" : "    ");
}

static void write_epoch(FILE *line, const weir_progress *progress) {
    bool trained = progress->epoch > 0;
    if (trained) measure(progress, "train");
    fprintf(line, trained ? "  loss %.4f" : "  (as given) ", progress->loss);
    write_scores(line, progress);
    if (trained) write_rate(line, progress);
    fprintf(line, "  %s", cli_size((double)progress->resident_bytes).text);
}

static void write_trial(FILE *line, const weir_progress *progress) {
    fprintf(line, " %*d  %-8s", snprintf(NULL, 0, "%d", (int)progress->total - 1), progress->trial,
            progress->state);
    write_scores(line, progress);
    fprintf(line, "  %s%s%s", cli_size((double)progress->resident_bytes).text,
            *progress->settings ? "  " : "", progress->settings);
}

static int terminal_columns(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/* The bar gives way on a narrow terminal, so that rate, time and memory stay in view. */
static void write_bar(FILE *line, const weir_progress *progress) {
    int cells = (int)fmax(LEAST_BAR_CELLS, fmin(MOST_BAR_CELLS, terminal_columns() - TEXT_COLUMNS));
    fputs(" [", line);
    for (int cell = 0; cell < cells; cell++)
        fputc(cell < share_done(progress) * cells ? '=' : ' ', line);
    fputc(']', line);
}

/* Only whole fields are shown. */
static void cut_to_fit(char *text, int columns) {
    if ((int)strlen(text) < columns) return;
    char *end = text + columns - 1;
    while (end > text && strncmp(end, "  ", 2) != 0 && strncmp(end, " of ", 4) != 0) end--;
    *end = '\0';
}

static void show(const weir_progress *progress) {
    char text[1024] = "";
    FILE *line = fmemopen(text, sizeof text - 1, "w");
    if (!line) return;
    bool epoch_ended = strcmp(progress->stage, "epoch") == 0;
    bool trial_ended = strcmp(progress->stage, "trial") == 0, stays = epoch_ended || trial_ended;
    bool redrawn = display.terminal && !stays;
    write_title(line, progress);
    if (redrawn && progress->total > 0) write_bar(line, progress);
    (epoch_ended ? write_epoch : trial_ended ? write_trial : write_running)(line, progress);
    fclose(line);

    if (redrawn) {
        cut_to_fit(text, terminal_columns());
        fprintf(stderr, "\r%s\033[K", text);
        display.bar_shown = true;
    } else if (stays || seconds_now() - display.logged_seconds >= LOG_EVERY_SECONDS) {
        cli_progress_clear();
        fprintf(stderr, "%s\n", text);
        display.logged_seconds = seconds_now();
    }
}

static bool on_progress(void *user, const weir_progress *progress) {
    (void)user;
    if (!display.hidden && progress->rank == 0) show(progress);
    return caught_signal == 0;
}

void cli_progress_attach(weir_context *context, bool quiet) {
    const char *terminal_name = getenv("TERM");
    display.hidden = quiet;
    display.terminal =
        isatty(STDERR_FILENO) && !(terminal_name && strcmp(terminal_name, "dumb") == 0);
    context->notice = quiet ? NULL : show_notice;
    context->progress = on_progress;
    catch_signal(SIGINT, (int)SA_RESETHAND);
    catch_signal(SIGTERM, 0);
    catch_signal(SIGUSR1, 0);
}
