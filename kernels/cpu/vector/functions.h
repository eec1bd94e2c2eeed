/* Elementary functions of vectors, each within a few units in the last place down to the smallest
 * normal result. */
#ifndef WEIR_KERNELS_CPU_VECTOR_FUNCTIONS_H
#define WEIR_KERNELS_CPU_VECTOR_FUNCTIONS_H

#include <stdbool.h>

#include "kernels/cpu/vector/vec.h"

INLINE vec vec_clip(vec x, float least, float most) {
    return vec_at_most(vec_at_least(x, vec_all(least)), vec_all(most));
}

/* The bounds are not within. */
INLINE vec_mask vec_is_within(vec x, float low, float high) { return (x > low) & (x < high); }

/* Floats from 2^23 on have no fraction, so adding that rounds one away, to the even neighbour. */
INLINE vec vec_round(vec x) {
    const vec size = vec_abs(x);
    return vec_select(size < 0x1p23F, vec_with_sign(size + 0x1p23F - 0x1p23F, x), x);
}

INLINE vec vec_floor(vec x) {
    const vec nearest = vec_round(x);
    return vec_select(nearest > x, nearest - 1, nearest);
}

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

/* 2 to the x, for x below 128, in half the work of vec_exp. It is exact at whole numbers. */
INLINE vec vec_exp2(vec x) {
    static const float fit[] = {0.00186713098F, 0.00901702791F, 0.0557999164F,
                                0.240164444F,   0.693151295F,   1};
#ifdef WEIR_VECTOR_AVX512
    const vec fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    return _mm512_scalef_ps(vec_polynomial(fraction, fit, 6), x);
#else
    x = vec_at_least(x, vec_all(-127));
#ifdef WEIR_VECTOR_AVX2
    const vec whole = _mm256_floor_ps(x);
#else
    const vec whole = vec_floor(x);
#endif
    const vec biased = whole + (0x1.8p23F + 127); /* The exponent is in its low bits. */
    return vec_polynomial(x - whole, fit, 6) * (vec)((vec_bits)biased << 23);
#endif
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

/* The number exponent * log(2) + rest, where `exponent` is whole and `rest` is within 0.35 of 0. */
typedef struct logarithm {
    vec exponent, rest;
} logarithm;

/* Of a positive normal x. Its mantissa m is taken near 1, where log(m) is 2 atanh(s) with the small
 * s = (m - 1) / (m + 1). */
INLINE logarithm logarithm_of(vec x) {
    static const float series[] = {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3};
    const vec_mask exponent = (vec_mask)((vec_bits)x - (vec_bits)vec_all((float)M_SQRT1_2)) >> 23;
    const vec m = (vec)((vec_bits)x - ((vec_bits)exponent << 23)), s = (m - 1) / (m + 1);
    return (logarithm){__builtin_convertvector(exponent, vec),
                       2 * s + s * (s * s) * vec_polynomial(s * s, series, 4)};
}

/* `usual` where x is positive and normal, and otherwise what a logarithm or a power gives. */
INLINE vec with_limits(vec x, vec usual, float at_zero, float at_infinity) {
    usual = vec_select(x < FLT_MIN, vec_all(at_zero), usual);
    usual = vec_select(x > FLT_MAX, vec_all(at_infinity), usual);
    return vec_select(x >= 0, usual, vec_all(NAN));
}

INLINE vec vec_log(vec x) {
    const logarithm l = logarithm_of(x);
    return with_limits(x, l.exponent * (float)M_LN2 + l.rest, -INFINITY, INFINITY);
}

/* The last term gives back what the sum with 1 rounded away. */
INLINE vec vec_log1p(vec x) {
    const vec sum = 1 + x;
    return vec_log(sum) + vec_select(vec_is_within(x, -1, 1), (x - (sum - 1)) / sum, (vec){0});
}

INLINE vec whole_power(vec x, int p) {
    vec product = vec_all(1);
    if (p < 0) x = 1 / x;
    for (int left = p < 0 ? -p : p; left > 0; left /= 2, x *= x)
        if (left % 2) product *= x;
    return product;
}

/* Its error grows with p, but not with log(x): the large part of p * log(x) is kept exact. */
INLINE vec vec_power(vec x, double p) {
    if (p == (int)p) return whole_power(x, (int)p);
    const vec head = (vec)((vec_bits)vec_all((float)(p * M_LN2)) & 0xFFFFFF00U);
    const logarithm l = logarithm_of(x);
    const vec large = l.exponent * head,
              small = l.exponent * (float)(p * M_LN2 - head[0]) + (float)p * l.rest;
    const exponential e = exponential_of(large + small, large - (large + small) + small);
    return with_limits(x, e.power * (1 + e.excess), p > 0 ? 0 : INFINITY, p > 0 ? INFINITY : 0);
}

/* Half turns are taken off in float64, which leaves enough digits up to 2^20. Beyond, libm does. */
INLINE vec vec_sine(vec x, bool is_cosine) {
    typedef double wide __attribute__((vector_size(2 * sizeof(vec))));
    static const float taylor[] = {1.0F / 6227020800.0F, -1.0F / 39916800.0F, 1.0F / 362880,
                                   -1.0F / 5040,         1.0F / 120,          -1.0F / 6};
    const double pi_head = 0x1.921FB54p1, pi_tail = 0x1.10B4611A62633p-29;
    const float shift = is_cosine ? 0.5F : 0;
    const vec near = vec_select(vec_is_within(x, -0x1p20F, 0x1p20F), x, (vec){0});
    const vec turns = vec_round(near * (float)M_1_PI + shift);
    const wide taken = __builtin_convertvector(turns - shift, wide);
    const vec rest = __builtin_convertvector(
        __builtin_convertvector(near, wide) - taken * pi_head - taken * pi_tail, vec);
    vec sine = rest + rest * (rest * rest) * vec_polynomial(rest * rest, taylor, 6);
    sine = (vec)((vec_bits)sine ^ (vec_bits) __builtin_convertvector(turns, vec_mask) << 31);
    if (vec_sum(vec_abs(x - near)) == 0) return sine;
    for (int i = 0; i < LANES; i++)
        if (x[i] != near[i]) sine[i] = is_cosine ? cosf(x[i]) : sinf(x[i]);
    return sine;
}

/* weir_random_narrow_at, of each position. */
INLINE vec_bits vec_random_at(uint64_t key, vec_bits positions) {
    vec_bits x = positions + (uint32_t)key;
    x = (x ^ x >> 16) * 0x21F0AAADU;
    x = (x ^ x >> 15 ^ (uint32_t)(key >> 32)) * 0x735A2D97U;
    return x ^ x >> 15;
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
