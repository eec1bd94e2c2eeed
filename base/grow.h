/* Arrays on the heap that grow by one item at a time. */
#ifndef WEIR_BASE_GROW_H
#define WEIR_BASE_GROW_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Makes room for one more in `*items`, which has only ever grown this way. Its capacity is then the
 * next power of two, so it need not be kept. */
static inline bool weir_grow(void *items, int count, size_t item_bytes) {
    if (count & (count - 1)) return true;
    void *grown = NULL;
    memcpy(&grown, items, sizeof grown);
    if (!(grown = realloc(grown, (count > 0 ? 2 * (size_t)count : 1) * item_bytes))) return false;
    memcpy(items, &grown, sizeof grown);
    return true;
}

#endif
