#include "pipeline/loader/depot.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arena.h"

enum { HUGE_PAGE_BYTES = 2 << 20 };

struct weir_depot {
    weir_backend *backend; /* Gone once the depot is closed. */
    void (*free_memory)(void *memory);
    size_t parcel_bytes;
    atomic_int holders; /* The loader, and each parcel that is out. */
    atomic_bool closed;
    _Atomic(weir_parcel *) spares[WEIR_DEPOT_SPARES];
};

weir_status weir_depot_open(weir_depot **depot, weir_backend *backend, size_t parcel_bytes,
                            weir_error *err) {
    *depot = malloc(sizeof **depot);
    if (!*depot) return weir_fail_memory(err);
    **depot = (weir_depot){backend,
                           weir_backend_uses_host_memory(backend) ? free : backend->ops->free_lent,
                           parcel_bytes, 1};
    return WEIR_OK;
}

static void discard(weir_parcel *parcel) {
    if (parcel) parcel->depot->free_memory(parcel->memory);
    free(parcel);
}

static void discard_spares(weir_depot *depot) {
    for (int i = 0; i < WEIR_DEPOT_SPARES; i++) discard(atomic_exchange(&depot->spares[i], NULL));
}

static void let_go(weir_depot *depot) {
    if (--depot->holders > 0) return;
    discard_spares(depot); /* One may have come back just as the depot closed. */
    free(depot);
}

void weir_depot_close(weir_depot *depot) {
    if (!depot) return;
    depot->closed = true;
    discard_spares(depot);
    let_go(depot);
}

static weir_status allocate(const weir_depot *depot, void **memory, weir_error *err) {
    weir_backend *backend = depot->backend;
    if (!weir_backend_uses_host_memory(backend))
        return backend->ops->lend(backend, depot->parcel_bytes, memory, err);
    size_t bytes = depot->parcel_bytes, page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    if (posix_memalign(memory, bytes < HUGE_PAGE_BYTES ? WEIR_ARENA_ALIGNMENT : page_bytes,
                       bytes) != 0)
        return weir_fail_memory(err);
    if (bytes >= HUGE_PAGE_BYTES)
        madvise(*memory, bytes - bytes % page_bytes, MADV_HUGEPAGE); /* Spares the TLB. */
    return WEIR_OK;
}

static weir_status make_parcel(weir_depot *depot, weir_parcel **parcel, weir_error *err) {
    weir_parcel *made = calloc(1, sizeof *made);
    if (!made) return weir_fail_memory(err);
    made->depot = depot;
    weir_status status = allocate(depot, &made->memory, err);
    if (status == WEIR_OK)
        *parcel = made;
    else
        free(made);
    return status;
}

weir_status weir_depot_take(weir_depot *depot, weir_parcel **parcel, weir_error *err) {
    *parcel = NULL;
    for (int i = 0; i < WEIR_DEPOT_SPARES && !*parcel; i++)
        *parcel = atomic_exchange(&depot->spares[i], NULL);
    if (!*parcel) WEIR_TRY(make_parcel(depot, parcel, err));
    depot->holders++;
    return WEIR_OK;
}

void weir_batch_release(weir_batch *batch) {
    if (!batch) return;
    weir_parcel *parcel = (weir_parcel *)batch;
    weir_depot *depot = parcel->depot;
    for (int i = 0; i < WEIR_DEPOT_SPARES && parcel && !depot->closed; i++)
        parcel = atomic_exchange(&depot->spares[i], parcel);
    discard(parcel);
    let_go(depot);
}
