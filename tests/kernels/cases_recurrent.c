/* The recurrent operation alone, forward and then back. */
#include "tests/kernels/groups.h"

enum {
    MASKED = 1 << 0,
    ZEROES_MASKED = 1 << 1,
    SEQUENCE = 1 << 2,
    READS_BACKWARDS = 1 << 3,
    WRITES_BACKWARDS = 1 << 4,
    INITIAL = 1 << 5,
    LAST_STATES = 1 << 6,
    INPUT_DROPOUT = 1 << 7,
    STATE_DROPOUT = 1 << 8,
    PER_GATE = 1 << 9,
    RECOMPUTES = 1 << 10,
    ACCUMULATES = 1 << 11,
    NO_BIAS = 1 << 12,
    NO_DX = 1 << 13,
    FROZEN_KERNEL = 1 << 14,
    FROZEN_REST = 1 << 15,
    ALL_OPTIONS = (1 << 16) - 1,
};

static const weir_cell cells[] = {WEIR_CELL_SIMPLE, WEIR_CELL_LSTM, WEIR_CELL_GRU,
                                  WEIR_CELL_GRU_RESET_BEFORE};

static weir_recurrent_args shaped(weir_cell cell, int rows, int steps, int inputs, int units) {
    return (weir_recurrent_args){
        rows, steps, inputs, units, cell, WEIR_ACTIVATION_TANH, WEIR_ACTIVATION_SIGMOID};
}

/* Of the first three rows, one is padded at the start, one at the end, and one is all masked. What
 * a masked step holds must not matter, so it is NaN. */
static float *add_mask(rig *r, const weir_recurrent_args *a) {
    float *mask = rig_classes(r, (int64_t)a->rows * a->steps, 2);
    for (int model = 0; model < r->models; model++)
        for (int64_t i = 0; i < (int64_t)a->rows * a->steps; i++) {
            const int64_t row = i / a->steps, step = i % a->steps;
            if (row < 3) rig_set(r, model, mask + i, (float)(row == (step < a->steps / 2)));
            for (int k = 0; *rig_exact(r, model, mask + i) == 0 && k < a->inputs; k++)
                rig_set(r, model, a->x + i * a->inputs + k, NAN);
        }
    return mask;
}

static float *add_factors(rig *r, const weir_recurrent_args *a, int64_t width) {
    float *factors = rig_input(r, "dropout", width * a->rows * a->draws, 0, 1.5);
    rig_coarsen(r, factors, width * a->rows * a->draws, 1.25, 0);
    return factors;
}

static int64_t width_of(const weir_recurrent_args *a) {
    return (int64_t)weir_cell_gates(a->cell) * a->units;
}

static int64_t count_biases(const weir_recurrent_args *a) {
    return (a->cell == WEIR_CELL_GRU ? 2 : 1) * width_of(a);
}

static int64_t count_states(const weir_recurrent_args *a) {
    return (int64_t)a->rows * weir_recurrent_states(a);
}

static int64_t count_outputs(const weir_recurrent_args *a) {
    return (int64_t)a->rows * (a->gives_sequence ? a->steps : 1) * a->units;
}

static weir_recurrent_args add_inputs(rig *r, weir_recurrent_args a, unsigned options) {
    rig_start(r, r->models, "cell %d, activations %d and %d, %dx%dx%d to %d, options %#x", a.cell,
              a.activation, a.gate_activation, a.rows, a.steps, a.inputs, a.units, options);
    a.draws = options & PER_GATE ? weir_cell_gates(a.cell) : 1;
    a.reads_backwards = options & READS_BACKWARDS;
    a.writes_backwards = options & WRITES_BACKWARDS;
    a.gives_sequence = options & SEQUENCE;
    a.zeroes_masked = options & ZEROES_MASKED;
    a.accumulates = options & ACCUMULATES;
    const double x_spread = 1 / sqrt(a.inputs), h_spread = 0.8 / sqrt(a.units);
    a.x = rig_input(r, "x", (int64_t)a.rows * a.steps * a.inputs, -1, 1);
    if (options & MASKED) a.mask = add_mask(r, &a);
    if (options & INPUT_DROPOUT) a.input_factors = add_factors(r, &a, a.inputs);
    if (options & STATE_DROPOUT) a.state_factors = add_factors(r, &a, a.units);
    a.kernel = rig_input(r, "kernel", a.inputs * width_of(&a), -x_spread, x_spread);
    a.recurrent_kernel = rig_input(r, "U", a.units * width_of(&a), -h_spread, h_spread);
    if (!(options & NO_BIAS)) a.bias = rig_input(r, "bias", count_biases(&a), -0.3, 0.3);
    if (options & INITIAL) a.first_states = rig_input(r, "first states", count_states(&a), -1, 1);
    return a;
}

static void add_forward(rig *r, weir_recurrent_args a, unsigned options) {
    a.y = rig_output(r, "y", count_outputs(&a));
    if (options & LAST_STATES) a.last_states = rig_output(r, "last states", count_states(&a));
    rig_add(r, (weir_op){WEIR_OP_RECURRENT, .recurrent = a});
}

/* Returns the arguments of going back. */
static weir_recurrent_args add_both_ways(rig *r, weir_recurrent_args a, unsigned options) {
    a.recomputes = options & RECOMPUTES;
    a.kept = rig_output(r, "kept", a.rows * weir_recurrent_kept_floats(&a));
    rig_leave_unchecked(r, a.kept);
    add_forward(r, a, options);
    if (!a.dy) a.dy = rig_input(r, "dy", count_outputs(&a), -1, 1);
    if (options & LAST_STATES) a.dlast_states = rig_input(r, "dlast", count_states(&a), -1, 1);
    if (!(options & NO_DX)) a.dx = rig_output(r, "dx", (int64_t)a.rows * a.steps * a.inputs);
    if (options & INITIAL) a.dfirst_states = rig_output(r, "dfirst", count_states(&a));
    if (!(options & FROZEN_KERNEL))
        a.dkernel = rig_sum(r, "dkernel", a.inputs * width_of(&a), a.accumulates);
    if (!(options & FROZEN_REST)) {
        a.drecurrent_kernel = rig_sum(r, "dU", a.units * width_of(&a), a.accumulates);
        if (a.bias) a.dbias = rig_sum(r, "dbias", count_biases(&a), a.accumulates);
    }
    rig_add(r, (weir_op){WEIR_OP_RECURRENT, .backward = true, .recurrent = a});
    return a;
}

/* Each term of a weight's gradient has been through sums of its own. */
static rig_tolerance tolerance_for(const weir_recurrent_args *a) {
    return (rig_tolerance){1e-5, rig_for_sums_of(a->rows * a->steps + a->units + 32).absolute};
}

static void check(rig *r, weir_recurrent_args a, unsigned options) {
    a = add_inputs(r, a, options);
    add_forward(r, a, options); /* As in prediction. */
    add_both_ways(r, a, options);
    rig_check(r, 1, tolerance_for(&a));
}

RIG_TEST(recurrent_cells_on_awkward_shapes) {
    static const int shapes[][4] = {{1, 1, 1, 1},  {1, 150, 2, 3}, {5, 7, 3, 8}, {7, 3, 17, 16},
                                    {3, 4, 5, 37}, {2, 2, 270, 4}, {2, 3, 1, 70}};
    r->models = 1;
    for (int c = 0; c < WEIR_COUNT(cells); c++)
        for (int i = 0; i < WEIR_COUNT(shapes); i++) {
            const int *s = shapes[i];
            check(r, shaped(cells[c], s[0], s[1], s[2], s[3]), i % 2 ? RECOMPUTES : SEQUENCE);
        }
}

RIG_TEST(recurrent_options_in_any_mix) {
    for (int i = 0; i < 64; i++) {
        r->models = 1 + (i % 5 == 0);
        check(r, shaped(cells[i % WEIR_COUNT(cells)], 5, i % 3 ? 6 : 31, 3, 5),
              weir_random_at(19, i) & ALL_OPTIONS);
    }
}

RIG_TEST(recurrent_activations) {
    r->models = 1;
    for (int i = 0; i < 2 * WEIR_ACTIVATION_AFFINE; i++)
        for (int c = 0; c < WEIR_COUNT(cells); c++) {
            weir_recurrent_args a = shaped(cells[c], 2, 3, 4, 5);
            *(i % 2 ? &a.activation : &a.gate_activation) = (weir_activation)(i / 2);
            check(r, a, SEQUENCE | INITIAL);
        }
}

/* Threads get several blocks of rows, and a GPU leaves the products with a large U to cuBLAS. */
RIG_TEST(recurrent_many_rows_and_many_units) {
    r->models = 1;
    check(r, shaped(WEIR_CELL_LSTM, 200, 6, 3, 9), MASKED | INITIAL | LAST_STATES | RECOMPUTES);
    check(r, shaped(WEIR_CELL_GRU, 131, 9, 3, 10), STATE_DROPOUT | PER_GATE | ACCUMULATES);
    check(r, shaped(WEIR_CELL_SIMPLE, 3, 3, 2, 370), SEQUENCE);
    check(r, shaped(WEIR_CELL_GRU, 4, 3, 2, 211), MASKED | SEQUENCE | RECOMPUTES);
    r->models = 2;
    check(r, shaped(WEIR_CELL_LSTM, 4, 3, 2, 183), MASKED | INITIAL | INPUT_DROPOUT | PER_GATE);
}

static void assert_same_bits(const rig *r, const float *a, const float *b, int64_t count) {
    assert_int_equal(rig_digest(r, a, count), rig_digest(r, b, count));
}

RIG_TEST(recurrent_recomputation_changes_no_bit) {
    r->models = 1;
    for (int c = 0; c < WEIR_COUNT(cells); c++) {
        const unsigned options = SEQUENCE | INITIAL | (c % 2 ? MASKED : STATE_DROPOUT | PER_GATE);
        weir_recurrent_args a = add_inputs(r, shaped(cells[c], 13, 41, 3, 18), options);
        const weir_recurrent_args kept = add_both_ways(r, a, options);
        a.dy = kept.dy;
        const weir_recurrent_args again = add_both_ways(r, a, options | RECOMPUTES);
        assert_true(10 * weir_recurrent_kept_floats(&again) < weir_recurrent_kept_floats(&kept));
        rig_run(r, 1);
        assert_same_bits(r, kept.dx, again.dx, (int64_t)a.rows * a.steps * a.inputs);
        assert_same_bits(r, kept.dfirst_states, again.dfirst_states, count_states(&a));
        assert_same_bits(r, kept.dkernel, again.dkernel, a.inputs * width_of(&a));
        assert_same_bits(r, kept.drecurrent_kernel, again.drecurrent_kernel,
                         a.units * width_of(&a));
        assert_same_bits(r, kept.dbias, again.dbias, count_biases(&a));
    }
}

const struct CMUnitTest recurrent_cases[] = {
    cmocka_unit_test(recurrent_cells_on_awkward_shapes),
    cmocka_unit_test(recurrent_options_in_any_mix),
    cmocka_unit_test(recurrent_activations),
    cmocka_unit_test(recurrent_many_rows_and_many_units),
    cmocka_unit_test(recurrent_recomputation_changes_no_bit),
    {0},
};
