/* A temporary file for what would make memory grow with the rows. It has no name, so nothing is
 * left of it however the process ends. It lies in $TMPDIR or, without that, in the first of /tmp,
 * /var/tmp and the current folder that is on a disk, since a file in RAM would only hide its
 * memory. */
#ifndef WEIR_BASE_SPILL_H
#define WEIR_BASE_SPILL_H

#include "base/error.h"

enum { WEIR_SPILL_BUFFER_BYTES = 256 << 10 }; /* Held from an append until the next flush. */

/* A zeroed one is empty, and makes its file at the first write. */
typedef struct weir_spill {
    FILE *file;
    char *folder;
    int64_t size_bytes; /* With those that are still in the buffer. */
    char *buffer;
    size_t buffered_bytes;
} weir_spill;

void weir_spill_close(weir_spill *spill); /* Leaves it zeroed. */

/* Adds to the end, through the buffer. Flush before reading. */
weir_status weir_spill_append(weir_spill *spill, const void *bytes, size_t size_bytes,
                              weir_error *err);
weir_status weir_spill_flush(weir_spill *spill, weir_error *err);
/* It may write beyond the end. What it passes over reads as zeros. */
weir_status weir_spill_write_at(weir_spill *spill, int64_t offset, const void *bytes,
                                size_t size_bytes, weir_error *err);
/* Of bytes before the end. Any number of threads may read at once. */
weir_status weir_spill_read_at(const weir_spill *spill, int64_t offset, void *bytes,
                               size_t size_bytes, weir_error *err);

#endif
