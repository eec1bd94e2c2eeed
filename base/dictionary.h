/* Distinct strings, numbered in order of first appearance. A zeroed dictionary is empty. */
#ifndef WEIR_BASE_DICTIONARY_H
#define WEIR_BASE_DICTIONARY_H

#include "base/error.h"

typedef struct weir_dictionary {
    int count;
    char **names; /* (count), each ending in a NUL */
    int *slots;   /* (slot_count): a code plus one, or 0; at most half are in use. */
    int slot_count;
} weir_dictionary;

/* The code of `text`, which holds no NUL and need not end in one, or -1. */
int weir_dictionary_find(const weir_dictionary *dictionary, const char *text, size_t length);
/* Finds `text`, or copies it in. `code` may be NULL. */
weir_status weir_dictionary_add(weir_dictionary *dictionary, const char *text, size_t length,
                                int *code, weir_error *err);
void weir_dictionary_free(weir_dictionary *dictionary);

#endif
