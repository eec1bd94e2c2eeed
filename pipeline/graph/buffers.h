/* Buffers that share one block of memory by lifetime. */
#ifndef WEIR_PIPELINE_GRAPH_BUFFERS_H
#define WEIR_PIPELINE_GRAPH_BUFFERS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct weir_buffer {
    int64_t bytes;         /* 0 for one that is not used. */
    int first_op, last_op; /* The operations that name it, both included. */
    int64_t offset_bytes;  /* Once it is placed. */
} weir_buffer;

/* It starts zeroed. The caller frees `buffers` at the end. */
typedef struct weir_placement {
    weir_buffer *buffers; /* Those that were placed last. */
    int count;
    int64_t block_bytes; /* The most that any set has needed. */
} weir_placement;

/* Takes `buffers` over, and places them so that two that are live at once never overlap. False if
 * memory runs out. */
bool weir_buffers_place(weir_placement *placement, weir_buffer *buffers, int count);

#endif
