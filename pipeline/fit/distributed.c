#include "pipeline/fit/distributed.h"

#include "base/text.h"

enum {
    USUAL_PATIENCE_SECONDS = 600,
    MPI_SUMMING_BYTES = 8 << 20,   /* Its buffers, and the shared pages that it maps later. */
    MPI_STARTING_BYTES = 32 << 20, /* An estimate, for a plan made without it. */
};

static bool pass_on(void *user, const weir_progress *progress) {
    const weir_company *company = user;
    weir_progress own = *progress;
    own.rank = company->ranks->world.index;
    return company->callers->progress(company->callers->user, &own);
}

static void take_share(weir_company *company) {
    const weir_ranks *ranks = company->ranks;
    weir_context *context = &company->context;
    weir_cores cores = weir_host_cores(context);
    if (cores.shared && ranks->sharing_cores > 1)
        context->threads = WEIR_MAX(1, cores.count / ranks->sharing_cores);
    if (weir_ranks_leads(ranks)) return;
    context->notice = NULL;
    context->progress = context->progress ? pass_on : NULL;
    context->user = company;
}

/* A launcher that does not speak this MPI's protocol starts every rank as a world of one. */
static weir_status check_launch(weir_company *company, int expected, weir_error *err) {
    const char *given = getenv("WEIR_RANK_TIMEOUT"), *tasks = getenv("SLURM_STEP_NUM_TASKS");
    if (given && !weir_number_parse(given, &company->patience_seconds))
        return weir_fail(err, WEIR_ERR_USAGE, "WEIR_RANK_TIMEOUT takes seconds, not '%s'", given);
    int count = company->ranks->world.count;
    if (expected == 0 && count == 1 && tasks && getenv("SLURM_PROCID"))
        expected = (int)strtol(tasks, NULL, 10);
    if (expected == 0 || expected == count) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "%d ranks are expected, and MPI sees %d; start it with mpirun -n %d, or with "
                     "srun and this cluster's --mpi, such as pmix",
                     expected, count, expected);
}

weir_status weir_company_join(weir_company *company, const weir_train_options *options,
                              const weir_context *context, weir_error *err) {
    *company = (weir_company){
        .context = *context, .callers = context, .patience_seconds = USUAL_PATIENCE_SECONDS};
    if (!options->distributed)
        return options->ranks == 0
                   ? WEIR_OK
                   : weir_fail(err, WEIR_ERR_USAGE, "--ranks goes with --distributed");
    company->ranks = &company->own_ranks;
    company->ranks->world.count = options->ranks;
    if (options->dry_run && options->ranks > 0) return WEIR_OK;
    WEIR_TRY(weir_ranks_open(company->ranks, err));
    take_share(company);
    return weir_company_meet(company, check_launch(company, options->ranks, err), err);
}

weir_status weir_company_meet(weir_company *company, weir_status status, weir_error *err) {
    bool any_failed = status != WEIR_OK;
    weir_error lost;
    if (weir_ranks_any(company->ranks, &any_failed, &lost) != WEIR_OK) return (*err = lost).status;
    company->together = any_failed;
    return any_failed ? weir_ranks_first_failure(company->ranks, status, err) : WEIR_OK;
}

static void divide_node(const weir_company *company, weir_plan *plan) {
    const weir_ranks *ranks = company->ranks;
    weir_limit *budget = &plan->budgets[WEIR_MEMORY_HOST];
    if (company->callers->budget_bytes == 0 && ranks->node.count > 1)
        *budget = (weir_limit){budget->bytes / ranks->node.count,
                               "this rank's share of the node's limit"};
    if (company->context.threads != company->callers->threads)
        plan->cores.origin = "this rank's share of the cores";
    weir_plan_estimate(plan, WEIR_MEMORY_HOST,
                       MPI_SUMMING_BYTES + (ranks->mpi ? 0 : MPI_STARTING_BYTES), "MPI",
                       "for summing over the ranks");
}

static weir_status link_cards(weir_company *company, weir_backend *backend, weir_error *err) {
    const weir_ranks *ranks = company->ranks;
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
    WEIR_TRY(weir_company_meet(company, status, err));
    WEIR_TRY(weir_ranks_share(ranks, 0, &invitation, sizeof invitation, err));
    return weir_company_meet(company, backend->ops->join(backend, &invitation, ranks->world, err),
                             err);
}

weir_status weir_company_begin_plan(weir_company *company, weir_plan *plan, weir_device_use use,
                                    weir_error *err) {
    use.seat = company->own_ranks.node.index;
    WEIR_TRY(weir_company_meet(company, weir_plan_begin(plan, &company->context, use, err), err));
    if (!company->ranks) return WEIR_OK;
    divide_node(company, plan);
    return company->ranks->mpi ? link_cards(company, plan->backend, err) : WEIR_OK;
}

void weir_company_leave(weir_company *company, weir_status status, weir_error *err) {
    weir_ranks_close(company->ranks, status == WEIR_OK || company->together);
    if (status != WEIR_OK && company->together && !weir_ranks_leads(company->ranks))
        err->message[0] = '\0';
}
