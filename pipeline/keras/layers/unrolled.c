/* A recurrent cell written out step by step. This takes any activation that a layer may have, and
 * is several times slower than the fused operation. */
#include <stdlib.h>

#include "pipeline/keras/layers/arithmetic.h"
#include "pipeline/keras/layers/recurrent.h"

enum { MOST_GATES = 4 };

typedef struct gates {
    int items[MOST_GATES];
} gates;

typedef struct unrolling {
    weir_call *call;
    const weir_keras_cell *cell;
    gates kept;         /* What the recurrent dropout multiplies the state by, for each gate. */
    int recurrent_bias; /* Only a GRU that resets after its product has one. */
    int states[2];
} unrolling;

static int add(weir_call *call, int a, int b) { return weir_call_binary(call, a, b, "add"); }
static int multiply(weir_call *call, int a, int b) {
    return weir_call_binary(call, a, b, "multiply");
}

static int activate(weir_call *call, int x, const char *name, const char *preset) {
    const json_t *given = weir_call_argument(call, name);
    return given ? weir_call_activate(call, x, given) : weir_call_unary(call, x, "%s", preset);
}

static int output_of(weir_call *call, int x) { return activate(call, x, "activation", "tanh"); }
static int gate_of(weir_call *call, int a, int b) {
    return activate(call, add(call, a, b), "recurrent_activation", "sigmoid");
}

/* Each gate's own columns of the product of its `x` and the kernel. There may be no `bias`. */
static gates project(const unrolling *self, gates x, int kernel, int bias) {
    const int count = self->cell->gates;
    gates parts = {0};
    for (int i = 0, first = WEIR_NO_TENSOR; i < count; i++) {
        if (i == 0 || x.items[i] != x.items[i - 1]) {
            first = weir_call_binary(self->call, x.items[i], kernel, "dense:%d:pointwise:nobias",
                                     count * self->cell->units);
            if (bias != WEIR_NO_TENSOR) first = add(self->call, first, bias);
            if (count > 1) first = weir_call_unary(self->call, first, "split:%d", count);
        }
        parts.items[i] = first == WEIR_NO_TENSOR ? first : first + i;
    }
    return parts;
}

/* A draw holds for all of a sequence's steps. */
static gates dropped(const unrolling *self, int x, double rate) {
    gates each = {{x, x, x, x}};
    for (int i = 0; rate > 0 && i < self->cell->gates; i++)
        each.items[i] = i > 0 && !self->cell->drops_by_gate
                            ? each.items[0]
                            : weir_call_unary(self->call, x, "dropout:%.9g:spatial", rate);
    return each;
}

static gates from_state(const unrolling *self, int state) {
    gates each = {{state, state, state, state}};
    for (int i = 0; self->cell->recurrent_dropout > 0 && i < self->cell->gates; i++)
        each.items[i] = multiply(self->call, state, self->kept.items[i]);
    return project(self, each, self->cell->recurrent_kernel, self->recurrent_bias);
}

/* `in` is the input's share of each gate. */
static void take_step(const unrolling *self, const int *in, int *states) {
    weir_call *call = self->call;
    const int h = self->states[0];
    const gates shares = from_state(self, h);
    const int *own = shares.items;
    if (self->cell->kind == WEIR_KERAS_SIMPLE_RNN) {
        states[0] = output_of(call, add(call, in[0], own[0]));
        return;
    }
    const int first = gate_of(call, in[0], own[0]), second = gate_of(call, in[1], own[1]);
    if (self->cell->kind == WEIR_KERAS_LSTM) {
        const int added = multiply(call, first, output_of(call, add(call, in[2], own[2])));
        states[1] = add(call, multiply(call, second, self->states[1]), added);
        const int shown = gate_of(call, in[3], own[3]);
        states[0] = multiply(call, shown, output_of(call, states[1]));
        return;
    }
    const int reset = self->cell->resets_before
                          ? from_state(self, multiply(call, second, h)).items[2]
                          : multiply(call, second, own[2]);
    const int candidate = output_of(call, add(call, in[2], reset));
    const int change = multiply(call, first, weir_call_binary(call, h, candidate, "subtract"));
    states[0] = add(call, candidate, change);
}

static int filled_state(const unrolling *self, double value) {
    return weir_call_with_rows(self->call,
                               weir_call_filled(self->call, weir_vector(self->cell->units), value));
}

/* Returns the inputs' share of each gate, for all of the steps. */
static gates begin(unrolling *self, weir_keras_sequence sequence, int zeros) {
    weir_call *call = self->call;
    const weir_keras_cell *cell = self->cell;
    int bias = cell->has_bias ? cell->bias : WEIR_NO_TENSOR;
    if (weir_call_shape(call, bias).rank == 2) {
        const int width = cell->gates * cell->units;
        const int both =
            weir_call_reshape(call, weir_call_with_rows(call, bias), weir_vector(2 * width));
        self->recurrent_bias = weir_call_slice(call, both, 0, width, width, 1);
        bias = weir_call_reshape(call, weir_call_slice(call, both, 0, 0, width, 1),
                                 (weir_shape){2, {1, width}});
    }
    for (int i = 0; i < cell->state_count; i++)
        self->states[i] = sequence.state_count > 0 ? sequence.states[i] : zeros;
    if (cell->recurrent_dropout > 0)
        self->kept = dropped(self, filled_state(self, 1), cell->recurrent_dropout);
    return project(self, dropped(self, sequence.x, cell->dropout), cell->kernel, bias);
}

/* `in` has each gate's tensor for each step. The first gate's give way to the outputs. */
static int go_along(unrolling *self, weir_keras_sequence sequence, int *const *in, const int *masks,
                    int zeros) {
    weir_call *call = self->call;
    const weir_keras_cell *cell = self->cell;
    const int steps = weir_call_shape(call, sequence.x).sizes[0];
    int y = zeros;
    for (int i = 0; i < steps && weir_call_may_unroll(call); i++) {
        const int step = cell->goes_backwards ? steps - 1 - i : i;
        int shares[MOST_GATES] = {0}, states[2] = {0};
        for (int gate = 0; gate < cell->gates; gate++) shares[gate] = in[gate][step];
        take_step(self, shares, states);
        const int output = *states;
        for (int j = 0; j < cell->state_count; j++)
            self->states[j] =
                masks ? weir_call_where(call, masks[step], states[j], self->states[j]) : states[j];
        y = !masks                      ? output
            : sequence.zeros_masked     ? weir_call_binary(call, output, masks[step], "mask")
            : sequence.state_count == 0 ? *self->states
                                        : weir_call_where(call, masks[step], output, y);
        in[0][step] = y;
    }
    if (!weir_call_may_unroll(call)) return WEIR_NO_TENSOR;
    if (!cell->returns_sequences) return y;
    y = weir_call_join_steps(call, in[0], steps);
    return cell->goes_backwards == sequence.flips
               ? y
               : weir_call_slice(call, y, 0, steps - 1, steps, -1);
}

void weir_call_unroll(weir_call *call, const weir_keras_cell *cell, weir_keras_sequence sequence,
                      int *results) {
    unrolling self = {call, cell, .recurrent_bias = WEIR_NO_TENSOR};
    /* Constants take their rows from this one number. */
    call->inputs = (weir_tensors){1, {weir_call_reduce(call, sequence.x, "sum", ~0U, false)}};
    const int zeros = filled_state(&self, 0), steps = weir_call_shape(call, sequence.x).sizes[0];
    const gates shares = begin(&self, sequence, zeros);
    int *in[MOST_GATES] = {0}, *masks = NULL;
    bool is_whole = true;
    for (int i = 0; i < cell->gates; i++)
        is_whole &= (in[i] = weir_call_split_steps(call, shares.items[i])) != NULL;
    if (sequence.mask != WEIR_NO_TENSOR) {
        const int column = weir_call_reshape(call, sequence.mask, (weir_shape){2, {steps, 1}});
        is_whole &= (masks = weir_call_split_steps(call, column)) != NULL;
    }
    results[0] = is_whole && *in ? go_along(&self, sequence, in, masks, zeros) : WEIR_NO_TENSOR;
    for (int i = 0; i < cell->state_count; i++) results[1 + i] = self.states[i];
    for (int i = 0; i < cell->gates; i++) free(in[i]);
    free(masks);
}
