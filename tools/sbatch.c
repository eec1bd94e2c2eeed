#include "tools/sbatch.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/shell.h"
#include "base/terminal.h"
#include "tools/print.h"

enum {
    USUAL_THREADS = 4,
    OTHER_NODE_MIB =
        16, /* Another node's libraries and instruction set take a little more or less. */
    STEP_DAEMON_MIB = 256, /* It counts against the job, and takes up to 200. */
    WARNING_SECONDS = 120, /* Slurm may send the signal up to a minute earlier still. */
};
#define MIB 1048576.0

/* A shell runs no trap while it waits for a command in the foreground, and a trap ends `wait`
 * early. SIGTERM is also what scancel sends, so the job is not requeued after that.
 * One task of an array has the whole array's id as its own, so a task is named by its index. */
static const char supervision[] =
    " &\n"
    "weir=$!\n"
    "trap 'signalled=1; kill -USR1 \"$weir\"' USR1\n"
    "trap 'signalled=1; cancelled=1; kill -TERM \"$weir\"' TERM\n"
    "signalled=1 cancelled=0\n"
    "while ((signalled)); do\n"
    "    signalled=0\n"
    "    wait \"$weir\"\n"
    "    status=$?\n"
    "done\n"
    "job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}\n"
    "if ((status == 75 && !cancelled)); then scontrol requeue \"${job:-$SLURM_JOB_ID}\"; fi\n"
    "exit \"$status\"\n";

typedef struct script {
    const cli_call *cli;
    cli_job job;
    bool on_gpu;
    int64_t budget_mib;
    char program[PATH_MAX], folder[PATH_MAX];
} script;

weir_status cli_sbatch_prepare(cli_call *cli, const char *output, weir_error *err) {
    if (!output) return cli_fail(err, WEIR_ERR_USAGE, "name the job's folder with -o");
    if (cli->context.threads > 0) return WEIR_OK;
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    cli->context.threads = cores < USUAL_THREADS ? (int)cores : USUAL_THREADS;
    return WEIR_OK;
}

/* The plan, with a half more of what it only estimates, and never more than was allowed. */
static int64_t budget_mib_for(const weir_context *context, const json_t *plan) {
    double bytes = cli_number_at(plan, "host_bytes") + OTHER_NODE_MIB * MIB;
    const json_t *parts = json_object_get(plan, "parts");
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        if (json_is_true(json_object_get(part, "estimated")) &&
            strcmp(cli_text_at(part, "memory"), "host") == 0)
            bytes += cli_number_at(part, "bytes") / 2;
    }
    return (int64_t)ceil(
        (context->budget_bytes > 0 ? fmin(bytes, (double)context->budget_bytes) : bytes) / MIB);
}

static void put_requests(FILE *stream, const script *self) {
    const int threads = self->cli->context.threads;
    const long long mib = self->budget_mib + STEP_DAEMON_MIB;
    fprintf(
        stream,
        "#!/bin/bash\n"
        "# Submit this with your cluster's own options: sbatch --time=... --partition=... FILE\n"
        "#SBATCH --job-name=weir-%s\n",
        self->cli->command);
    if (self->job.parts > 0) fprintf(stream, "#SBATCH --array=0-%d\n", self->job.parts - 1);
    fprintf(stream, "#SBATCH --ntasks=%d\n#SBATCH --cpus-per-task=%d\n",
            self->job.ranks ? self->job.ranks : 1, threads);
    if (self->job.ranks > 0) /* --mem is for each node, however many ranks it gets. */
        fprintf(stream, "#SBATCH --mem-per-cpu=%lldM\n", (mib + threads - 1) / threads);
    else
        fprintf(stream, "#SBATCH --mem=%lldM\n", mib);
    if (self->on_gpu)
        fputs(self->job.ranks ? "#SBATCH --gpus-per-task=1\n" : "#SBATCH --gres=gpu:1\n", stream);
    fprintf(stream, "#SBATCH --signal=B:USR1@%d\n#SBATCH --requeue\n#SBATCH --open-mode=append\n\n",
            WARNING_SECONDS);
}

static bool is_for_the_job(const char *flag) {
    static const char *const others[] = {"sbatch", "dry-run", "json",   "quiet", "parts",
                                         "ranks",  "threads", "device", "mem",   NULL};
    for (const char *const *other = others; *other; other++)
        if (strcmp(*other, flag) == 0) return false;
    return true;
}

/* Controls are spelled in bash's $'...', so that the script can be shown as it is. */
static void put_word(FILE *stream, const char *word) {
    const char *control = word;
    while (*control && !weir_control_bytes(control)) control++;
    if (!*control) {
        weir_shell_quote(stream, word);
        return;
    }
    fputs("$'", stream);
    for (const unsigned char *at = (const unsigned char *)word; *at; at++)
        fprintf(stream, *at < ' ' || *at > '~' || *at == '\'' || *at == '\\' ? "\\x%02x" : "%c",
                *at);
    fputc('\'', stream);
}

static void put_flags(FILE *stream, const cli_given *given) {
    for (; given->name; given++) {
        if (!is_for_the_job(given->name)) continue;
        fprintf(stream, " \\\n    --%s", given->name);
        if (!given->value) continue;
        fputc(strncmp(given->value, "--", 2) == 0 ? '=' : ' ', stream);
        put_word(stream, given->value);
    }
}

/* srun's own way to end a job, --kill-on-bad-exit, would turn some ranks' exit code 75 into a kill.
 */
static void put_script(FILE *stream, const script *self) {
    const cli_call *cli = self->cli;
    put_requests(stream, self);
    fputs("cd ", stream);
    put_word(stream, self->folder);
    fputs(" || exit\n", stream);
    /* --gpus-per-task would hide the other ranks' cards, which NCCL must see. */
    if (self->job.ranks > 0)
        fprintf(stream, "srun --cpus-per-task=%d --kill-on-bad-exit=0 --wait=30 %s",
                cli->context.threads, self->on_gpu ? "--gpu-bind=none " : "");
    put_word(stream, self->program);
    fprintf(stream, " %s %s", cli->command, *cli->operands[0] == '-' ? "./" : "");
    put_word(stream, cli->operands[0]);
    put_flags(stream, cli->given);
    fprintf(stream, " \\\n    --device %s --threads %d --mem %lldM", self->on_gpu ? "cuda" : "cpu",
            cli->context.threads, (long long)self->budget_mib);
    if (self->job.ranks > 0) fprintf(stream, " --ranks %d", self->job.ranks);
    if (self->job.parts > 0)
        fprintf(stream, " --part \"$SLURM_ARRAY_TASK_ID/%d\"", self->job.parts);
    fputs(supervision, stream);
}

/* Under --json the script is one more key of the plan. */
static bool print_json(json_t *summary, const script *self) {
    char *text = NULL;
    size_t bytes = 0;
    FILE *stream = open_memstream(&text, &bytes);
    if (stream) put_script(stream, self);
    bool printed = stream && fclose(stream) == 0 &&
                   json_object_set_new(summary, "script", json_string(text)) == 0 &&
                   json_dumpf(summary, stdout, JSON_ENSURE_ASCII) == 0 && putchar('\n') != EOF;
    free(text);
    return printed;
}

weir_status cli_sbatch_show(const cli_call *cli, weir_summary *summary, cli_job job,
                            weir_error *err) {
    json_t *json = cli_read_summary(summary);
    weir_summary_free(summary);
    if (!json) return cli_fail_memory(err);
    script self = {cli, job, strcmp(cli_text_at(json, "device"), "cpu") != 0,
                   budget_mib_for(&cli->context, json_object_get(json, "plan"))};
    weir_status status = WEIR_OK;
    if (!realpath("/proc/self/exe", self.program) || !getcwd(self.folder, sizeof self.folder))
        status = cli_fail(err, WEIR_ERR_IO, "cannot find this program or the current folder: %s",
                          strerror(errno));
    else if (!cli->json)
        put_script(stdout, &self);
    else if (!print_json(json, &self))
        status = cli_fail(err, WEIR_ERR_IO, "cannot write the script as JSON; leave out --json");
    json_decref(json);
    return status;
}
