/* Largest first, each in the lowest gap that the buffers live beside it leave. That is quadratic,
 * so the smallest, which in a deep model are most, go on top while they add next to nothing. */
#include "pipeline/model/buffers.h"

#include <stdbool.h>
#include <stdlib.h>

/* Of the largest buffer, of which a deep model holds many. */
enum { NEGLIGIBLE_ONE_IN = 4, LEAST_SHARING = 256 };
enum { ALIGNMENT_FLOATS = 64 };

static int compare_sizes(const void *left, const void *right) {
    const weir_buffer *a = ((const weir_buffer_scratch *)left)->by_size,
                      *b = ((const weir_buffer_scratch *)right)->by_size;
    if (a->floats != b->floats) return a->floats > b->floats ? -1 : 1;
    return (a > b) - (a < b);
}

static int64_t end_of(const weir_buffer *buffer) {
    return buffer->offset + buffer->floats + (-buffer->floats & (ALIGNMENT_FLOATS - 1));
}

static int64_t lowest_gap(const weir_buffer *buffer, const weir_buffer_scratch *placed, int count) {
    int64_t offset = 0;
    for (int i = 0; i < count && placed[i].by_offset.offset < offset + buffer->floats; i++) {
        const weir_buffer *other = &placed[i].by_offset;
        bool together = (other->first_op <= buffer->last_op) & (other->last_op >= buffer->first_op);
        if (together && end_of(other) > offset) offset = end_of(other);
    }
    return offset;
}

int64_t weir_buffers_place(weir_buffer *buffers, int count, weir_buffer_scratch *scratch) {
    for (int i = 0; i < count; i++) scratch[i].by_size = &buffers[i];
    qsort(scratch, (size_t)count, sizeof *scratch, compare_sizes);
    int sharing = count;
    for (int64_t rest = 0; sharing > LEAST_SHARING; sharing--) {
        rest += scratch[sharing - 1].by_size->floats + ALIGNMENT_FLOATS;
        if (rest > scratch->by_size->floats / NEGLIGIBLE_ONE_IN) break;
    }
    int64_t floats = 0;
    for (int placed = 0; placed < sharing; placed++) {
        weir_buffer *buffer = scratch[placed].by_size;
        buffer->offset = lowest_gap(buffer, scratch, placed);
        if (end_of(buffer) > floats) floats = end_of(buffer);
        int at = placed;
        for (; at > 0 && scratch[at - 1].by_offset.offset > buffer->offset; at--)
            scratch[at].by_offset = scratch[at - 1].by_offset;
        scratch[at].by_offset = *buffer;
    }
    for (int i = sharing; i < count; i++) {
        scratch[i].by_size->offset = floats;
        floats = end_of(scratch[i].by_size);
    }
    return floats;
}
