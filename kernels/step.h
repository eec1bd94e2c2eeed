/* What changes from one step to the next. It lives in the back end's memory, because a recorded
 * program cannot take arguments. These functions define the numbers for every back end. */
#ifndef WEIR_KERNELS_STEP_H
#define WEIR_KERNELS_STEP_H

#include <math.h>

#include "base/random.h"

/* Keras 3's constants. */
#define WEIR_ADAM_BETA1 0.9
#define WEIR_ADAM_BETA2 0.999
#define WEIR_RMSPROP_RHO 0.9
#define WEIR_ADADELTA_RHO 0.95
#define WEIR_OPTIMIZER_EPSILON 1e-7F
#define WEIR_HUBER_DELTA 1.0F

/* Where the next batch is. The host sets it once for each slot of the ring. */
typedef struct weir_ring_position {
    int32_t slot_row; /* The slot's first row in the ring. */
    int32_t next_row; /* Within the slot. */
} weir_ring_position;

/* One for each model. */
typedef struct weir_step_state {
    /* Set by the host. */
    weir_ring_position position;
    uint64_t seed;
    int64_t cosine_steps; /* Steps over which the rate falls to 0; 0 keeps it level. */
    float base_rate, momentum, weight_decay;
    float head_rate_ratio; /* How many times `rate` a new head learns at. */

    /* Kept by the program. */
    int32_t batch_row; /* This batch's first row within the slot. */
    int64_t step;      /* Training steps begun, this one included. */
    float rate;
    float adam_rate; /* `rate` with Adam's bias correction. */
    double loss_sum; /* Each row's weighted loss, summed since the host last cleared it. */
} weir_step_state;

WEIR_EVERYWHERE void weir_step_begin(weir_step_state *state, int rows, int training) {
    state->batch_row = state->position.next_row;
    state->position.next_row += rows;
    if (!training) return;
    double rate = state->base_rate, done = (double)state->step++;
    if (state->cosine_steps > 0)
        rate *= 0.5 + 0.5 * cos(M_PI * fmin(1.0, done / (double)state->cosine_steps));
    state->rate = (float)rate;
    state->adam_rate = (float)(rate * sqrt(1 - pow(WEIR_ADAM_BETA2, done + 1)) /
                               (1 - pow(WEIR_ADAM_BETA1, done + 1)));
}

/* Dropout keeps element e of a row if weir_random_narrow_at(row's key, e) >= the threshold. */
WEIR_EVERYWHERE uint64_t weir_dropout_layer_key(const weir_step_state *state, int layer) {
    uint64_t stream = weir_random_at(state->seed, WEIR_STREAM_DROPOUT);
    return weir_random_at(weir_random_at(stream, (uint64_t)state->step), (uint64_t)layer);
}

WEIR_EVERYWHERE uint64_t weir_dropout_row_key(uint64_t layer_key, int row_in_batch) {
    return weir_random_at(layer_key, (uint64_t)row_in_batch);
}

/* A normal draw is sqrt(-2 log u) * sin(pi * (v - 1/2)), after Box and Muller. Both are the top 23
 * bits of a narrow draw, and a half, over 2^23: u under the row's key, and v under this one. */
WEIR_EVERYWHERE uint64_t weir_dropout_angle_key(uint64_t row_key) { return weir_random_at(row_key, 0); }

WEIR_EVERYWHERE uint32_t weir_dropout_threshold(float rate) {
    return (uint32_t)((double)rate * 4294967296.0);
}

#endif
