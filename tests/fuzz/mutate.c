/* Changes that suit our formats: above all, a count or an offset becomes an extreme one. */
#include "base/random.h"
#include "tests/fuzz/fuzz.h"

static const char edge_numbers[] =
    "0 1 2 3 7 -1 -2 16 255 256 4096 65535 65536 1000000 16777216 16777217 268435456 1073741824 "
    "2147483647 2147483648 -2147483648 4294967295 4294967296 9007199254740992 9223372036854775807 "
    "-9223372036854775808 18446744073709551616 0.5 1e-46 1e39 1e308 -1e308 null";
static const uint32_t edge_words[] = {0,          1,          0x7F,       0x80,       0xFF,
                                      0xFFFF,     0x10000,    0x7FFFFFFF, 0x80000000, 0xFFFFFFFF,
                                      0x7F800000, 0x7FC00000, 0x7F7FFFFF, 0xBF800000};

typedef struct generator {
    uint64_t key, draws;
} generator;

static size_t below(generator *self, size_t count) {
    return count ? weir_random_at(self->key, self->draws++) % count : 0;
}

static void replace(fuzz_input *input, size_t at, size_t old_size, const void *bytes, size_t size) {
    old_size = WEIR_MIN(old_size, input->size - at);
    if (input->size - old_size + size > FUZZ_MOST_BYTES) return;
    memmove(input->bytes + at + size, input->bytes + at + old_size,
            input->size - at - old_size + 1);
    memcpy(input->bytes + at, bytes, size);
    input->size += size - old_size;
}

static void put_one_of(fuzz_input *input, size_t at, size_t old_size, const char *words,
                       generator *draws) {
    size_t count = 1;
    for (const char *c = words; *c; c++) count += *c == ' ';
    for (size_t skipped = below(draws, count); skipped > 0; skipped--)
        words += strcspn(words, " ") + 1;
    replace(input, at, old_size, words, strcspn(words, " "));
}

/* One of the runs of these characters, each as likely as another. */
static size_t pick_run(const fuzz_input *input, const char *characters, generator *draws,
                       size_t *size) {
    size_t picked = 0, runs = 0;
    *size = 0;
    for (size_t at = 0; at < input->size; at++) {
        size_t length = strspn(input->bytes + at, characters);
        if (length > 0 && below(draws, ++runs) == 0) picked = at, *size = length;
        at += length;
    }
    return picked;
}

void fuzz_mutate(fuzz_input *input, const char *words, uint64_t key) {
    generator draws = {key};
    size_t at = below(&draws, input->size), size = 1 + below(&draws, 1 << below(&draws, 6));
    uint32_t word = edge_words[below(&draws, WEIR_COUNT(edge_words))];
    char copy[32];
    switch (below(&draws, 12)) {
    case 0:
        if (at < input->size) ((uint8_t *)input->bytes)[at] ^= (uint8_t)(1 << below(&draws, 8));
        break;
    case 1: replace(input, at, size, "", 0); break;
    case 2: replace(input, at, input->size, "", 0); break;
    case 3:
        size = WEIR_MIN(size, input->size - at);
        memcpy(copy, input->bytes + at, size);
        replace(input, below(&draws, 2) ? at : below(&draws, input->size), 0, copy, size);
        break;
    case 4: replace(input, at, 4, &word, 4); break;
    case 5: replace(input, at, 4, &(uint32_t){__builtin_bswap32(word)}, 4); break;
    case 6: put_one_of(input, at, 0, words, &draws); break;
    case 7:
        at = pick_run(input, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", &draws, &size);
        put_one_of(input, at, size, words, &draws);
        break;
    default:
        at = pick_run(input, "0123456789.", &draws, &size);
        put_one_of(input, at, size, edge_numbers, &draws);
    }
}
