/* Archives. libarchive parses their bytes, so most inputs are a list of entries instead, a line for
 * each, which reaches what weir makes of their paths and links: "a/1.bmp", "link>target" or
 * "hard=target". An input that starts as a zip does is taken as it is. */
#include <stdio.h>

#include "base/module.h"
#include "tests/fuzz/fuzz.h"

enum { BLOCK_BYTES = 512, NAME_BYTES = 100, MOST_ENTRIES = 64 };

#define IMAGE "BM\0\0\0\0\0\0\0\0\x1A\0\0\0\x0C\0\0\0\1\0\1\0\1\0\x18\0\1\2\3\0"

/* Fills the zeroed `at`, and returns where the next entry goes. */
static char *put_entry(char *at, const char *line) {
    enum { SIZE_AT = 124, SUM_AT = 148, TYPE_AT = 156, LINK_AT = 157, MAGIC_AT = 257 };
    size_t length = strcspn(line, ">=\n");
    bool is_link = line[length] == '>' || line[length] == '=';
    const char *target = line + length + is_link;
    memcpy(at, line, WEIR_MIN(length, NAME_BYTES));
    memcpy(at + LINK_AT, target, WEIR_MIN(strcspn(target, "\n"), NAME_BYTES));
    sprintf(at + SIZE_AT, "%011o", is_link ? 0 : (unsigned)sizeof IMAGE - 1);
    at[TYPE_AT] = "012"[is_link + (line[length] == '>')];
    memcpy(at + MAGIC_AT, "ustar  ", sizeof "ustar  ");
    unsigned sum = 8 * ' ';
    for (int i = 0; i < BLOCK_BYTES; i++) sum += (unsigned char)at[i];
    sprintf(at + SUM_AT, "%06o", sum);
    if (is_link) return at + BLOCK_BYTES;
    memcpy(at + BLOCK_BYTES, IMAGE, sizeof IMAGE);
    return at + 2L * BLOCK_BYTES;
}

static void write_tar(const char *lines) {
    char tar[(2 * MOST_ENTRIES + 2) * BLOCK_BYTES] = {0}, *end = tar;
    for (int count = 0; *lines && count < MOST_ENTRIES; count++) {
        end = put_entry(end, lines);
        lines = strchrnul(lines, '\n');
        lines += *lines != '\0';
    }
    fuzz_write("input", tar, end - tar + 2L * BLOCK_BYTES);
}

/* The program may have been named from a folder that the tests then leave. */
__attribute__((constructor)) static void load_module(void) {
    weir_error err;
    fuzz_require(
        weir_module_load("weir_libarchive", RTLD_LOCAL, "libarchive", WEIR_ERR_INPUT, &err));
}

static void prepare(fuzz_seeds *seeds) {
    static const char *const lists[] = {
        "./top/b/1.bmp\n./top/a/1\n__MACOSX/top/._1.bmp\ntop/a/2.bmp>../b/1.bmp\ntop/b/2=top/a/1",
        "train/a/x/1\ntrain/b/1\nval/val/a/1\ntest/1\ntest/up>..",
        "a/train/images/1\na/train/masks/1\na/test/1\nb/train/1.bmp\nb/train/1_mask.bmp\nb/test/1",
    };
    for (int i = 0; i < WEIR_COUNT(lists); i++)
        fuzz_add(fuzz_new_seed(seeds), lists[i], strlen(lists[i]));
    fuzz_add_literal(fuzz_new_seed(seeds), /* The image as a/1, stored, and as b/1, deflated. */
                     "PK\3\4\24\0\0\0\0\0\0\0\41\0N\321\254\133\36\0\0\0\36\0\0\0"
                     "\3\0\0\0a/1BM\0\0\0\0\0\0\0\0\32\0\0\0\14\0\0\0\1"
                     "\0\1\0\1\0\30\0\1\2\3\0PK\3\4\24\0\0\0\10\0\0\0\41\0N"
                     "\321\254\133\24\0\0\0\36\0\0\0\3\0\0\0b/1s\362e\200\2\51\40\346"
                     "\1bF0\224\140\140dbf\0\0PK\1\2\24\3\24\0\0\0\0\0\0\0"
                     "\41\0N\321\254\133\36\0\0\0\36\0\0\0\3\0\0\0\0\0\0\0\0\0\0\0"
                     "\200\1\0\0\0\0a/1PK\1\2\24\3\24\0\0\0\10\0\0\0\41\0N"
                     "\321\254\133\24\0\0\0\36\0\0\0\3\0\0\0\0\0\0\0\0\0\0\0\200\1\77"
                     "\0\0\0b/1PK\5\6\0\0\0\0\2\0\2\0b\0\0\0t\0\0\0"
                     "\0\0");
}

static bool attempt(const fuzz_input *input) {
    weir_error err;
    if (strncmp(input->bytes, "PK", 2) == 0)
        fuzz_write("input", input->bytes, input->size);
    else
        write_tar(input->bytes);
    weir_ingest_options options = fuzz_ingest_options();
    options.size = "2";
    options.class_depth = (int)(input->size % 3);
    return fuzz_accepts(fuzz_ingest("input", "dataset", &(weir_source_options){0}, &options, &err));
}

const fuzz_target fuzz_archive = {
    "archive", prepare, attempt,
    "/ ./ ../ \n > = . .bmp .csv train/ val/ test/ images/ masks/ _mask. __MACOSX/ \xE9"};
