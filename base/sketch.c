#include "base/sketch.h"

#include <string.h>

/* A third or more stay empty, which keeps linear probing short. */
static int slots_for(int most) {
    int slots = 2;
    while (slots <= most + most / 2) slots *= 2;
    return slots;
}

static void lay_out(weir_sketch *sketch, weir_arena *arena) {
    sketch->slots = slots_for(sketch->most);
    sketch->hashes = weir_arena_take(arena, sketch->slots, sizeof *sketch->hashes);
    sketch->records = weir_arena_take(arena, sketch->slots, WEIR_MAX(sketch->record_bytes, 1));
}

size_t weir_sketch_bytes(int most, size_t record_bytes) {
    weir_arena counter = {0};
    lay_out(&(weir_sketch){.most = most, .record_bytes = record_bytes}, &counter);
    return counter.used_bytes;
}

weir_status weir_sketch_init(weir_sketch *sketch, int most, size_t record_bytes, weir_error *err) {
    *sketch = (weir_sketch){.limit = UINT64_MAX, .most = most, .record_bytes = record_bytes};
    WEIR_TRY(weir_arena_open(&sketch->memory, weir_sketch_bytes(most, record_bytes), err));
    lay_out(sketch, &sketch->memory);
    return WEIR_OK;
}

void weir_sketch_free(weir_sketch *sketch) {
    weir_arena_close(&sketch->memory);
    *sketch = (weir_sketch){0};
}

/* The slot that has the hash, or the empty one where it belongs. */
static int probe(const weir_sketch *sketch, uint64_t hash) {
    int mask = sketch->slots - 1, slot = (int)(hash & (uint64_t)mask);
    while (sketch->hashes[slot] && sketch->hashes[slot] != hash) slot = (slot + 1) & mask;
    return slot;
}

/* Going round from an empty slot, each hash that stays moves back into any gap before it. */
void weir_sketch_narrow(weir_sketch *sketch, uint64_t limit) {
    if (limit >= sketch->limit) return;
    sketch->limit = limit;
    int start = 0;
    while (sketch->hashes[start]) start++;
    for (int step = 1; step < sketch->slots; step++) {
        int slot = (start + step) & (sketch->slots - 1);
        uint64_t hash = sketch->hashes[slot];
        if (!hash) continue;
        sketch->hashes[slot] = 0;
        if (hash > limit) {
            sketch->count--;
        } else {
            int moved = probe(sketch, hash);
            sketch->hashes[moved] = hash;
            if (moved == slot) continue;
            memcpy(weir_sketch_record(sketch, moved), weir_sketch_record(sketch, slot),
                   sketch->record_bytes);
        }
        memset(weir_sketch_record(sketch, slot), 0, sketch->record_bytes);
    }
}

int weir_sketch_find(const weir_sketch *sketch, uint64_t hash) {
    if (hash > sketch->limit) return -1;
    int slot = probe(sketch, hash + !hash);
    return sketch->hashes[slot] ? slot : -1;
}

int weir_sketch_add(weir_sketch *sketch, uint64_t hash) {
    hash += !hash;
    while (hash <= sketch->limit) {
        int slot = probe(sketch, hash);
        if (sketch->hashes[slot]) return slot;
        if (sketch->count < sketch->most) {
            sketch->hashes[slot] = hash;
            sketch->count++;
            return slot;
        }
        weir_sketch_narrow(sketch, sketch->limit / 2);
    }
    return -1;
}
