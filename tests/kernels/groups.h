/* The cases, by the file that holds them. Each takes an open rig as its cmocka state. */
#ifndef WEIR_TESTS_KERNELS_GROUPS_H
#define WEIR_TESTS_KERNELS_GROUPS_H

#include "tests/kernels/rig.h"

/* Each list ends with an entry of zeros. */
extern const struct CMUnitTest layer_cases[], arithmetic_cases[], window_cases[], shape_cases[],
    step_cases[], network_cases[], recurrent_cases[], attention_cases[], large_cases[];

#endif
