/* Finds names in a list that someone else owns, such as a table's columns, without a walk through
 * the list for each. */
#ifndef WEIR_BASE_NAME_INDEX_H
#define WEIR_BASE_NAME_INDEX_H

#include "base/error.h"

/* A zeroed one may be freed. */
typedef struct weir_name_index {
    int count;
    struct weir_indexed_name *sorted;
} weir_name_index;

/* Each of the items is a pointer to its name, or opens with one. The names are borrowed. */
weir_status weir_name_index_init(weir_name_index *index, const void *items, int count,
                                 size_t item_bytes, weir_error *err);
/* The place of the first item that is spelt so or, failing that, of the only one that differs just
 * in the case of ASCII letters; or -1. */
int weir_name_index_find(const weir_name_index *index, const char *name);
void weir_name_index_free(weir_name_index *index);

#endif
