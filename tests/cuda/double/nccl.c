/* NCCL over MPI. A sum finishes its stream and is done at once, since one that a rank put off could
 * wait for ever on a rank that is in MPI. */
#include <assert.h>
#include <mpi.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_RANKS = 8 };

struct double_communicator {
    void *buffers; /* On the card, where a leak shows. */
    float factor;
    int operators;
};

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclInvalidUsage ? "invalid usage" : "unhandled cuda error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    *id = (ncclUniqueId){{0}};
    snprintf(id->internal, sizeof id->internal, "%d", (int)getpid());
    return ncclSuccess;
}

/* As the real one, it refuses two ranks on one card. */
ncclResult_t ncclCommInitRank(ncclComm_t *group, int ranks, ncclUniqueId id, int rank) {
    struct rank_state {
        ncclUniqueId id;
        int rank, card;
    } own = {id, rank}, all[MOST_RANKS];
    assert(ranks <= MOST_RANKS && *id.internal);
    cudaGetDevice(&own.card);
    MPI_Allgather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, MPI_COMM_WORLD);
    for (int i = 0; i < ranks; i++) {
        assert(all[i].rank == i && memcmp(&all[i].id, &id, sizeof id) == 0);
        for (int j = 0; j < i; j++)
            if (all[i].card == all[j].card) return ncclInvalidUsage;
    }
    *group = calloc(1, sizeof **group);
    assert(*group);
    return cudaMalloc(&(*group)->buffers, 8 << 20) == cudaSuccess ? ncclSuccess
                                                                  : ncclUnhandledCudaError;
}

ncclResult_t ncclCommAbort(ncclComm_t group) {
    assert(group->operators == 0);
    cudaFree(group->buffers);
    free(group);
    return ncclSuccess;
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t group) {
    assert(type == ncclFloat && residence == ncclScalarHostImmediate);
    group->factor = *(const float *)scalar;
    group->operators++;
    *op = ncclNumOps;
    return ncclSuccess;
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t group) {
    assert(op == ncclNumOps);
    group->operators--;
    return ncclSuccess;
}

static int copy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                cudaStream_t stream) {
    return cudaMemcpyAsync(to, from, bytes, kind, stream) == cudaSuccess &&
           cudaStreamSynchronize(stream) == cudaSuccess;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t group, cudaStream_t stream) {
    float *values = calloc(count, sizeof *values);
    assert(values && type == ncclFloat && op == ncclNumOps && group->operators == 1);
    int copied = copy(values, from, count * sizeof *values, cudaMemcpyDeviceToHost, stream);
    for (size_t i = 0; i < count; i++) values[i] *= group->factor;
    MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    copied = copied && copy(to, values, count * sizeof *values, cudaMemcpyHostToDevice, stream);
    free(values);
    return copied ? ncclSuccess : ncclUnhandledCudaError;
}
