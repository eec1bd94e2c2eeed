/* Runs the `weir` command many times, each in a fork that meets one fault. Loading its libraries
 * anew would take longer than a tiny command does.
 *
 * A request is a line of words between tabs: FOLDER, NAME=VALUE, FAULT, NUMBER and the command's
 * own. The reply is a line with its wait status. A command that has stalled goes on at the next
 * line, and there is then a second reply. The files stdin, stdout, stderr, log and crash are in the
 * server's folder. */
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/faults/fault.h"

enum { MOST_WORDS = 64, HANG_SECONDS = 120 };

int __real_main(int argc, char **argv);
int __wrap_main(void);

static int crash_file;

static int create(const char *name) { return open(name, O_WRONLY | O_CREAT | O_TRUNC, 0666); }

/* The file must fit a pipe's buffer. */
static bool pipe_in(const char *name) {
    int ends[2], file = open(name, O_RDONLY | O_CREAT, 0666);
    return pipe(ends) == 0 && splice(file, NULL, ends[1], NULL, 1 << 16, 0) >= 0 &&
           close(ends[1]) == 0 && dup2(ends[0], STDIN_FILENO) >= 0;
}

static void record_crash(int number) {
    fault_write_stack(crash_file);
    raise(number);
}

static int run(char *request) {
    char *words[MOST_WORDS + 1] = {0};
    int count = 0;
    while (request && count < MOST_WORDS) words[count++] = strsep(&request, "\t");
    int log_file = create("log");
    crash_file = create("crash");
    if (count < 5 || putenv(words[1]) != 0 || !pipe_in("stdin") ||
        dup2(create("stdout"), STDOUT_FILENO) < 0 || dup2(create("stderr"), STDERR_FILENO) < 0 ||
        chdir(words[0]) != 0)
        abort();
    static char spare_stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    struct sigaction once = {.sa_handler = record_crash,
                             .sa_flags = (int)SA_RESETHAND | SA_ONSTACK};
    sigaction(SIGSEGV, &once, NULL);
    sigaction(SIGABRT, &once, NULL);
    sigaction(SIGALRM, &once, NULL);
    alarm(HANG_SECONDS);
    fault_plan(words[2], strtol(words[3], NULL, 10), log_file);
    int code = __real_main(count - 4, words + 4);
    fault_plan("none", 0, log_file);
    return code;
}

/* The handlers that a command registers have run by now. Libraries' destructors only take time. */
static void leave(int code, void *unused) {
    (void)unused;
    fflush(NULL);
    _exit(code);
}

int __wrap_main(void) {
    on_exit(leave, NULL);
    void *frame = NULL;
    backtrace(&frame, 1); /* Its first call loads the unwinder. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    for (char request[8192]; fgets(request, sizeof request, stdin);) {
        request[strcspn(request, "\n")] = '\0';
        pid_t child = fork();
        if (child == 0) return run(request);
        for (int status = 0;; kill(child, SIGCONT)) {
            if (child < 0 || waitpid(child, &status, WUNTRACED) != child) return EXIT_FAILURE;
            dprintf(STDOUT_FILENO, "%d\n", status);
            if (!WIFSTOPPED(status)) break;
            getchar();
        }
    }
    return EXIT_SUCCESS;
}
