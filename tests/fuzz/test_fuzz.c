/* Each target on its seeds, and on the same few changes to them every time. An argument picks
 * one target. */
#include "base/random.h"
#include "tests/fuzz/fuzz.h"
#include "tests/scratch.h"

enum { QUICK_ATTEMPTS = 150, THOROUGH_ATTEMPTS = 5000, MOST_CHANGES = 2 };

static const fuzz_target *const targets[] = {FUZZ_TARGETS};
static int next_target;

TEST(changed_inputs_are_used_or_refused) {
    static fuzz_seeds seeds;
    const fuzz_target *target = targets[next_target++];
    seeds = (fuzz_seeds){0};
    target->prepare(&seeds);
    for (int i = 0; i < seeds.count; i++)
        if (!target->attempt(&seeds.inputs[i])) fail_now("seed %d is refused", i);
    int attempts = getenv("WEIR_THOROUGH") ? THOROUGH_ATTEMPTS : QUICK_ATTEMPTS, accepted = 0;
    for (int attempt = 0; attempt < attempts; attempt++) {
        fuzz_input input = seeds.inputs[attempt % seeds.count];
        for (int change = 0; change <= attempt / seeds.count % MOST_CHANGES; change++)
            fuzz_mutate(&input, target->words, weir_random_at(attempt, change));
        accepted += target->attempt(&input);
    }
    /* Otherwise a checksum or a length would be hiding the parser. */
    assert_in_range(accepted, attempts / 30, attempts - attempts / 30);
}

int main(int argc, char **argv) {
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    while (argc > 1 && next_target + 1 < WEIR_COUNT(targets) &&
           strcmp(targets[next_target]->name, argv[1]) != 0)
        next_target++;
    struct CMUnitTest tests[WEIR_COUNT(targets)];
    for (int i = 0; i < WEIR_COUNT(targets); i++) {
        tests[i] = (struct CMUnitTest)scratch_test(changed_inputs_are_used_or_refused);
        tests[i].name = targets[i]->name;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
