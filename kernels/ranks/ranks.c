#include "kernels/ranks/ranks.h"

#include <sched.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/module.h"
#include "kernels/ranks/module.h"

/* MPI allocates a buffer as large as what it sums. From 128 KiB on, malloc maps a new one each
 * time, and its page faults take three times as long as the sum. */
enum { PIECE_FLOATS = 30000 };

/* This rank's place among those whose key is the same. */
static weir_status find_alike(const weir_ranks *ranks, uint64_t key, weir_part *alike,
                              weir_error *err) {
    double *keys = calloc((size_t)ranks->world.count, sizeof *keys), own = (double)(key >> 11);
    if (!keys) return weir_fail_memory(err);
    keys[ranks->world.index] = own;
    weir_status status = weir_ranks_sum(ranks, keys, ranks->world.count, err);
    *alike = (weir_part){0};
    for (int rank = 0; rank < ranks->world.count; rank++) {
        alike->index += keys[rank] == own && rank < ranks->world.index;
        alike->count += keys[rank] == own;
    }
    free(keys);
    return status;
}

weir_status weir_ranks_open(weir_ranks *ranks, weir_error *err) {
    *ranks = (weir_ranks){0};
    /* Global, because Open MPI's plug-ins look for its symbols there. */
    ranks->mpi =
        weir_module_load("weir_mpi", RTLD_GLOBAL, "--distributed needs MPI", WEIR_ERR_DEVICE, err);
    if (!ranks->mpi) return WEIR_ERR_DEVICE;
    WEIR_TRY(ranks->mpi->open(&ranks->world, err));
    char host[HOST_NAME_MAX + 1] = {0};
    cpu_set_t cores = {0};
    gethostname(host, sizeof host - 1);
    sched_getaffinity(0, sizeof cores, &cores);
    uint64_t node = XXH3_64bits(host, sizeof host);
    weir_part sharing;
    WEIR_TRY(find_alike(ranks, node, &ranks->node, err));
    WEIR_TRY(find_alike(ranks, XXH3_64bits_withSeed(&cores, sizeof cores, node), &sharing, err));
    ranks->sharing_cores = sharing.count;
    return WEIR_OK;
}

void weir_ranks_close(weir_ranks *ranks, bool together) {
    if (ranks && ranks->mpi) ranks->mpi->close(together);
}

static weir_status exchange(const weir_ranks *ranks, weir_exchange wanted, weir_error *err) {
    if (!ranks || !ranks->mpi) return WEIR_OK;
    wanted.patience_seconds = ranks->patience_seconds;
    return ranks->mpi->exchange(&wanted, err);
}

weir_status weir_ranks_sum(const weir_ranks *ranks, double *values, int count, weir_error *err) {
    return exchange(ranks, (weir_exchange){WEIR_SUM_DOUBLES, values, count}, err);
}

weir_status weir_ranks_sum_floats(const weir_ranks *ranks, float *values, int64_t count,
                                  weir_error *err) {
    for (int64_t done = 0; done < count; done += PIECE_FLOATS)
        WEIR_TRY(exchange(ranks,
                          (weir_exchange){WEIR_SUM_FLOATS, values + done,
                                          (int)WEIR_MIN(PIECE_FLOATS, count - done)},
                          err));
    return WEIR_OK;
}

weir_status weir_ranks_sum_on(const weir_ranks *ranks, weir_backend *backend, float *values,
                              int64_t count, float factor, weir_error *err) {
    if (count == 0) return WEIR_OK;
    if (!weir_backend_uses_host_memory(backend))
        return backend->ops->sum(backend, values, count, factor, err);
    for (int64_t i = 0; factor != 1 && i < count; i++) values[i] *= factor;
    return weir_ranks_sum_floats(ranks, values, count, err);
}

weir_status weir_ranks_any(const weir_ranks *ranks, bool *flag, weir_error *err) {
    double count = *flag;
    WEIR_TRY(weir_ranks_sum(ranks, &count, 1, err));
    *flag = count > 0;
    return WEIR_OK;
}

weir_status weir_ranks_share(const weir_ranks *ranks, int from, void *bytes, size_t count,
                             weir_error *err) {
    return exchange(ranks, (weir_exchange){WEIR_SHARE_BYTES, bytes, (int)count, from}, err);
}

weir_status weir_ranks_first_failure(const weir_ranks *ranks, weir_status status, weir_error *err) {
    for (int rank = 0; ranks && rank < ranks->world.count; rank++) {
        weir_error theirs = status == WEIR_OK ? (weir_error){WEIR_OK} : *err;
        WEIR_TRY(weir_ranks_share(ranks, rank, &theirs, sizeof theirs, err));
        if (theirs.status == WEIR_OK) continue;
        *err = theirs;
        if (rank > 0 && theirs.status != WEIR_STOPPED) weir_error_prefix(err, "rank %d: ", rank);
        return theirs.status;
    }
    return status;
}
