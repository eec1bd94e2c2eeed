/* Counter-based random numbers: a draw is a function of a key and a position, so it is the same
 * whichever thread or device asks, and in whatever order. Checkpoints resume into these streams,
 * so they must never change. The inline functions also compile as CUDA device code. */
#ifndef WEIR_BASE_RANDOM_H
#define WEIR_BASE_RANDOM_H

#include <stdint.h>

#ifdef __CUDACC__
#define WEIR_EVERYWHERE static inline __host__ __device__
#else
#define WEIR_EVERYWHERE static inline
#endif

/* The first branch from a seed, so that no two uses share a stream. */
typedef enum weir_stream {
    WEIR_STREAM_WEIGHTS = 1,
    WEIR_STREAM_SPLIT = 2,
    WEIR_STREAM_CHUNK_ORDER = 3,
    WEIR_STREAM_ROW_ORDER = 4,
    WEIR_STREAM_DROPOUT = 5,
    WEIR_STREAM_AUGMENT = 6,
    WEIR_STREAM_TRIALS = 7,
} weir_stream;

/* SplitMix64's finaliser. */
WEIR_EVERYWHERE uint64_t weir_random_mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
    x = (x ^ x >> 27) * 0x94D049BB133111EBU;
    return x ^ x >> 31;
}

/* 64 random bits, which also serve as the key of a further stream. */
WEIR_EVERYWHERE uint64_t weir_random_at(uint64_t key, uint64_t position) {
    return weir_random_mix(weir_random_mix(key) + (position + 1) * 0x9E3779B97F4A7C15U);
}

/* 32 random bits from 32-bit arithmetic alone, for loops that must vectorise. */
WEIR_EVERYWHERE uint32_t weir_random_narrow_at(uint64_t key, uint32_t position) {
    uint32_t x = position + (uint32_t)key;
    x = (x ^ x >> 16) * 0x21F0AAADU;
    x = (x ^ x >> 15 ^ (uint32_t)(key >> 32)) * 0x735A2D97U;
    return x ^ x >> 15;
}

/* Uniform in [0, 1). */
WEIR_EVERYWHERE float weir_random_unit_at(uint64_t key, uint64_t position) {
    return (float)(weir_random_at(key, position) >> 40) / 16777216.0F;
}

/* A random order of 0 .. count - 1 that takes no memory. */
typedef struct weir_permutation {
    uint64_t key, count;
    int low_bits, high_bits;
} weir_permutation;

weir_permutation weir_permutation_of(uint64_t key, uint64_t count);
uint64_t weir_permutation_at(const weir_permutation *permutation, uint64_t position);

enum { WEIR_PERMUTATION_BLOCK = 64 };

/* The same for up to a block of positions from `first` on, in a fraction of the time. */
void weir_permutation_fill(const weir_permutation *permutation, uint64_t first, int count,
                           uint64_t *values);

#endif
