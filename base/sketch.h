/* An even sample of the distinct hashes in a stream, in fixed memory. It keeps every hash up to a
 * limit, and halves the limit whenever it is full. So a hash is in the sample either with all of
 * its occurrences or with none, and which hashes are does not depend on their order. Each has a
 * slot, with a record that is the caller's to fill. */
#ifndef WEIR_BASE_SKETCH_H
#define WEIR_BASE_SKETCH_H

#include "base/arena.h"

/* A zeroed one may be freed. */
typedef struct weir_sketch {
    uint64_t limit;
    int count, most, slots; /* `slots` is a power of two. */
    size_t record_bytes;
    uint64_t *hashes; /* (slots), with 0 in those that are empty. */
    char *records;    /* (slots, record_bytes), with zeros likewise. */
    weir_arena memory;
} weir_sketch;

size_t weir_sketch_bytes(int most, size_t record_bytes);
weir_status weir_sketch_init(weir_sketch *sketch, int most, size_t record_bytes, weir_error *err);
void weir_sketch_free(weir_sketch *sketch);

/* Each gives the hash's slot, or -1 if it is not in the sample. Adding may move other hashes. */
int weir_sketch_add(weir_sketch *sketch, uint64_t hash);
int weir_sketch_find(const weir_sketch *sketch, uint64_t hash);
/* Drops the hashes above a lower limit. */
void weir_sketch_narrow(weir_sketch *sketch, uint64_t limit);

static inline void *weir_sketch_record(const weir_sketch *sketch, int slot) {
    return sketch->records + (size_t)slot * sketch->record_bytes;
}

static inline bool weir_sketch_is_complete(const weir_sketch *sketch) {
    return sketch->limit == UINT64_MAX;
}

/* The share of all distinct hashes that the sample stands for. */
static inline double weir_sketch_share(const weir_sketch *sketch) {
    return (double)sketch->limit / (double)UINT64_MAX;
}

#endif
