/* Sorting more records than memory holds. Each run that fills the memory is sorted and spilled, and
 * the runs are merged as the records are taken. Records that fit in one run never reach the disk.
 */
#ifndef WEIR_BASE_SORTER_H
#define WEIR_BASE_SORTER_H

#include "base/spill.h"

/* What each record starts with. Those with equal keys keep their order. */
typedef struct weir_sort_key {
    uint64_t major, minor;
} weir_sort_key;

typedef struct weir_sorter weir_sorter;

/* `record_bytes` is a multiple of 8. It holds about `memory_bytes`, or a record of each run if that
 * is more. Close it even after a failure. */
weir_status weir_sorter_open(weir_sorter **sorter, size_t record_bytes, size_t memory_bytes,
                             weir_error *err);
void weir_sorter_close(weir_sorter *sorter);

/* Gives the room for one more record, which the caller fills before the next call. */
weir_status weir_sorter_add(weir_sorter *sorter, void **record, weir_error *err);
/* Once all are added: the next in order, which lasts until the next call; or NULL at the end. */
weir_status weir_sorter_next(weir_sorter *sorter, const void **record, weir_error *err);

#endif
