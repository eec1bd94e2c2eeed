/* A recurrent layer in ONNX. Its operators LSTM, GRU and RNN are the fastest, but they know no mask
 * and few activations, so any other layer is spelt out as the body of a Scan. Both work on
 * sequences whose first axis is the step. */
#include "pipeline/graph/ops/recurrent.h"

typedef weir_onnx_value value;

/* A value with no name is one that the layer lacks. */
typedef struct recurrence {
    weir_onnx *onnx;
    weir_recurrent_args a;
    int state_count;
    value x, mask, kernel, recurrent_kernel, bias;
    value states[2]; /* The first ones, and then the last. */
    value outputs, last_output;
} recurrence;

static bool has(value given) { return *given.name != '\0'; }

static value on_axis(weir_onnx *onnx, const char *op, value x, int axis) {
    return weir_onnx_binary(onnx, op, x, weir_onnx_integer_list(onnx, axis));
}

static value swap_rows_and_steps(weir_onnx *onnx, value x) {
    return weir_onnx_transpose(onnx, x, (int[]){1, 0, 2}, 3);
}

static value reverse_steps(weir_onnx *onnx, value x) {
    return weir_onnx_slice(onnx, x, 0, -1, INT64_MIN, -1);
}

static value in_reading_order(const recurrence *r, value x) {
    x = swap_rows_and_steps(r->onnx, x);
    return r->a.reads_backwards ? reverse_steps(r->onnx, x) : x;
}

static value gate_of(const recurrence *r, value all, int64_t gate) {
    return weir_onnx_slice(r->onnx, all, -1, gate * r->a.units, (gate + 1) * r->a.units, 1);
}

static value concat(weir_onnx *onnx, const value *parts, int count) {
    weir_onnx_begin(onnx, "Concat", parts[0]);
    for (int i = 1; i < count; i++) weir_onnx_and(onnx, parts[i]);
    weir_onnx_set_int(onnx, "axis", -1);
    return weir_onnx_end(onnx);
}

static value zeros_like(weir_onnx *onnx, value x) {
    return weir_onnx_unary(onnx, "ConstantOfShape", weir_onnx_unary(onnx, "Shape", x));
}

/* ONNX's own operators. */

static char *activation_name(weir_activation activation) {
    return activation == WEIR_ACTIVATION_TANH      ? "Tanh"
           : activation == WEIR_ACTIVATION_SIGMOID ? "Sigmoid"
           : activation == WEIR_ACTIVATION_RELU    ? "Relu"
                                                   : NULL;
}

/* ONNX has an LSTM's output gate second. */
static value in_onnx_order(const recurrence *r, value weight) {
    static const int order[] = {0, 3, 1, 2};
    if (r->a.cell != WEIR_CELL_LSTM) return weight;
    value gates[WEIR_COUNT(order)];
    for (int i = 0; i < WEIR_COUNT(order); i++) gates[i] = gate_of(r, weight, order[i]);
    return concat(r->onnx, gates, WEIR_COUNT(order));
}

static value operator_matrix(const recurrence *r, value weight) {
    weight = weir_onnx_transpose(r->onnx, in_onnx_order(r, weight), (int[]){1, 0}, 2);
    return on_axis(r->onnx, "Unsqueeze", weight, 0);
}

/* It has one bias for x and one for h, side by side. */
static value operator_bias(const recurrence *r) {
    weir_onnx *onnx = r->onnx;
    value bias = in_onnx_order(r, r->bias);
    if (r->a.cell != WEIR_CELL_GRU) bias = concat(onnx, (value[]){bias, zeros_like(onnx, bias)}, 2);
    return weir_onnx_binary(onnx, "Reshape", bias, weir_onnx_integers(onnx, (int64_t[]){1, -1}, 2));
}

static void write_operator(recurrence *r) {
    enum { W, R, B, SEQUENCE_LENGTHS, INITIAL_H, MOST_INPUTS = INITIAL_H + 2 };
    weir_onnx *onnx = r->onnx;
    const weir_cell cell = r->a.cell;
    const bool is_simple = cell == WEIR_CELL_SIMPLE, is_gru = cell >= WEIR_CELL_GRU;
    value inputs[MOST_INPUTS] = {0};
    inputs[W] = operator_matrix(r, r->kernel);
    inputs[R] = operator_matrix(r, r->recurrent_kernel);
    if (has(r->bias)) inputs[B] = operator_bias(r);
    for (int i = 0; i < r->state_count && has(r->states[i]); i++)
        inputs[INITIAL_H + i] = on_axis(onnx, "Unsqueeze", r->states[i], 0);
    char *const activations[] = {activation_name(r->a.gate_activation),
                                 activation_name(r->a.activation),
                                 activation_name(r->a.activation)};
    weir_onnx_begin(onnx, is_simple ? "RNN" : is_gru ? "GRU" : "LSTM", r->x);
    for (int i = 0; i < INITIAL_H + r->state_count; i++) weir_onnx_and(onnx, inputs[i]);
    weir_onnx_set_int(onnx, "hidden_size", r->a.units);
    weir_onnx_set_texts(onnx, "activations", activations + is_simple, is_simple ? 1 : 3 - is_gru);
    if (is_gru) weir_onnx_set_int(onnx, "linear_before_reset", cell == WEIR_CELL_GRU);
    r->outputs = weir_onnx_give(onnx);
    if (r->state_count == 2) r->states[0] = weir_onnx_give(onnx);
    r->states[r->state_count - 1] = weir_onnx_end(onnx);
    if (r->a.gives_sequence) r->outputs = on_axis(onnx, "Squeeze", r->outputs, 1);
    for (int i = 0; i < r->state_count; i++)
        r->states[i] = on_axis(onnx, "Squeeze", r->states[i], 0);
    r->last_output = r->states[0];
}

/* A Scan. */

static value add(const recurrence *r, value a, value b) {
    return has(b) ? weir_onnx_binary(r->onnx, "Add", a, b) : a;
}

static value times(const recurrence *r, value a, value b) {
    return weir_onnx_binary(r->onnx, "Mul", a, b);
}

static value activate(const recurrence *r, value x) {
    return weir_export_activation(r->onnx, r->a.activation, x);
}

static value open_gate(const recurrence *r, value sums, int gate) {
    return weir_export_activation(r->onnx, r->a.gate_activation, gate_of(r, sums, gate));
}

/* A GRU's bias has a row for x and one for h. */
static value bias_of(const recurrence *r, int row) {
    if (r->a.cell != WEIR_CELL_GRU || !has(r->bias)) return row == 0 ? r->bias : (value){""};
    return weir_onnx_slice(r->onnx, r->bias, 0, row, row + 1, 1);
}

/* Takes the states through one step. */
static void write_cell(const recurrence *r, value of_x, value *states) {
    weir_onnx *onnx = r->onnx;
    const value h = states[0], product = weir_onnx_binary(onnx, "MatMul", h, r->recurrent_kernel);
    const value of_h = add(r, product, bias_of(r, 1)), sums = add(r, of_x, of_h);
    if (r->a.cell == WEIR_CELL_SIMPLE) {
        states[0] = activate(r, sums);
        return;
    }
    const value first = open_gate(r, sums, 0), second = open_gate(r, sums, 1);
    if (r->a.cell == WEIR_CELL_LSTM) {
        const value taken = times(r, first, activate(r, gate_of(r, sums, 2)));
        states[1] = add(r, times(r, second, states[1]), taken);
        const value output = open_gate(r, sums, 3);
        states[0] = times(r, output, activate(r, states[1]));
        return;
    }
    value reset = times(r, second, r->a.cell == WEIR_CELL_GRU ? gate_of(r, of_h, 2) : h);
    if (r->a.cell != WEIR_CELL_GRU)
        reset = weir_onnx_binary(onnx, "MatMul", reset, gate_of(r, r->recurrent_kernel, 2));
    const value candidate = activate(r, add(r, gate_of(r, of_x, 2), reset));
    const value rest = weir_onnx_binary(onnx, "Sub", weir_onnx_float(onnx, 1), first);
    const value taken = times(r, rest, candidate);
    states[0] = add(r, times(r, first, h), taken);
}

static value where(weir_onnx *onnx, value condition, value yes, value no) {
    weir_onnx_begin(onnx, "Where", condition);
    weir_onnx_and(onnx, yes);
    weir_onnx_and(onnx, no);
    return weir_onnx_end(onnx);
}

static value take_row(weir_onnx *onnx, int width) {
    const value name = weir_onnx_named("step_%d", ++onnx->unnamed);
    return weir_onnx_input(onnx, name.name, WEIR_ONNX_FLOAT, (weir_onnx_shape){1, {width}});
}

static void give_row(weir_onnx *onnx, value x, int width) {
    weir_onnx_output(onnx, weir_onnx_unary(onnx, "Identity", x).name, WEIR_ONNX_FLOAT,
                     (weir_onnx_shape){1, {width}});
}

/* It carries the states and the last output from step to step. */
static void write_body(const recurrence *r) {
    weir_onnx *onnx = r->onnx;
    const int count = r->state_count, units = r->a.units;
    value before[3] = {0}, after[3] = {0};
    weir_onnx_begin_body(onnx);
    for (int i = 0; i <= count; i++) after[i] = before[i] = take_row(onnx, units);
    write_cell(r, take_row(onnx, weir_cell_gates(r->a.cell) * units), after);
    after[count] = after[0];
    if (has(r->mask)) {
        const value is_real = weir_onnx_cast(onnx, take_row(onnx, 1), WEIR_ONNX_BOOL);
        if (r->a.zeroes_masked) before[count] = weir_onnx_float(onnx, 0);
        for (int i = 0; i <= count; i++) after[i] = where(onnx, is_real, after[i], before[i]);
    }
    for (int i = 0; i <= count; i++) give_row(onnx, after[i], units);
    give_row(onnx, after[count], units);
    weir_onnx_end_body(onnx);
}

static void write_scan(recurrence *r) {
    weir_onnx *onnx = r->onnx;
    const value product = weir_onnx_binary(onnx, "MatMul", r->x, r->kernel);
    const value of_x = add(r, product, bias_of(r, 0));
    const value first_step = weir_onnx_binary(onnx, "Gather", of_x, weir_onnx_integer(onnx, 0));
    const value zeros = zeros_like(onnx, gate_of(r, first_step, 0));
    write_body(r);
    weir_onnx_begin(onnx, "Scan", has(r->states[0]) ? r->states[0] : zeros);
    if (r->state_count == 2) weir_onnx_and(onnx, has(r->states[1]) ? r->states[1] : zeros);
    weir_onnx_and(onnx, zeros);
    weir_onnx_and(onnx, of_x);
    if (has(r->mask)) weir_onnx_and(onnx, r->mask);
    weir_onnx_set_int(onnx, "num_scan_inputs", 1 + has(r->mask));
    weir_onnx_set_body(onnx);
    for (int i = 0; i < r->state_count; i++) r->states[i] = weir_onnx_give(onnx);
    r->last_output = weir_onnx_give(onnx);
    r->outputs = weir_onnx_end(onnx);
}

weir_onnx_value weir_recurrent_to_onnx(weir_exporter *to, const weir_node *node) {
    weir_onnx *onnx = to->onnx;
    const int weights = weir_node_first_weight(node), first = weir_recurrent_first_state(node);
    recurrence r = {onnx, weir_recurrent_args_of(node)};
    r.state_count = weir_recurrent_states(&r.a) / r.a.units;
    r.x = in_reading_order(&r, weir_export_x(to, 0, WEIR_LAYOUT_OURS));
    if (weir_node_flag(node, WEIR_RECURRENT_MASKED))
        r.mask = in_reading_order(
            &r, on_axis(onnx, "Unsqueeze", weir_export_x(to, 1, WEIR_LAYOUT_OURS), 2));
    for (int i = first; i < weights; i++)
        r.states[i - first] = weir_export_x(to, i, WEIR_LAYOUT_OURS);
    r.kernel = weir_export_x(to, weights, WEIR_LAYOUT_OURS);
    r.recurrent_kernel = weir_export_x(to, weights + 1, WEIR_LAYOUT_OURS);
    if (node->input_count > weights + 2) r.bias = weir_export_x(to, weights + 2, WEIR_LAYOUT_OURS);
    if (has(r.mask) || !activation_name(r.a.activation) || !activation_name(r.a.gate_activation))
        write_scan(&r);
    else
        write_operator(&r);
    for (int i = 1; i < node->output_count; i++) weir_export_y(to, i, r.states[i - 1]);
    if (!r.a.gives_sequence) return r.last_output;
    return swap_rows_and_steps(onnx,
                               r.a.writes_backwards ? reverse_steps(onnx, r.outputs) : r.outputs);
}
