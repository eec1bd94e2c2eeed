/* A permutation is a Feistel network over the next power of two, applied again until the result
 * falls in range. */
#include "base/random.h"

#include <assert.h>

enum {
    ROUND_PAIRS = 3,
    LEAST_BITS = 6, /* Narrower networks favour some orders. */
};

weir_permutation weir_permutation_of(uint64_t key, uint64_t count) {
    int bits = LEAST_BITS;
    while (bits < 63 && UINT64_C(1) << bits < count) bits++;
    return (weir_permutation){key, count, .low_bits = bits / 2, .high_bits = bits - bits / 2};
}

/* Round by round over all of `values`, so that the processor overlaps their multiplications. */
static inline void apply_network(const weir_permutation *permutation, uint64_t *values, int count) {
    const int low_bits = permutation->low_bits;
    const uint64_t key = permutation->key, low_mask = (UINT64_C(1) << low_bits) - 1;
    const uint64_t high_mask = (UINT64_C(1) << permutation->high_bits) - 1;
    for (uint64_t round = 0; round < UINT64_C(2) * ROUND_PAIRS; round += 2)
        for (int i = 0; i < count; i++) {
            uint64_t low = values[i] & low_mask, high = values[i] >> low_bits;
            high ^= weir_random_mix(key ^ (round << 32 | low)) & high_mask;
            low ^= weir_random_mix(key ^ ((round + 1) << 32 | high)) & low_mask;
            values[i] = high << low_bits | low;
        }
}

uint64_t weir_permutation_at(const weir_permutation *permutation, uint64_t position) {
    assert(position < permutation->count);
    do apply_network(permutation, &position, 1);
    while (position >= permutation->count);
    return position;
}

void weir_permutation_fill(const weir_permutation *permutation, uint64_t first, int count,
                           uint64_t *values) {
    assert(count <= WEIR_PERMUTATION_BLOCK && first + count <= permutation->count);
    uint64_t pending[WEIR_PERMUTATION_BLOCK];
    int places[WEIR_PERMUTATION_BLOCK];
    for (int i = 0; i < count; i++) pending[i] = first + i, places[i] = i;
    while (count > 0) {
        apply_network(permutation, pending, count);
        int left = 0;
        /* With no branch, since whether a value falls in range cannot be predicted. */
        for (int i = 0; i < count; i++) {
            pending[left] = values[places[i]] = pending[i];
            places[left] = places[i];
            left += pending[left] >= permutation->count;
        }
        count = left;
    }
}
