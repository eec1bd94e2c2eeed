/* The folders in a file's key, and the words in their names. */
#ifndef WEIR_INGEST_IMAGE_FOLDER_H
#define WEIR_INGEST_IMAGE_FOLDER_H

#include <stdbool.h>
#include <string.h>

/* A name within a key. `length` is 0 where the key has no more folders. */
typedef struct weir_folder {
    const char *name;
    int length;
} weir_folder;

static inline weir_folder weir_folder_first(const char *key) {
    const char *slash = strchr(key, '/');
    return (weir_folder){key, slash ? (int)(slash - key) : 0};
}

static inline weir_folder weir_folder_next(weir_folder folder) {
    return folder.length ? weir_folder_first(folder.name + folder.length + 1) : folder;
}

static inline weir_folder weir_folder_at(const char *key, int level) {
    weir_folder folder = weir_folder_first(key);
    while (level-- > 0) folder = weir_folder_next(folder);
    return folder;
}

static inline bool weir_folder_equals(weir_folder a, weir_folder b) {
    return a.length == b.length && memcmp(a.name, b.name, a.length) == 0;
}

/* A word is a run of letters, as in seg_train, Test2 or JPEGImages. `words` are in lower case, with
 * a space before and after each. */
bool weir_folder_has_word(weir_folder folder, const char *words);
/* Whether every word in its name is among `words`. */
bool weir_folder_has_only(weir_folder folder, const char *words);

#endif
