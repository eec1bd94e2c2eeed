/* What changes from one step to the next. It lives in the back end's memory, because a recorded
 * program cannot take arguments. These functions define the numbers for every back end. */
#ifndef WEIR_KERNELS_STEP_H
#define WEIR_KERNELS_STEP_H

#include <math.h>

#include "base/random.h"
#include "weir.h"

#define WEIR_HUBER_DELTA 1.0F

/* Where the next batch is. The host sets it once for each slot of the ring. */
typedef struct weir_ring_position {
    int32_t slot_row;             /* The slot's first row in the ring. */
    int32_t next_row, next_batch; /* Within the slot. */
    int32_t end_row;              /* Likewise. Rows from here on only pad a short batch. */
} weir_ring_position;

/* An optimiser, with its arguments as Keras 3 means them. */
typedef struct weir_update_rule {
    weir_optimizer optimizer;
    int nesterov;
    double beta1, beta2; /* The second is also RMSprop's and Adadelta's rho. */
    float epsilon, momentum, weight_decay;
    float head_rate_ratio; /* How many times the rate a new head learns at. */
} weir_update_rule;

/* A value that should have been a token, and was not. */
typedef struct weir_stray_token {
    int32_t layer; /* 0 if there has been none. */
    float value;
} weir_stray_token;

/* One for each model. */
typedef struct weir_step_state {
    /* Set by the host. */
    weir_ring_position position;
    float base_rate;
    weir_stray_token stray; /* The program sets it, and the host clears it. */
    uint64_t seed;
    int64_t cosine_steps; /* Steps over which the rate falls to 0; 0 keeps it level. */
    int64_t warmup_steps; /* Steps over which it first rises to all of that. */
    weir_update_rule rule;
    double averaging_rate;

    /* Kept by the program. */
    int64_t step;           /* Training steps begun, this one included. */
    float momentum_product; /* Of Nadam's momenta in those steps. It starts at 1. */
    int32_t batch_row;      /* This batch's first row within the slot. */
    float rate;
    /* Adam and its kin descend by (mean_rate * mean gradient + gradient_rate * gradient) /
     * (size of the gradients + epsilon). These three hold the step's corrections for bias. */
    float mean_rate, gradient_rate, epsilon;
    double loss_sum; /* Each row's weighted loss, summed since the host last cleared it. */
} weir_step_state;

WEIR_EVERYWHERE void weir_step_correct_bias(weir_step_state *state, double rate) {
    const double beta1 = state->rule.beta1, step = (double)state->step;
    const double root =
        state->rule.optimizer == WEIR_OPTIMIZER_ADAMAX ? 1 : sqrt(1 - pow(state->rule.beta2, step));
    if (state->rule.optimizer != WEIR_OPTIMIZER_NADAM) {
        state->mean_rate = (float)(rate * root / (1 - pow(beta1, step)));
        return;
    }
    const double decay = 0.96, shortfall = 0.5 * pow(decay, step);
    const double momentum = beta1 * (1 - shortfall), next = beta1 * (1 - shortfall * decay);
    const double product = state->momentum_product * momentum;
    state->momentum_product = (float)product;
    state->mean_rate = (float)(rate * root * next / (1 - product * next));
    state->gradient_rate = (float)(rate * root * (1 - momentum) / (1 - product));
    state->epsilon *= (float)root;
}

/* `rates` has one for each batch of the slot, in place of the base rate; or it is NULL. */
WEIR_EVERYWHERE void weir_step_begin(weir_step_state *state, int rows, int training,
                                     const float *rates) {
    const int batch = state->position.next_batch++;
    state->batch_row = state->position.next_row;
    state->position.next_row += rows;
    if (!training) return;
    double rate = rates ? rates[batch] : state->base_rate, done = (double)state->step++;
    if (state->cosine_steps > 0)
        rate *= 0.5 + 0.5 * cos(M_PI * fmin(1.0, done / (double)state->cosine_steps));
    if (state->step < state->warmup_steps) rate *= (done + 1) / (double)state->warmup_steps;
    state->rate = (float)rate;
    state->epsilon = state->rule.epsilon;
    weir_step_correct_bias(state, rate);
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
WEIR_EVERYWHERE uint64_t weir_dropout_angle_key(uint64_t row_key) {
    return weir_random_at(row_key, 0);
}

WEIR_EVERYWHERE uint32_t weir_dropout_threshold(float rate) {
    return (uint32_t)((double)rate * 4294967296.0);
}

#endif
