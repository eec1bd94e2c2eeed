/* Exchanges do not block, so that a rank which dies unseen by its launcher ends the job too. */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/ranks/module.h"

/* MPI starts once in a process, and so this state is the process's. */
static MPI_Comm world = MPI_COMM_NULL;
static bool parted;

static weir_status check(int result, weir_error *err) {
    if (result == MPI_SUCCESS) return WEIR_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(result, text, &length);
    return weir_fail(err, WEIR_ERR_IO,
                     "MPI failed: %s; the same command resumes from the last checkpoint", text);
}

static void finish(void) {
    if (!parted) MPI_Finalize();
}

static weir_status open_world(weir_part *part, weir_error *err) {
    int started = 0, provided = 0;
    MPI_Initialized(&started);
    if (!started) {
        WEIR_TRY(check(MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided), err));
        if (atexit(finish) != 0) return weir_fail_memory(err);
    }
    if (world == MPI_COMM_NULL) WEIR_TRY(check(MPI_Comm_dup(MPI_COMM_WORLD, &world), err));
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_rank(world, &part->index);
    return check(MPI_Comm_size(world, &part->count), err);
}

/* After a millisecond it naps between looks, in case the rank that it waits for needs this core. */
static weir_status await(MPI_Request *request, double patience_seconds, weir_error *err) {
    for (double start_seconds = MPI_Wtime();;) {
        int done = 0;
        WEIR_TRY(check(MPI_Test(request, &done, MPI_STATUS_IGNORE), err));
        if (done) return WEIR_OK;
        double waited_seconds = MPI_Wtime() - start_seconds;
        if (waited_seconds > 1e-3) usleep(1);
        if (patience_seconds > 0 && waited_seconds > patience_seconds)
            return weir_fail(err, WEIR_ERR_IO,
                             "another rank has not answered for %g s (WEIR_RANK_TIMEOUT); the same "
                             "command resumes from the last checkpoint",
                             patience_seconds);
    }
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows MPI_Wait, but not MPI_Test. */
static weir_status exchange(const weir_exchange *x, weir_error *err) {
    MPI_Request request;
    MPI_Datatype type = x->kind == WEIR_SUM_FLOATS ? MPI_FLOAT : MPI_DOUBLE;
    int result =
        x->kind == WEIR_SHARE_BYTES
            ? MPI_Ibcast(x->values, x->count, MPI_BYTE, x->from, world, &request)
            : MPI_Iallreduce(MPI_IN_PLACE, x->values, x->count, type, MPI_SUM, world, &request);
    WEIR_TRY(check(result, err));
    return await(&request, x->patience_seconds, err);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void close_world(bool together) { parted |= !together; }

const weir_mpi_module weir_mpi = {WEIR_RELEASE, open_world, exchange, close_world};
