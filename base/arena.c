#include "base/arena.h"

#include <assert.h>
#include <sys/mman.h>

#include "base/text.h"

/* Under AddressSanitizer the pieces stand apart, and the gaps between them are poisoned. */
#ifdef WEIR_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
enum { GAP_BYTES = 64 };
#else
#define ASAN_POISON_MEMORY_REGION(at, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(at, bytes) ((void)0)
enum { GAP_BYTES = 0 };
#endif

enum { SMALLEST_PAGE_BYTES = 4096 };

weir_status weir_arena_open(weir_arena *arena, size_t size_bytes, weir_error *err) {
    *arena = (weir_arena){0};
    size_bytes = WEIR_MAX(size_bytes, 1);
    char *base = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return weir_fail(err, WEIR_ERR_MEMORY,
                         "the system refused the %s that were planned; close other programs or "
                         "raise this process's limit (ulimit -v)",
                         weir_size_text(size_bytes).text);
    madvise(base, size_bytes, MADV_HUGEPAGE); /* Shuffled reads would otherwise thrash the TLB. */
    for (size_t at = 0; at < size_bytes; at += SMALLEST_PAGE_BYTES) ((volatile char *)base)[at] = 0;
    ASAN_POISON_MEMORY_REGION(base, size_bytes);
    *arena = (weir_arena){.base = base, .capacity_bytes = size_bytes, .mapped = true};
    return WEIR_OK;
}

void weir_arena_close(weir_arena *arena) {
    if (arena->mapped) {
        ASAN_UNPOISON_MEMORY_REGION(arena->base, arena->capacity_bytes);
        munmap(arena->base, arena->capacity_bytes);
    }
    *arena = (weir_arena){0};
}

void *weir_arena_take(weir_arena *arena, size_t count, size_t item_bytes) {
    size_t start = arena->used_bytes, bytes = weir_size_multiply(count, item_bytes);
    size_t end = weir_size_add(weir_size_add(start, bytes), GAP_BYTES + WEIR_ARENA_ALIGNMENT - 1);
    arena->used_bytes = end == SIZE_MAX ? end : end - end % WEIR_ARENA_ALIGNMENT;
    if (!arena->base) return NULL;
    assert(arena->used_bytes <= arena->capacity_bytes);
    if (arena->mapped) ASAN_UNPOISON_MEMORY_REGION(arena->base + start, bytes);
    return arena->base + start;
}
