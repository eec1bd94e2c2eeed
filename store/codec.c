#include "store/codec.h"

#include <string.h>

#include "base/wide.h"

WEIR_WIDE static void separate(uint8_t *restrict planes, const uint8_t *restrict bytes,
                               size_t words) {
    for (size_t i = 0; i < words; i++)
        for (size_t b = 0; b < 4; b++) planes[b * words + i] = bytes[4 * i + b];
}

void weir_shuffle(uint8_t *restrict planes, const uint8_t *restrict bytes, size_t words) {
    separate(planes, bytes, words);
}

WEIR_WIDE static void interleave(uint8_t *restrict bytes, const uint8_t *restrict planes,
                                 size_t words) {
    for (size_t i = 0; i < words; i++)
        for (size_t b = 0; b < 4; b++) bytes[4 * i + b] = planes[b * words + i];
}

void weir_unshuffle(uint8_t *restrict bytes, const uint8_t *restrict planes, size_t words) {
    interleave(bytes, planes, words);
}

static inline void interleave_block(float *restrict values, const uint8_t *restrict planes,
                                    size_t plane_bytes, size_t count, float scale) {
    for (size_t i = 0; i < count; i++)
        for (size_t b = 0; b < 4; b++) ((uint8_t *)values)[4 * i + b] = planes[b * plane_bytes + i];
    for (size_t i = 0; i < count; i++) values[i] *= scale;
}

/* The values' memory is seldom cached, so it is asked for ahead, and each block is finished at
 * once. */
WEIR_WIDE static void interleave_scaled(float *restrict values, const uint8_t *restrict planes,
                                        size_t count, float scale) {
    enum { BLOCK = 128, LINE = 16, AHEAD = 1024 };
    size_t at = 0;
    for (; at + AHEAD + BLOCK <= count; at += BLOCK) {
        for (size_t i = 0; i < BLOCK; i += LINE) __builtin_prefetch(values + at + AHEAD + i, 1);
        interleave_block(values + at, planes + at, count, BLOCK, scale);
    }
    interleave_block(values + at, planes + at, count, count - at, scale);
}

void weir_unshuffle_scaled(float *restrict values, const uint8_t *restrict planes, size_t count,
                           float scale) {
    interleave_scaled(values, planes, count, scale);
}

bool weir_narrow_to_bytes(uint8_t *restrict bytes, const float *restrict values, size_t count) {
    int changed = 0;
    for (size_t i = 0; i < count; i++) {
        float positive = values[i] > 0 ? values[i] : 0;
        int whole = (int)(positive < 255 ? positive : 255);
        bytes[i] = (uint8_t)whole;
        changed |= (float)whole != values[i];
    }
    return !changed;
}

void weir_widen_bytes(float *restrict values, const uint8_t *restrict bytes, size_t count,
                      float scale) {
    for (size_t i = 0; i < count; i++) values[i] = (float)bytes[i] * scale;
}

enum {
    MODULUS = 65535,
    LANES = 32,
    MOST_ROUNDS = 256, /* A lane's sum of sums stays within 32 bits. */
};

/* Of little-endian words. A sum that is not 0 is kept in 1..MODULUS, as HDF5 keeps it. */
typedef struct fletcher {
    uint64_t sum, sum_of_sums;
} fletcher;

static uint64_t reduce(uint64_t sum) { return sum ? (sum - 1) % MODULUS + 1 : 0; }

/* Each lane sums every LANES-th word; weighting the lanes afterwards gives the serial result. */
WEIR_WIDE static void add_rounds(fletcher *state, const uint8_t *bytes, size_t rounds) {
    uint32_t sums[LANES] = {0}, sums_of_sums[LANES] = {0};
    for (size_t round = 0; round < rounds; round++) {
        uint16_t words[LANES];
        memcpy(words, bytes + round * sizeof words, sizeof words);
#pragma GCC unroll 1
        for (int lane = 0; lane < LANES; lane++) sums_of_sums[lane] += sums[lane] += words[lane];
    }
    state->sum_of_sums += state->sum * rounds * LANES;
    for (uint64_t lane = 0; lane < LANES; lane++) {
        state->sum += sums[lane];
        state->sum_of_sums += (uint64_t)sums_of_sums[lane] * LANES - lane * sums[lane];
    }
    *state = (fletcher){reduce(state->sum), reduce(state->sum_of_sums)};
}

uint32_t weir_fletcher32(const uint8_t *bytes, size_t size_bytes) {
    const size_t round_bytes = LANES * sizeof(uint16_t);
    fletcher state = {0};
    size_t at = 0;
    while (size_bytes - at >= round_bytes) {
        size_t rounds = WEIR_MIN((size_bytes - at) / round_bytes, MOST_ROUNDS);
        add_rounds(&state, bytes + at, rounds);
        at += rounds * round_bytes;
    }
    for (; at < size_bytes; at += 2) {
        state.sum += bytes[at] + (at + 1 < size_bytes ? 256U * bytes[at + 1] : 0);
        state.sum_of_sums += state.sum;
    }
    /* HDF5 sums big-endian words. Modulo 65535, swapping a word's bytes multiplies it by 256. */
    return (uint32_t)(reduce(256 * state.sum_of_sums) << 16 | reduce(256 * state.sum));
}
