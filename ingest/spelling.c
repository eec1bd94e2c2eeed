#include "ingest/spelling.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { MOST_CHARACTERS = 2048 };

/* Nothing below U+0300 composes, nor do the kanji, so most text can be passed by. */
static bool may_change(const char *text, size_t length) {
    for (const unsigned char *at = (const unsigned char *)text; length-- > 0; at++)
        if (*at == 0xC2 || (*at >= 0xCC && (*at < 0xE4 || *at > 0xE9))) return true;
    return false;
}

size_t weir_spelling_normalise(char *text, size_t length) {
    if (!may_change(text, length)) return length;
    const utf8proc_option_t options = UTF8PROC_STABLE | UTF8PROC_COMPOSE;
    utf8proc_int32_t characters[MOST_CHARACTERS + 1];
    utf8proc_ssize_t count =
        utf8proc_decompose((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)length, characters,
                           MOST_CHARACTERS, options);
    if (count < 0 || count > MOST_CHARACTERS) return length;
    for (int i = 0; i < count; i++)
        if (characters[i] == 0xA0) characters[i] = ' ';
    utf8proc_ssize_t bytes = utf8proc_reencode(characters, count, options);
    if (bytes < 0 || (size_t)bytes > length) return length;
    memcpy(text, characters, bytes + 1);
    return bytes;
}

/* The code of the name's folded form among `folded`, or -1 if memory runs out. */
static int add_folded(weir_dictionary *folded, const char *name) {
    char *key = (char *)utf8proc_NFKC_Casefold((const utf8proc_uint8_t *)name);
    if (!key) return -1;
    size_t length = strlen(key);
    length -= length > 1 && key[length - 1] == '.';
    int code = -1;
    weir_error err;
    if (weir_dictionary_add(folded, key, length, &code, &err) != WEIR_OK) code = -1;
    free(key);
    return code;
}

bool weir_spelling_find_twins(const weir_dictionary *names, const char *twins[2]) {
    weir_dictionary folded = {0};
    int code = 0, earlier = -1;
    while (code < names->count && (earlier = add_folded(&folded, names->names[code])) == code)
        code++;
    weir_dictionary_free(&folded);
    if (code == names->count || earlier < 0) return false;
    twins[0] = names->names[earlier];
    twins[1] = names->names[code];
    return true;
}
