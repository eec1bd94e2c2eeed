/* What a recurrent cell does with one vector of one row's units, in both directions. A gate is kept
 * as whichever of its input and its output gives its slope. */
#ifndef WEIR_KERNELS_CPU_VECTOR_CELLS_H
#define WEIR_KERNELS_CPU_VECTOR_CELLS_H

#include "kernels/cpu/vector/activation.h"

/* One row in one step. Each pointer is to runs of `units` floats. */
typedef struct cell_row {
    int64_t units;
    weir_activation activation, gate_activation;
    float *sums; /* Going back, their gradients. */
    float *gates;
    const float *before; /* The states. */
    float *after;        /* May be `before`. */
    float *dstates;      /* Of those after, and then of those before, as far as U has no part. */
} cell_row;

static __attribute__((noinline)) vec rare_activation(weir_activation kind, vec x) {
    return activate(kind, x);
}

static __attribute__((noinline)) vec rare_slope(weir_activation kind, vec known) {
    return slope(kind, known);
}

INLINE vec cell_activation(weir_activation kind, vec x) {
    if (kind == WEIR_ACTIVATION_SIGMOID) return activate(WEIR_ACTIVATION_SIGMOID, x);
    if (kind == WEIR_ACTIVATION_TANH) return activate(WEIR_ACTIVATION_TANH, x);
    if (kind == WEIR_ACTIVATION_RELU) return activate(WEIR_ACTIVATION_RELU, x);
    return rare_activation(kind, x);
}

INLINE vec cell_slope(weir_activation kind, vec known) {
    if (kind == WEIR_ACTIVATION_SIGMOID) return slope(WEIR_ACTIVATION_SIGMOID, known);
    if (kind == WEIR_ACTIVATION_TANH) return slope(WEIR_ACTIVATION_TANH, known);
    if (kind == WEIR_ACTIVATION_RELU) return slope(WEIR_ACTIVATION_RELU, known);
    return rare_slope(kind, known);
}

/* In a function of `r`, `at` and `lanes`: that vector of a run. */
#define GET(buffer, run) vec_load(r.buffer + (run)*r.units + at, lanes)
#define PUT(buffer, run, value) vec_store(r.buffer + (run)*r.units + at, value, lanes)

INLINE vec keep_gate(cell_row r, int run, weir_activation kind, vec sum, int64_t at, int lanes) {
    const vec value = cell_activation(kind, sum);
    PUT(gates, run, weir_slope_needs_x(kind) ? sum : value);
    return value;
}

INLINE vec open_gate(cell_row r, int run, int64_t at, int lanes) {
    return keep_gate(r, run, r.gate_activation, GET(sums, run), at, lanes);
}

typedef struct gate {
    vec value, slope;
} gate;

INLINE gate kept_gate(cell_row r, int run, weir_activation kind, int64_t at, int lanes) {
    const vec known = GET(gates, run);
    return (gate){weir_slope_needs_x(kind) ? rare_activation(kind, known) : known,
                  cell_slope(kind, known)};
}

INLINE void simple_forward(cell_row r, int64_t at, int lanes) {
    PUT(after, 0, keep_gate(r, 0, r.activation, GET(sums, 0), at, lanes));
}

INLINE void simple_backward(cell_row r, int64_t at, int lanes) {
    PUT(sums, 0, GET(dstates, 0) * kept_gate(r, 0, r.activation, at, lanes).slope);
    PUT(dstates, 0, (vec){0});
}

INLINE void lstm_carry(cell_row r, int64_t at, int lanes) {
    const vec input = open_gate(r, 0, at, lanes), forget = open_gate(r, 1, at, lanes);
    const vec candidate = keep_gate(r, 2, r.activation, GET(sums, 2), at, lanes);
    PUT(after, 1, forget * GET(before, 1) + input * candidate);
}

INLINE void lstm_output(cell_row r, int64_t at, int lanes) {
    PUT(after, 0, open_gate(r, 3, at, lanes) * cell_activation(r.activation, GET(after, 1)));
}

INLINE void lstm_backward(cell_row r, int64_t at, int lanes) {
    const vec c = GET(after, 1), shown = cell_activation(r.activation, c), dh = GET(dstates, 0);
    const gate input = kept_gate(r, 0, r.gate_activation, at, lanes),
               forget = kept_gate(r, 1, r.gate_activation, at, lanes),
               candidate = kept_gate(r, 2, r.activation, at, lanes),
               output = kept_gate(r, 3, r.gate_activation, at, lanes);
    const vec shown_slope = cell_slope(r.activation, weir_slope_needs_x(r.activation) ? c : shown);
    const vec dc = GET(dstates, 1) + dh * output.value * shown_slope;
    PUT(sums, 0, dc * (candidate.value * input.slope));
    PUT(sums, 1, dc * (GET(before, 1) * forget.slope));
    PUT(sums, 2, dc * (input.value * candidate.slope));
    PUT(sums, 3, dh * (shown * output.slope));
    PUT(dstates, 0, (vec){0});
    PUT(dstates, 1, dc * forget.value);
}

INLINE void gru_reset_after(cell_row r, int64_t at, int lanes) {
    const vec recurrent = GET(sums, 3);
    PUT(gates, 3, recurrent);
    PUT(sums, 2, GET(sums, 2) + open_gate(r, 1, at, lanes) * recurrent);
}

INLINE void gru_reset_before(cell_row r, int64_t at, int lanes) {
    PUT(gates, 3, open_gate(r, 1, at, lanes) * GET(before, 0));
}

INLINE void gru_update(cell_row r, int64_t at, int lanes) {
    const vec update = open_gate(r, 0, at, lanes);
    const vec candidate = keep_gate(r, 2, r.activation, GET(sums, 2), at, lanes);
    PUT(after, 0, update * GET(before, 0) + (1 - update) * candidate);
}

INLINE void gru_update_backward(cell_row r, int64_t at, int lanes) {
    const gate update = kept_gate(r, 0, r.gate_activation, at, lanes),
               candidate = kept_gate(r, 2, r.activation, at, lanes);
    const vec dh = GET(dstates, 0);
    PUT(sums, 0, dh * (GET(before, 0) - candidate.value) * update.slope);
    PUT(sums, 2, dh * (1 - update.value) * candidate.slope);
    PUT(dstates, 0, dh * update.value);
}

INLINE void gru_reset_after_backward(cell_row r, int64_t at, int lanes) {
    const gate reset = kept_gate(r, 1, r.gate_activation, at, lanes);
    const vec dcandidate = GET(sums, 2);
    PUT(sums, 1, dcandidate * GET(gates, 3) * reset.slope);
    PUT(sums, 3, dcandidate * reset.value);
}

/* The fourth sum holds the gradient of the h that has been reset. */
INLINE void gru_reset_before_backward(cell_row r, int64_t at, int lanes) {
    const gate reset = kept_gate(r, 1, r.gate_activation, at, lanes);
    const vec dreset_state = GET(sums, 3);
    PUT(sums, 1, dreset_state * GET(before, 0) * reset.slope);
    PUT(dstates, 0, GET(dstates, 0) + dreset_state * reset.value);
}

#undef GET
#undef PUT

#endif
