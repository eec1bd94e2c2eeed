/* libFuzzer's entry points: `fuzz --target=NAME [FLAG...] corpus`, which tools/fuzz.sh runs. */
#include <stdlib.h>

#include "base/file.h"
#include "tests/fuzz/fuzz.h"

#define TARGET_FLAG "--target="

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t most);

static const fuzz_target *target;

static fuzz_input input_of(const uint8_t *bytes, size_t size) {
    fuzz_input input = {0};
    fuzz_add(&input, bytes, WEIR_MIN(size, FUZZ_MOST_BYTES));
    return input;
}

int LLVMFuzzerInitialize(const int *argc, char ***argv) {
    static const fuzz_target *const targets[] = {FUZZ_TARGETS};
    static fuzz_seeds seeds;
    for (int i = 0; *argc > 1 && i < WEIR_COUNT(targets); i++)
        if (strcmp((*argv)[1], weir_path_of(TARGET_FLAG "%s", targets[i]->name).text) == 0)
            target = targets[i];
    if (!target) fuzz_abort("the first argument must be " TARGET_FLAG " and a target's name");
    target->prepare(&seeds);
    weir_error err;
    fuzz_must(weir_folders_make(weir_path_of("corpus"), &err));
    for (int i = 0; i < seeds.count; i++)
        fuzz_write(weir_path_of("corpus/seed-%d", i).text, seeds.inputs[i].bytes,
                   seeds.inputs[i].size);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz_input input = input_of(bytes, size);
    target->attempt(&input);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t most, unsigned seed) {
    if (seed % 2) return LLVMFuzzerMutate(bytes, size, most);
    fuzz_input input = input_of(bytes, size);
    fuzz_mutate(&input, target->words, seed);
    size = WEIR_MIN(input.size, most);
    memcpy(bytes, input.bytes, size);
    return size;
}
