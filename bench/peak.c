/* Prints, as JSON, the float32 operations a second of one core that only multiplies and adds.
 * bench compiles it for the machine at hand. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16 };
#elif defined(__AVX__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

enum { SUMS = 12 }; /* Enough to fill two units through their latency. */
enum { STEPS = 2000000, ROUNDS = 40 };

typedef float vec __attribute__((vector_size(LANES * sizeof(float))));

static double seconds_now(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int main(void) {
    static volatile vec opaque;
    double began = seconds_now();
    for (int round = 0; round < ROUNDS; round++) {
        vec sums[SUMS], factor = opaque, term = opaque;
        for (int i = 0; i < SUMS; i++) sums[i] = opaque;
        for (int step = 0; step < STEPS; step++)
#pragma GCC unroll 12
            for (int i = 0; i < SUMS; i++) sums[i] = sums[i] * factor + term;
        for (int i = 0; i < SUMS; i++) opaque = sums[i];
    }
    printf("{\"flops\": %g}\n", 2.0 * LANES * SUMS * STEPS * ROUNDS / (seconds_now() - began));
    return 0;
}
