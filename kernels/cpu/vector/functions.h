/* Elementary functions of vectors, each within a few units in the last place down to the smallest
 * normal result. */
#ifndef WEIR_KERNELS_CPU_VECTOR_FUNCTIONS_H
#define WEIR_KERNELS_CPU_VECTOR_FUNCTIONS_H

#include "kernels/cpu/vector/vec.h"

/* Coefficients run from the highest power down. */
INLINE vec vec_polynomial(vec x, const float *coefficients, int count) {
    vec sum = vec_all(coefficients[0]);
    UNROLL for (int i = 1; i < count; i++) sum = sum * x + coefficients[i];
    return sum;
}

/* The number power * (1 + excess), where `power` is a power of two, 0 or infinity. */
typedef struct exponential {
    vec power, excess;
} exponential;

/* e to the x + small. Taking `small` apart keeps the digits that the sum would round away. */
INLINE exponential exponential_of(vec x, vec small) {
    static const float taylor[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F};
    const float ln2_head = 0x1.62E4p-1F, ln2_tail = (float)(M_LN2 - 0x1.62E4p-1);
    const float rounder = 0x1.8p23F + 127; /* Leaves the biased exponent in a sum's low bits. */
    x = vec_at_most(vec_at_least(x, vec_all(-88)), vec_all(89));
    vec biased = x * (float)M_LOG2E + rounder, exponent = biased - rounder;
    vec rest = (x - exponent * ln2_head) + (small - exponent * ln2_tail);
    return (exponential){(vec)((vec_bits)biased << 23),
                         rest + rest * rest * vec_polynomial(rest, taylor, 6)};
}

INLINE vec vec_exp(vec x) {
    exponential e = exponential_of(x, (vec){0});
    return e.power * (1 + e.excess);
}

INLINE vec vec_sigmoid(vec x) { return 1 / (1 + vec_exp(-x)); }

/* e to the x, less 1, with its digits intact near 0. */
INLINE vec vec_expm1(vec x) {
    exponential e = exponential_of(x, (vec){0});
    return e.power * e.excess + (e.power - 1);
}

INLINE vec vec_tanh(vec x) {
    vec less_one = vec_expm1(2 * vec_at_most(vec_abs(x), vec_all(10)));
    return vec_with_sign(less_one / (less_one + 2), x);
}

/* The standard normal distribution at x. */
typedef struct normal {
    vec density, below;
} normal;

/* The tail beyond a is exp(-a^2 / 2) t P(t), with t = 4 / (4 + a) and P the Chebyshev interpolant
 * over 0 <= a <= 14. Unlike 1 + erf, it keeps its relative accuracy far to the left. */
INLINE normal normal_at(vec x) {
    static const float fit[] = {0.015383604F,    -0.0563454665F, 0.0366152599F, 0.0483180806F,
                                -0.00367795606F, 0.0953755677F,  0.0690116361F, 0.0961508676F,
                                0.099416621F,    0.0997517928F};
    vec a = vec_at_most(vec_abs(x), vec_all(14));
    vec head = (vec)((vec_bits)a & 0xFFFFF000U); /* Short enough to square exactly. */
    exponential e = exponential_of(-0.5F * head * head, -0.5F * (a - head) * (a + head));
    vec bell = e.power * (1 + e.excess), t = 4 / (4 + a);
    vec tail = bell * t * vec_polynomial(t, fit, 10);
    return (normal){bell * (float)(M_2_SQRTPI * M_SQRT1_2 / 2), vec_select(x < 0, tail, 1 - tail)};
}

#endif
