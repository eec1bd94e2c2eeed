/* The memory of a loader's batches. A batch leaves with its memory, so nothing is copied and
 * nothing that the caller keeps is overwritten; what comes back is used again. The depot lasts
 * until its loader has closed it and the last batch is back. It takes no lock, which a fork could
 * leave held. */
#ifndef WEIR_PIPELINE_LOADER_DEPOT_H
#define WEIR_PIPELINE_LOADER_DEPOT_H

#include "kernels/backend.h"

/* A loop holds its last batch while it asks for the next. */
enum { WEIR_DEPOT_SPARES = 2 };

typedef struct weir_depot weir_depot;

/* weir_batch_release, in weir.h, gives one back. */
typedef struct weir_parcel {
    weir_batch batch;
    weir_depot *depot;
    void *memory;
} weir_parcel;

weir_status weir_depot_open(weir_depot **depot, weir_backend *backend, size_t parcel_bytes,
                            weir_error *err);
void weir_depot_close(weir_depot *depot);
weir_status weir_depot_take(weir_depot *depot, weir_parcel **parcel, weir_error *err);

#endif
