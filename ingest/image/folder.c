#include "ingest/image/folder.h"

#include "base/text.h"

enum { LONGEST_WORD = 24 };

static bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }
static bool is_small(char c) { return (c >= 'a' && c <= 'z') || (c & 0x80); }

/* A capital before a small letter starts a word. The slash after a name ends its last. */
static int word_length(const char *text) {
    int length = 0;
    while (is_capital(text[length]) && (length == 0 || !is_small(text[length + 1]))) length++;
    while (is_small(text[length])) length++;
    return length;
}

static bool is_among(const char *word, int length, const char *words) {
    char spaced[LONGEST_WORD + 2] = " ";
    if (length > LONGEST_WORD) return false;
    for (int i = 0; i < length; i++) spaced[i + 1] = (char)weir_ascii_lower(word[i]);
    spaced[length + 1] = ' ';
    return memmem(words, strlen(words), spaced, length + 2) != NULL;
}

static bool has_word(weir_folder folder, const char *words, bool among) {
    for (const char *word = folder.name; word < folder.name + folder.length;) {
        int length = word_length(word);
        if (length > 0 && is_among(word, length, words) == among) return true;
        word += length > 0 ? length : 1;
    }
    return false;
}

bool weir_folder_has_word(weir_folder folder, const char *words) {
    return has_word(folder, words, true);
}

bool weir_folder_has_only(weir_folder folder, const char *words) {
    return !has_word(folder, words, false);
}
