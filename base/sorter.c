#include "base/sorter.h"

#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

/* A record's key, and where the record is: its place in memory or, while merging, its run. */
typedef struct entry {
    weir_sort_key key;
    size_t source;
} entry;

typedef struct run {
    int64_t next, end; /* Its records that are still on disk. */
    char *at, *buffered_end;
} run;

struct weir_sorter {
    size_t record_bytes, capacity; /* The second is in records, and is that of a run. */
    char *records;                 /* (capacity). While merging, each run has a share. */
    entry *entries, *spare;        /* (capacity) each. While merging, the first is a heap. */
    size_t count, taken;           /* Of the entries. */
    int64_t spilled;
    weir_spill spill;
    bool is_sorted;
    run *runs;
    size_t share; /* In records. */
};

weir_status weir_sorter_open(weir_sorter **sorter, size_t record_bytes, size_t memory_bytes,
                             weir_error *err) {
    weir_sorter *self = *sorter = calloc(1, sizeof *self);
    if (!self) return weir_fail_memory(err);
    self->record_bytes = record_bytes;
    self->capacity = WEIR_MAX(memory_bytes / (record_bytes + 2 * sizeof(entry)), 2);
    self->records = malloc(self->capacity * record_bytes);
    self->entries = malloc(self->capacity * sizeof(entry));
    self->spare = malloc(self->capacity * sizeof(entry));
    return self->records && self->entries && self->spare ? WEIR_OK : weir_fail_memory(err);
}

void weir_sorter_close(weir_sorter *sorter) {
    if (!sorter) return;
    weir_spill_close(&sorter->spill);
    free(sorter->records);
    free(sorter->entries);
    free(sorter->spare);
    free(sorter->runs);
    free(sorter);
}

static entry entry_of(const char *record, size_t source) {
    entry made = {.source = source};
    memcpy(&made.key, record, sizeof made.key);
    return made;
}

/* Without branches, which shuffled keys would mispredict half the time. */
static bool precedes(const entry *a, const entry *b) {
    const int major = a->key.major == b->key.major, minor = a->key.minor == b->key.minor;
    return (a->key.major < b->key.major) |
           (major & ((a->key.minor < b->key.minor) | (minor & (a->source < b->source))));
}

static void merge(entry *into, const entry *left, const entry *middle, const entry *end) {
    const entry *right = middle;
    if (middle < end && precedes(middle, middle - 1))
        while (left < middle && right < end) {
            const bool takes_right = precedes(right, left);
            *into++ = *(takes_right ? right : left);
            right += takes_right;
            left += !takes_right;
        }
    while (left < middle) *into++ = *left++;
    while (right < end) *into++ = *right++;
}

static void sort_run(weir_sorter *self) {
    const size_t count = self->count;
    bool in_order = true;
    for (size_t i = 0; i < count; i++) {
        self->entries[i] = entry_of(self->records + i * self->record_bytes, i);
        in_order &= i == 0 || precedes(&self->entries[i - 1], &self->entries[i]);
    }
    for (size_t width = 1; !in_order && width < count; width *= 2) {
        entry *from = self->entries;
        for (size_t first = 0; first < count; first += 2 * width)
            merge(self->spare + first, from + first, from + WEIR_MIN(first + width, count),
                  from + WEIR_MIN(first + 2 * width, count));
        self->entries = self->spare;
        self->spare = from;
    }
}

static char *record_of(const weir_sorter *self, size_t place) {
    return self->records + self->entries[place].source * self->record_bytes;
}

static weir_status spill_run(weir_sorter *self, weir_error *err) {
    sort_run(self);
    for (size_t i = 0; i < self->count; i++)
        WEIR_TRY(weir_spill_append(&self->spill, record_of(self, i), self->record_bytes, err));
    self->spilled += (int64_t)self->count;
    self->count = 0;
    return WEIR_OK;
}

weir_status weir_sorter_add(weir_sorter *sorter, void **record, weir_error *err) {
    if (sorter->count == sorter->capacity) WEIR_TRY(spill_run(sorter, err));
    *record = sorter->records + sorter->count++ * sorter->record_bytes;
    return WEIR_OK;
}

static weir_status refill(weir_sorter *self, size_t number, weir_error *err) {
    run *own = &self->runs[number];
    const int64_t first = own->next, count = WEIR_MIN(own->end - first, (int64_t)self->share);
    own->next += count;
    own->at = self->records + number * self->share * self->record_bytes;
    own->buffered_end = own->at + count * self->record_bytes;
    return weir_spill_read_at(&self->spill, first * (int64_t)self->record_bytes, own->at,
                              count * self->record_bytes, err);
}

static void sift_down(entry *heap, size_t count, size_t at, entry moved) {
    for (size_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && precedes(&heap[child + 1], &heap[child]);
        if (precedes(&moved, &heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

static weir_status begin_merge(weir_sorter *self, weir_error *err) {
    WEIR_TRY(spill_run(self, err));
    WEIR_TRY(weir_spill_flush(&self->spill, err));
    const int64_t length = (int64_t)self->capacity;
    const size_t runs = (size_t)weir_divide_up(self->spilled, length);
    self->share = WEIR_MAX(self->capacity / runs, 1);
    if (runs > self->capacity) {
        free(self->records);
        free(self->entries);
        self->records = malloc(runs * self->record_bytes);
        self->entries = malloc(runs * sizeof(entry));
    }
    self->runs = calloc(runs, sizeof *self->runs);
    if (!self->records || !self->entries || !self->runs) return weir_fail_memory(err);
    self->count = runs;
    for (size_t i = runs; i-- > 0;) {
        self->runs[i] =
            (run){(int64_t)i * length, WEIR_MIN((int64_t)(i + 1) * length, self->spilled)};
        WEIR_TRY(refill(self, i, err));
        sift_down(self->entries, runs, i, entry_of(self->runs[i].at, i));
    }
    return WEIR_OK;
}

/* Passes the record that was given last, which is the first of the run on top of the heap. */
static weir_status advance(weir_sorter *self, weir_error *err) {
    const size_t number = self->entries[0].source;
    run *own = &self->runs[number];
    own->at += self->record_bytes;
    if (own->at == own->buffered_end) WEIR_TRY(refill(self, number, err));
    const entry moved =
        own->at < own->buffered_end ? entry_of(own->at, number) : self->entries[--self->count];
    sift_down(self->entries, self->count, 0, moved);
    return WEIR_OK;
}

weir_status weir_sorter_next(weir_sorter *sorter, const void **record, weir_error *err) {
    const bool is_first = !sorter->is_sorted;
    sorter->is_sorted = true;
    if (sorter->spilled == 0) {
        if (is_first) sort_run(sorter);
        *record = sorter->taken < sorter->count ? record_of(sorter, sorter->taken++) : NULL;
        return WEIR_OK;
    }
    if (is_first || sorter->count > 0)
        WEIR_TRY(is_first ? begin_merge(sorter, err) : advance(sorter, err));
    *record = sorter->count > 0 ? sorter->runs[sorter->entries[0].source].at : NULL;
    return WEIR_OK;
}
