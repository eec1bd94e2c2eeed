/* The limits and the cost of categories and classes, whatever kind of source names them. */
#ifndef WEIR_INGEST_CATEGORY_H
#define WEIR_INGEST_CATEGORY_H

#include <stddef.h>

enum { WEIR_MOST_CATEGORIES = 65536, WEIR_LONGEST_CATEGORY_BYTES = 1024 };

/* One is held in its dictionary, and again as JSON and as text while a shard is closed. */
static inline size_t weir_category_bytes(size_t name_length) { return 4 * name_length + 384; }

#endif
