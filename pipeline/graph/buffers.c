/* Largest first, each in the lowest gap that the buffers live beside it leave. That is quadratic,
 * so the smallest, which in a deep model are most, go on top while they add next to nothing. */
#include "pipeline/graph/buffers.h"

#include <stdlib.h>

/* Of the largest buffer, of which a deep model holds many. */
enum { NEGLIGIBLE_ONE_IN = 4, LEAST_SHARING = 256 };
enum { ALIGNMENT_BYTES = 256 };

typedef struct sorted {
    weir_buffer *by_size;
    weir_buffer by_offset; /* A copy, since placing reads these over and over. */
} sorted;

static int compare_sizes(const void *left, const void *right) {
    const weir_buffer *a = ((const sorted *)left)->by_size, *b = ((const sorted *)right)->by_size;
    if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
    if (a->first_op != b->first_op) return a->first_op < b->first_op ? -1 : 1;
    return (a > b) - (a < b);
}

static int64_t end_of(const weir_buffer *buffer) {
    return buffer->offset_bytes + buffer->bytes + (-buffer->bytes & (ALIGNMENT_BYTES - 1));
}

static int64_t lowest_gap(const weir_buffer *buffer, const sorted *placed, int count) {
    int64_t offset = 0;
    for (int i = 0; i < count && placed[i].by_offset.offset_bytes < offset + buffer->bytes; i++) {
        const weir_buffer *other = &placed[i].by_offset;
        bool together = (other->first_op <= buffer->last_op) & (other->last_op >= buffer->first_op);
        if (together && end_of(other) > offset) offset = end_of(other);
    }
    return offset;
}

/* Returns the bytes that the block needs. */
static int64_t place(weir_buffer *buffers, int all, sorted *scratch) {
    int count = 0;
    for (int i = 0; i < all; i++)
        if (buffers[i].bytes > 0) scratch[count++].by_size = &buffers[i];
    qsort(scratch, (size_t)count, sizeof *scratch, compare_sizes);
    int sharing = count;
    for (int64_t rest = 0; sharing > LEAST_SHARING; sharing--) {
        rest += scratch[sharing - 1].by_size->bytes + ALIGNMENT_BYTES;
        if (rest > scratch->by_size->bytes / NEGLIGIBLE_ONE_IN) break;
    }
    int64_t bytes = 0;
    for (int placed = 0; placed < sharing; placed++) {
        weir_buffer *buffer = scratch[placed].by_size;
        buffer->offset_bytes = lowest_gap(buffer, scratch, placed);
        if (end_of(buffer) > bytes) bytes = end_of(buffer);
        int at = placed;
        for (; at > 0 && scratch[at - 1].by_offset.offset_bytes > buffer->offset_bytes; at--)
            scratch[at].by_offset = scratch[at - 1].by_offset;
        scratch[at].by_offset = *buffer;
    }
    for (int i = sharing; i < count; i++) {
        scratch[i].by_size->offset_bytes = bytes;
        bytes = end_of(scratch[i].by_size);
    }
    return bytes;
}

static bool are_alike(const weir_buffer *a, const weir_buffer *b, int count) {
    for (int i = 0; i < count; i++)
        if (a[i].bytes != b[i].bytes || a[i].first_op != b[i].first_op ||
            a[i].last_op != b[i].last_op)
            return false;
    return true;
}

/* Most slices of a batch are like the one before. */
bool weir_buffers_place(weir_placement *placement, weir_buffer *buffers, int count) {
    if (placement->count == count && are_alike(placement->buffers, buffers, count)) {
        free(buffers);
        return true;
    }
    free(placement->buffers);
    placement->buffers = buffers;
    placement->count = count;
    sorted *scratch = calloc((size_t)count + 1, sizeof *scratch);
    if (!scratch) return false;
    const int64_t bytes = place(buffers, count, scratch);
    if (bytes > placement->block_bytes) placement->block_bytes = bytes;
    free(scratch);
    return true;
}
