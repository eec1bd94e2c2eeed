#include "pipeline/fit/distributed.h"

#include "base/text.h"

enum {
    USUAL_TIMEOUT_SECONDS = 600,
    MPI_SUMMING_BYTES = 8 << 20,   /* Its buffers, and the shared pages that it maps later. */
    MPI_STARTING_BYTES = 32 << 20, /* An estimate, for a plan made without it. */
};

static bool report_with_rank(void *user, const weir_progress *progress) {
    const weir_distributed *self = user;
    weir_progress own = *progress;
    own.rank = self->ranks->world.index;
    return self->callers_context->progress(self->callers_context->user, &own);
}

static void share_cores(weir_distributed *self) {
    const weir_ranks *ranks = self->ranks;
    weir_context *context = &self->context;
    weir_cores cores = weir_host_cores(context);
    if (cores.shared && ranks->sharing_cores > 1)
        context->threads = WEIR_MAX(1, cores.count / ranks->sharing_cores);
    if (weir_ranks_leads(ranks)) return;
    context->notice = NULL;
    context->progress = context->progress ? report_with_rank : NULL;
    context->user = self;
}

/* A launcher that does not speak this MPI's protocol starts every rank as a world of one. */
static weir_status check_launch(weir_distributed *self, int expected, weir_error *err) {
    const char *given = getenv("WEIR_RANK_TIMEOUT"), *tasks = getenv("SLURM_STEP_NUM_TASKS");
    if (given && !weir_number_parse(given, &self->timeout_seconds))
        return weir_fail(err, WEIR_ERR_USAGE, "WEIR_RANK_TIMEOUT takes seconds, not '%s'", given);
    int count = self->ranks->world.count;
    if (expected == 0 && count == 1 && tasks && getenv("SLURM_PROCID"))
        expected = (int)strtol(tasks, NULL, 10);
    if (expected == 0 || expected == count) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "%d ranks are expected, and MPI sees %d; start it with mpirun -n %d, or with "
                     "srun and this cluster's --mpi, such as pmix",
                     expected, count, expected);
}

weir_status weir_distributed_join(weir_distributed *self, const weir_train_options *options,
                                  const weir_context *context, weir_error *err) {
    *self = (weir_distributed){
        .context = *context, .callers_context = context, .timeout_seconds = USUAL_TIMEOUT_SECONDS};
    if (!options->distributed)
        return options->ranks == 0
                   ? WEIR_OK
                   : weir_fail(err, WEIR_ERR_USAGE, "--ranks goes with --distributed");
    self->ranks = &self->own_ranks;
    self->ranks->world.count = options->ranks;
    if (options->dry_run && options->ranks > 0) return WEIR_OK;
    WEIR_TRY(weir_ranks_open(self->ranks, err));
    share_cores(self);
    return weir_distributed_agree(self, check_launch(self, options->ranks, err), err);
}

weir_status weir_distributed_agree(weir_distributed *self, weir_status status, weir_error *err) {
    if (!self) return status;
    bool any_failed = status != WEIR_OK;
    weir_error lost;
    if (weir_ranks_any(self->ranks, &any_failed, &lost) != WEIR_OK) return (*err = lost).status;
    self->all_failed = any_failed;
    return any_failed ? weir_ranks_first_failure(self->ranks, status, err) : WEIR_OK;
}

static void divide_node(const weir_distributed *self, weir_plan *plan) {
    const weir_ranks *ranks = self->ranks;
    weir_limit *budget = &plan->budgets[WEIR_MEMORY_HOST];
    if (self->callers_context->budget_bytes == 0 && ranks->node.count > 1)
        *budget = (weir_limit){budget->bytes / ranks->node.count,
                               "this rank's share of the node's limit"};
    if (self->context.threads != self->callers_context->threads)
        plan->cores.origin = "this rank's share of the cores";
    weir_plan_estimate(plan, WEIR_MEMORY_HOST,
                       MPI_SUMMING_BYTES + (ranks->mpi ? 0 : MPI_STARTING_BYTES), "MPI",
                       "for summing over the ranks");
}

static weir_status link_cards(weir_distributed *self, weir_backend *backend, weir_error *err) {
    const weir_ranks *ranks = self->ranks;
    double cards = !weir_backend_uses_host_memory(backend);
    WEIR_TRY(weir_ranks_sum(ranks, &cards, 1, err));
    if (cards == 0) return WEIR_OK;
    weir_invitation invitation = {{0}};
    weir_status status =
        cards < ranks->world.count
            ? weir_fail(err, WEIR_ERR_DEVICE,
                        "only %.0f of the %d ranks have a GPU; --device cuda says why, and "
                        "--device cpu needs none",
                        cards, ranks->world.count)
            : backend->ops->prepare(backend, weir_ranks_leads(ranks) ? &invitation : NULL, err);
    WEIR_TRY(weir_distributed_agree(self, status, err));
    WEIR_TRY(weir_ranks_share(ranks, 0, &invitation, sizeof invitation, err));
    return weir_distributed_agree(self, backend->ops->join(backend, &invitation, ranks->world, err),
                                  err);
}

weir_status weir_distributed_begin_plan(weir_distributed *self, weir_plan *plan,
                                        weir_device_use use, weir_error *err) {
    use.local_rank = self->own_ranks.node.index;
    WEIR_TRY(weir_distributed_agree(self, weir_plan_begin(plan, &self->context, use, err), err));
    if (!self->ranks) return WEIR_OK;
    divide_node(self, plan);
    return self->ranks->mpi ? link_cards(self, plan->backend, err) : WEIR_OK;
}

void weir_distributed_use_timeout(weir_distributed *self, bool on) {
    self->own_ranks.patience_seconds = on ? self->timeout_seconds : 0;
}

void weir_distributed_leave(weir_distributed *self, weir_status status, weir_error *err) {
    weir_ranks_close(self->ranks, status == WEIR_OK || self->all_failed);
    if (status != WEIR_OK && self->all_failed && !weir_ranks_leads(self->ranks))
        err->message[0] = '\0';
}
