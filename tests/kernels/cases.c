#include "tests/kernels/cases.h"

#include "tests/kernels/groups.h"

enum { MOST_CASES = 128 };

static int open_rig(void **state) {
    *state = rig_open(*(weir_backend_opener **)*state);
    return 0;
}

static int close_rig(void **state) {
    rig_close(*state);
    return 0;
}

static int run(const char *name, weir_backend_opener *open, const struct CMUnitTest **groups) {
    struct CMUnitTest tests[MOST_CASES];
    size_t count = 0;
    for (; *groups; groups++)
        for (const struct CMUnitTest *test = *groups; test->name; test++) {
            if (count == MOST_CASES) abort();
            tests[count++] =
                (struct CMUnitTest){test->name, test->test_func, open_rig, close_rig, &open};
        }
    cmocka_set_test_filter(getenv("WEIR_CASES"));
    return _cmocka_run_group_tests(name, tests, count, NULL, NULL);
}

int weir_kernel_cases_run(const char *name, weir_backend_opener *open) {
    const struct CMUnitTest *groups[] = {layer_cases,     arithmetic_cases, window_cases,
                                         shape_cases,     step_cases,       network_cases,
                                         recurrent_cases, attention_cases,  NULL};
    return run(name, open, groups);
}

int weir_kernel_large_cases_run(const char *name, weir_backend_opener *open) {
    const struct CMUnitTest *groups[] = {large_cases, NULL};
    return run(name, open, groups);
}
