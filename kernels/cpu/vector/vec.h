/* The vector type, and the few operations that are spelt differently for each instruction set.
 * Everything else in this folder is one source for all of them. A `lanes` argument says how many
 * lanes are real: the others load as zero and are not stored. Nothing here drops a NaN. */
#ifndef WEIR_KERNELS_CPU_VECTOR_VEC_H
#define WEIR_KERNELS_CPU_VECTOR_VEC_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(WEIR_VECTOR_AVX512)
#include <immintrin.h>
#define PER_ISA(name) name##_avx512
enum { LANES = 16, REGISTERS = 32 };
#elif defined(WEIR_VECTOR_AVX2)
#include <immintrin.h>
#define PER_ISA(name) name##_avx2
enum { LANES = 8, REGISTERS = 16 };
#else
#define PER_ISA(name) name##_portable
enum { LANES = 4, REGISTERS = 16 };
#endif

/* For functions whose constant arguments must fold away. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

typedef float vec __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t vec_mask __attribute__((vector_size(sizeof(vec))));
typedef uint32_t vec_bits __attribute__((vector_size(sizeof(vec))));
typedef float vec_unaligned __attribute__((vector_size(sizeof(vec)), aligned(4), may_alias));

INLINE vec vec_all(float x) { return x - (vec){0}; }

INLINE vec_mask vec_lane_numbers(void) {
    vec_mask numbers = {0};
    UNROLL for (int i = 0; i < LANES; i++) numbers[i] = i;
    return numbers;
}

INLINE vec vec_select(vec_mask mask, vec yes, vec no) {
    return (vec)((mask & (vec_mask)yes) | (~mask & (vec_mask)no));
}

INLINE vec_mask vec_is_nan(vec x) { return x != x; } // NOLINT(misc-redundant-expression)

/* vec_widen and vec_narrow convert from and to bytes, of which vec_bytes holds one a lane. */
typedef uint8_t vec_bytes __attribute__((vector_size(LANES)));

/* vec_widen_half gives the first or the second half of a vector in double precision. */
typedef double vec_wide __attribute__((vector_size(sizeof(vec)), may_alias));

/* vec_load_quads takes four floats from each of `at`, `at + step`, ... until the vector is full.
 * vec_repeat_quad takes the same four each time.
 * vec_zip_low and vec_zip_high interleave, within each four lanes, those halves of `a` and `b`.
 * vec_permute gives each lane the one of `x` that `from` names, modulo LANES. */
#if defined(WEIR_VECTOR_AVX512)

INLINE __mmask16 first_lanes(int lanes) { return (__mmask16)((1U << lanes) - 1); }
INLINE vec vec_load_some(const float *at, int lanes) {
    return _mm512_maskz_loadu_ps(first_lanes(lanes), at);
}
INLINE void vec_store_some(float *at, vec x, int lanes) {
    _mm512_mask_storeu_ps(at, first_lanes(lanes), x);
}
INLINE vec vec_load_quads(const float *at, int64_t step) {
    vec x = _mm512_broadcast_f32x4(_mm_loadu_ps(at));
    x = _mm512_insertf32x4(x, _mm_loadu_ps(at + step), 1);
    x = _mm512_insertf32x4(x, _mm_loadu_ps(at + 2 * step), 2);
    return _mm512_insertf32x4(x, _mm_loadu_ps(at + 3 * step), 3);
}
INLINE vec vec_repeat_quad(const float *at) { return _mm512_broadcast_f32x4(_mm_loadu_ps(at)); }
INLINE vec vec_zip_low(vec a, vec b) { return _mm512_unpacklo_ps(a, b); }
INLINE vec vec_zip_high(vec a, vec b) { return _mm512_unpackhi_ps(a, b); }
INLINE vec vec_permute(vec x, vec_mask from) { return _mm512_permutexvar_ps((__m512i)from, x); }
INLINE vec vec_at_least(vec x, vec least) { return _mm512_max_ps(least, x); }
INLINE vec vec_at_most(vec x, vec most) { return _mm512_min_ps(most, x); }
INLINE vec_mask vec_widen(vec_bytes x) { return (vec_mask)_mm512_cvtepu8_epi32((__m128i)x); }
INLINE vec_bytes vec_narrow(vec_mask x) { return (vec_bytes)_mm512_cvtepi32_epi8((__m512i)x); }
INLINE vec_wide vec_widen_half(vec x, int half) {
    return _mm512_cvtps_pd(half ? _mm512_extractf32x8_ps(x, 1) : _mm512_castps512_ps256(x));
}
INLINE vec vec_sqrt(vec x) { return _mm512_sqrt_ps(x); }

/* Within two units in the last place, and about 1e-19 for 0. One Newton step from an estimate
 * leaves the divider, which an optimiser would otherwise wait for, to the division. */
INLINE vec vec_quick_sqrt(vec x) {
    x = vec_at_most(vec_at_least(x, vec_all(FLT_MIN)), vec_all(FLT_MAX / 2));
    vec inverse = _mm512_rsqrt14_ps(x), root = x * inverse;
    return root + (x - root * root) * (0.5F * inverse);
}

#elif defined(WEIR_VECTOR_AVX2)

INLINE __m256i first_lanes(int lanes) { return (__m256i)(vec_lane_numbers() < lanes); }
INLINE vec vec_load_some(const float *at, int lanes) {
    return _mm256_maskload_ps(at, first_lanes(lanes));
}
INLINE void vec_store_some(float *at, vec x, int lanes) {
    _mm256_maskstore_ps(at, first_lanes(lanes), x);
}
INLINE vec vec_load_quads(const float *at, int64_t step) {
    return _mm256_loadu2_m128(at + step, at);
}
INLINE vec vec_repeat_quad(const float *at) { return _mm256_broadcast_ps((const __m128 *)at); }
INLINE vec vec_zip_low(vec a, vec b) { return _mm256_unpacklo_ps(a, b); }
INLINE vec vec_zip_high(vec a, vec b) { return _mm256_unpackhi_ps(a, b); }
INLINE vec vec_permute(vec x, vec_mask from) { return _mm256_permutevar8x32_ps(x, (__m256i)from); }
INLINE vec vec_at_least(vec x, vec least) { return _mm256_max_ps(least, x); }
INLINE vec vec_at_most(vec x, vec most) { return _mm256_min_ps(most, x); }
INLINE vec_mask vec_widen(vec_bytes x) {
    return (vec_mask)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)x));
}
INLINE vec_bytes vec_narrow(vec_mask x) {
    __m128i words = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)x),
                                     _mm256_extracti128_si256((__m256i)x, 1));
    return (vec_bytes)_mm_cvtsi128_si64(_mm_packus_epi16(words, words));
}
INLINE vec_wide vec_widen_half(vec x, int half) {
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(x, 1) : _mm256_castps256_ps128(x));
}
INLINE vec vec_sqrt(vec x) { return _mm256_sqrt_ps(x); }
INLINE vec vec_quick_sqrt(vec x) { return vec_sqrt(x); }

#else

INLINE vec vec_load_some(const float *at, int lanes) {
    return (vec){at[0], lanes > 1 ? at[1] : 0, lanes > 2 ? at[2] : 0, 0};
}
INLINE void vec_store_some(float *at, vec x, int lanes) {
    at[0] = x[0];
    if (lanes > 1) at[1] = x[1];
    if (lanes > 2) at[2] = x[2];
}
INLINE vec vec_load_quads(const float *at, int64_t step) {
    (void)step;
    return *(const vec_unaligned *)at;
}
INLINE vec vec_repeat_quad(const float *at) { return *(const vec_unaligned *)at; }
INLINE vec vec_zip_low(vec a, vec b) { return (vec){a[0], b[0], a[1], b[1]}; }
INLINE vec vec_zip_high(vec a, vec b) { return (vec){a[2], b[2], a[3], b[3]}; }
INLINE vec vec_permute(vec x, vec_mask from) {
    return (vec){x[from[0] & 3], x[from[1] & 3], x[from[2] & 3], x[from[3] & 3]};
}
INLINE vec vec_at_least(vec x, vec least) { return vec_select(x < least, least, x); }
INLINE vec vec_at_most(vec x, vec most) { return vec_select(x > most, most, x); }
INLINE vec_mask vec_widen(vec_bytes x) { return __builtin_convertvector(x, vec_mask); }
INLINE vec_bytes vec_narrow(vec_mask x) { return __builtin_convertvector(x, vec_bytes); }
INLINE vec_wide vec_widen_half(vec x, int half) {
    return half ? (vec_wide){x[2], x[3]} : (vec_wide){x[0], x[1]};
}
INLINE vec vec_sqrt(vec x) { return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }
INLINE vec vec_quick_sqrt(vec x) { return vec_sqrt(x); }

#endif

INLINE vec vec_load(const float *at, int lanes) {
    if (lanes == LANES) return *(const vec_unaligned *)at;
    return vec_load_some(at, lanes);
}

INLINE void vec_store(float *at, vec x, int lanes) {
    if (lanes == LANES)
        *(vec_unaligned *)at = x;
    else
        vec_store_some(at, x, lanes);
}

INLINE vec_mask vec_load_bytes(const uint8_t *at, int lanes) {
    vec_bytes bytes = {0};
    memcpy(&bytes, at, lanes);
    return vec_widen(bytes);
}

INLINE void vec_store_bytes(uint8_t *at, vec_mask x, int lanes) {
    vec_bytes bytes = vec_narrow(x);
    memcpy(at, &bytes, lanes);
}

INLINE float vec_sum(vec x) {
    typedef float quad __attribute__((vector_size(4 * sizeof(float))));
    union {
        vec whole;
        quad quads[LANES / 4];
    } parts = {x};
    quad sum = parts.quads[0];
    UNROLL for (int i = 1; i < LANES / 4; i++) sum += parts.quads[i];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

INLINE vec vec_abs(vec x) { return (vec)((vec_bits)x & 0x7FFFFFFFU); }

INLINE vec vec_with_sign(vec magnitude, vec of) {
    return (vec)((vec_bits)magnitude | ((vec_bits)of & 0x80000000U));
}

/* Evaluates `body` for each vector of first .. end - 1, which sees `at` and `lanes`. Whole vectors
 * get a copy of their own, in which `lanes` is a constant. */
#define EACH_VECTOR(first, end, body)                                                              \
    do {                                                                                           \
        int64_t at = (first), stop = (end);                                                        \
        for (const int lanes = LANES; at + lanes <= stop; at += lanes) (body);                     \
        const int lanes = (int)(stop - at);                                                        \
        if (lanes > 0) (body);                                                                     \
    } while (0)

/* Neighbouring columns of a matrix, taken down its rows together so that their sums overlap. */
enum { STRIP_VECTORS = REGISTERS / 8 };
typedef struct column_strip {
    int64_t at;
    int vectors, lanes;
} column_strip;

/* Likewise for each `strip` of the columns first .. end - 1. */
#define EACH_STRIP(first, end, body)                                                               \
    do {                                                                                           \
        const int width = STRIP_VECTORS * LANES;                                                   \
        int64_t at = (first), stop = (end);                                                        \
        for (; at + width <= stop; at += width) {                                                  \
            const column_strip strip = {at, STRIP_VECTORS, LANES};                                 \
            (body);                                                                                \
        }                                                                                          \
        for (; at < stop; at += LANES) {                                                           \
            const column_strip strip = {at, 1, stop - at < LANES ? (int)(stop - at) : LANES};      \
            (body);                                                                                \
        }                                                                                          \
    } while (0)

#define EACH_OF_STRIP(v) UNROLL for (int64_t v = 0; (v) < strip.vectors; (v)++)

INLINE vec strip_load(column_strip strip, const float *row, int64_t v) {
    return vec_load(row + strip.at + v * LANES, strip.lanes);
}

INLINE void strip_store(column_strip strip, float *row, int64_t v, vec x) {
    vec_store(row + strip.at + v * LANES, x, strip.lanes);
}

#endif
