#include "base/name_index.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

typedef struct weir_indexed_name {
    const char *text;
    int place;
} entry;

/* Unlike strcasecmp, the same in every locale. */
static int compare_any_case(const char *a, const char *b) {
    while (*a && weir_ascii_lower(*a) == weir_ascii_lower(*b)) a++, b++;
    return weir_ascii_lower(*a) - weir_ascii_lower(*b);
}

/* Names that differ just in case stand together. */
static int compare(const void *a, const void *b) {
    const entry *left = a, *right = b;
    int order = compare_any_case(left->text, right->text);
    if (order == 0) order = strcmp(left->text, right->text);
    return order ? order : left->place - right->place;
}

weir_status weir_name_index_init(weir_name_index *index, const void *items, int count,
                                 size_t item_bytes, weir_error *err) {
    *index = (weir_name_index){count, calloc((size_t)count + 1, sizeof(entry))};
    if (!index->sorted) return weir_fail_memory(err);
    for (int i = 0; i < count; i++)
        index->sorted[i] = (entry){*(const char *const *)((const char *)items + i * item_bytes), i};
    qsort(index->sorted, count, sizeof(entry), compare);
    return WEIR_OK;
}

static bool is_alike(const weir_name_index *index, int at, const char *name) {
    return at >= 0 && at < index->count && compare_any_case(index->sorted[at].text, name) == 0;
}

int weir_name_index_find(const weir_name_index *index, const char *name) {
    int at = 0;
    for (int end = index->count; at < end;) {
        int middle = at + (end - at) / 2;
        if (compare(&index->sorted[middle], &(entry){name}) < 0)
            at = middle + 1;
        else
            end = middle;
    }
    if (at < index->count && strcmp(index->sorted[at].text, name) == 0)
        return index->sorted[at].place;
    if (!is_alike(index, at, name)) at--;
    bool is_alone = !is_alike(index, at - 1, name) && !is_alike(index, at + 1, name);
    return is_alike(index, at, name) && is_alone ? index->sorted[at].place : -1;
}

void weir_name_index_free(weir_name_index *index) {
    free(index->sorted);
    *index = (weir_name_index){0};
}
