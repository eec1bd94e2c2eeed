/* Part of a file, mapped for one call. The kernel maps the neighbours of a page that
 * is touched, up to 2 MiB of them, but never beyond the mapping: so mapping only what is needed is
 * what bounds the resident pages exactly. weir_guard_mappings is declared in weir.h. */
#ifndef WEIR_STORE_MAPPING_H
#define WEIR_STORE_MAPPING_H

#include "base/error.h"

typedef enum weir_visit_result {
    WEIR_VISIT_DONE,
    WEIR_VISIT_REFUSED, /* The system would not map it; errno says why. */
    WEIR_VISIT_FAULTED, /* The file was cut short or the disk failed. Only under the guard. */
} weir_visit_result;

/* A fault abandons it part-way, so it must hold no lock and allocate nothing. */
typedef void weir_visitor(const uint8_t *bytes, void *argument);

/* Unmapping interrupts every core that runs the process. So a thread that visits all the time has
 * its mappings laid side by side in a range of addresses, and dropped together. Zero it. */
enum { WEIR_MAPPING_RANGE_BYTES = 1 << 20 };
typedef struct weir_mapping_range {
    uint8_t *base;
    size_t used_bytes;
} weir_mapping_range;

void weir_mapping_range_drop(weir_mapping_range *range);

/* `range` may be NULL. */
weir_visit_result weir_mapping_visit(weir_mapping_range *range, int fd, uint64_t offset,
                                     size_t size_bytes, weir_visitor *visit, void *argument);

/* The most that a visit to `size_bytes` makes resident, beside its range. */
size_t weir_mapping_bytes(size_t size_bytes);

#endif
