#include "base/dictionary.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* The slot that holds `text`, or the empty one where it belongs. */
static int *slot_for(const weir_dictionary *dictionary, const char *text, size_t length) {
    size_t mask = (size_t)dictionary->slot_count - 1;
    for (size_t at = XXH3_64bits(text, length);; at++) {
        int *slot = &dictionary->slots[at & mask];
        if (*slot == 0) return slot;
        const char *name = dictionary->names[*slot - 1];
        if (strncmp(name, text, length) == 0 && name[length] == '\0') return slot;
    }
}

static weir_status grow(weir_dictionary *dictionary, weir_error *err) {
    int slot_count = WEIR_MAX(8, 2 * dictionary->slot_count);
    char **names = realloc(dictionary->names, (size_t)slot_count / 2 * sizeof *names);
    if (!names) return weir_fail_memory(err);
    dictionary->names = names;
    int *slots = calloc((size_t)slot_count, sizeof *slots);
    if (!slots) return weir_fail_memory(err);
    free(dictionary->slots);
    dictionary->slots = slots;
    dictionary->slot_count = slot_count;
    for (int code = 0; code < dictionary->count; code++)
        *slot_for(dictionary, names[code], strlen(names[code])) = code + 1;
    return WEIR_OK;
}

int weir_dictionary_find(const weir_dictionary *dictionary, const char *text, size_t length) {
    return dictionary->count ? *slot_for(dictionary, text, length) - 1 : -1;
}

weir_status weir_dictionary_add(weir_dictionary *dictionary, const char *text, size_t length,
                                int *code, weir_error *err) {
    int found = weir_dictionary_find(dictionary, text, length);
    if (code) *code = found < 0 ? dictionary->count : found;
    if (found >= 0) return WEIR_OK;
    if (dictionary->count == dictionary->slot_count / 2) WEIR_TRY(grow(dictionary, err));
    char *name = strndup(text, length);
    if (!name) return weir_fail_memory(err);
    *slot_for(dictionary, text, length) = dictionary->count + 1;
    dictionary->names[dictionary->count++] = name;
    return WEIR_OK;
}

void weir_dictionary_free(weir_dictionary *dictionary) {
    for (int code = 0; code < dictionary->count; code++) free(dictionary->names[code]);
    free(dictionary->names);
    free(dictionary->slots);
    *dictionary = (weir_dictionary){0};
}
