#include "pipeline/graph/ops/recurrent.h"

enum { X, MASK };
enum { KERNEL, RECURRENT_KERNEL, BIAS }; /* After the data. */

#define FLAG(node, NAME) weir_node_flag(node, WEIR_RECURRENT_##NAME)

weir_recurrent_args weir_recurrent_args_of(const weir_node *node) {
    const double *attributes = node->layer.attributes;
    const weir_cell cell =
        FLAG(node, RESET_BEFORE) ? WEIR_CELL_GRU_RESET_BEFORE : node->layer.def->variant;
    return (weir_recurrent_args){
        .steps = node->in.sizes[0],
        .inputs = node->in.sizes[1],
        .units = (int)attributes[WEIR_RECURRENT_UNITS],
        .cell = cell,
        .activation = (weir_activation)attributes[WEIR_RECURRENT_ACTIVATION],
        .gate_activation = (weir_activation)attributes[WEIR_RECURRENT_GATE_ACTIVATION],
        .draws = FLAG(node, PER_GATE) || FLAG(node, STATE_DROPOUT) ? weir_cell_gates(cell) : 1,
        .reads_backwards = FLAG(node, BACKWARDS),
        .writes_backwards = FLAG(node, BACKWARDS) && FLAG(node, ALIGNED),
        .gives_sequence = FLAG(node, SEQUENCES),
        .zeroes_masked = FLAG(node, ZERO_MASKED),
    };
}

static int count_states(const weir_recurrent_args *args) {
    return weir_recurrent_states(args) / args->units;
}

static weir_status check_vector(const weir_inference *in, int input, int length, const char *what,
                                weir_error *err) {
    const weir_shape shape = weir_infer_input(in, input)->shape;
    if (weir_shapes_equal(shape, weir_vector(length))) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE, "its %s must be %d values, and not %s", what, length,
                     weir_shape_text(shape).text);
}

static weir_status check_data(const weir_inference *in, const weir_node *node, weir_error *err) {
    if (node->in.rank != 2)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "it needs a sequence of steps by channels, but gets %s",
                         weir_shape_text(node->in).text);
    if (FLAG(node, BIDIRECTIONAL))
        return weir_fail(err, WEIR_ERR_USAGE, "one node goes in only one direction");
    if (FLAG(node, MASKED)) WEIR_TRY(check_vector(in, MASK, node->in.sizes[0], "mask", err));
    for (int i = weir_recurrent_first_state(node); i < weir_node_first_weight(node); i++)
        WEIR_TRY(check_vector(in, i, (int)node->layer.attributes[WEIR_RECURRENT_UNITS],
                              "initial state", err));
    return WEIR_OK;
}

static weir_status infer(weir_inference *in, const weir_node *node, weir_error *err) {
    WEIR_TRY(check_data(in, node, err));
    const weir_recurrent_args a = weir_recurrent_args_of(node);
    const int width = weir_cell_gates(a.cell) * a.units;
    const weir_initializer orthogonal = {.spread = 1, .pattern = WEIR_START_ORTHOGONAL};
    const weir_initializer bias = {.pattern = a.cell == WEIR_CELL_LSTM ? WEIR_START_FORGET_BIAS
                                                                       : WEIR_START_INDEPENDENT};
    WEIR_TRY(weir_infer_weight(in, "kernel", WEIR_TENSOR_PARAMETER,
                               (weir_shape){2, {a.inputs, width}}, weir_glorot(a.inputs, width),
                               err));
    WEIR_TRY(weir_infer_weight(in, "recurrent_kernel", WEIR_TENSOR_PARAMETER,
                               (weir_shape){2, {a.units, width}}, orthogonal, err));
    if (!FLAG(node, NO_BIAS))
        WEIR_TRY(weir_infer_weight(
            in, "bias", WEIR_TENSOR_PARAMETER,
            a.cell == WEIR_CELL_GRU ? (weir_shape){2, {2, width}} : weir_vector(width), bias, err));
    WEIR_TRY(weir_infer_output(
        in, a.gives_sequence ? (weir_shape){2, {a.steps, a.units}} : weir_vector(a.units), err));
    for (int i = 0; FLAG(node, STATES) && i < count_states(&a); i++)
        WEIR_TRY(weir_infer_output(in, weir_vector(a.units), err));
    return WEIR_OK;
}

static float *scratch_rows(weir_lowering *to, int width) {
    return weir_lower_scratch(to, (int64_t)to->rows * width * (int)sizeof(float));
}

/* Dropout of ones. Both directions draw it afresh, since that costs next to nothing. */
static float *draw_factors(weir_lowering *to, int width, int layer, const float *rate) {
    float *factors = scratch_rows(to, width);
    weir_lower_add(to, (weir_op){WEIR_OP_COPY, .copy = {to->rows, width, width, 0, width, 0,
                                                        .fill = 1, .to = factors}});
    weir_lower_add(
        to, (weir_op){WEIR_OP_DROPOUT, .dropout = {to->rows, width, layer, to->first_row,
                                                   .rate = rate, .x = factors, .y = factors}});
    return factors;
}

/* The operation has an LSTM's two states side by side, and the graph has them apart. A state that
 * is NULL stands for zeros. */
static const float *join_states(weir_lowering *to, const weir_recurrent_args *a, const float *h,
                                const float *c) {
    if (count_states(a) == 1 || (!h && !c)) return h;
    float *both = scratch_rows(to, 2 * a->units);
    for (int i = 0; i < 2; i++)
        weir_lower_add(
            to, (weir_op){WEIR_OP_COPY, .copy = {to->rows, a->units, a->units, 0, 2 * a->units,
                                                 i * a->units, .from = i ? c : h, .to = both}});
    return both;
}

static void part_states(weir_lowering *to, int units, const float *both, float *const parts[2]) {
    for (int i = 0; i < 2; i++)
        if (parts[i])
            weir_lower_add(
                to, (weir_op){WEIR_OP_COPY, .copy = {to->rows, units, 2 * units, i * units, units,
                                                     0, .from = both, .to = parts[i]}});
}

/* Adds the operation, which writes `*result`, and then takes the states apart from that. */
static void add_with_states(weir_lowering *to, weir_op *op, float **result, float *const parts[2]) {
    const bool has_two = count_states(&op->recurrent) == 2 && (parts[0] || parts[1]);
    *result = has_two ? scratch_rows(to, 2 * op->recurrent.units) : parts[0];
    weir_lower_add(to, *op);
    if (has_two) part_states(to, op->recurrent.units, *result, parts);
}

/* With all that both directions read. */
static weir_op op_of(weir_lowering *to, const weir_node *node) {
    const int weights = weir_node_first_weight(node), first = weir_recurrent_first_state(node);
    const int number = (int)(node - to->graph->nodes);
    weir_recurrent_args a = weir_recurrent_args_of(node);
    a.rows = to->rows;
    a.recomputes = weir_lower_recomputes(to);
    a.x = weir_lower_x(to, X);
    if (FLAG(node, MASKED)) a.mask = weir_lower_x(to, MASK);
    if (to->training && FLAG(node, DROPOUT))
        a.input_factors = draw_factors(to, a.draws * a.inputs, number, weir_lower_setting(to));
    if (to->training && FLAG(node, STATE_DROPOUT))
        a.state_factors =
            draw_factors(to, a.draws * a.units, -1 - number, weir_lower_second_setting(to));
    a.kernel = weir_lower_x(to, weights + KERNEL);
    a.recurrent_kernel = weir_lower_x(to, weights + RECURRENT_KERNEL);
    a.bias = weir_lower_x(to, weights + BIAS);
    if (FLAG(node, INITIAL))
        a.first_states = join_states(to, &a, weir_lower_x(to, first), weir_lower_x(to, first + 1));
    a.kept = weir_lower_saved(to, 0, a.rows * weir_recurrent_kept_floats(&a) * (int)sizeof(float));
    return (weir_op){WEIR_OP_RECURRENT, .recurrent = a};
}

static void forward(weir_lowering *to, const weir_node *node) {
    weir_op op = op_of(to, node);
    float *last[2] = {0};
    op.recurrent.y = weir_lower_y(to, 0);
    for (int i = 1; i < node->output_count; i++) last[i - 1] = weir_lower_y(to, i);
    add_with_states(to, &op, &op.recurrent.last_states, last);
}

static void gradient(weir_lowering *to, const weir_node *node) {
    const int weights = weir_node_first_weight(node), first = weir_recurrent_first_state(node);
    weir_op op = op_of(to, node);
    weir_recurrent_args *a = &op.recurrent;
    float *dlast[2] = {0}, *dfirst[2] = {0};
    op.backward = true;
    a->accumulates = weir_lower_offer_to_accumulate(to);
    a->dy = weir_lower_dy(to, 0);
    for (int i = 1; i < node->output_count; i++) dlast[i - 1] = weir_lower_dy(to, i);
    a->dlast_states = join_states(to, a, dlast[0], dlast[1]);
    a->dx = weir_lower_dx(to, X);
    for (int i = first; i < weights; i++) dfirst[i - first] = weir_lower_dx(to, i);
    a->dkernel = weir_lower_dx(to, weights + KERNEL);
    a->drecurrent_kernel = weir_lower_dx(to, weights + RECURRENT_KERNEL);
    a->dbias = weir_lower_dx(to, weights + BIAS);
    add_with_states(to, &op, &a->dfirst_states, dfirst);
}

static double cost(const weir_node *node) {
    const weir_recurrent_args a = weir_recurrent_args_of(node);
    return ((double)a.inputs + a.units + 1) * weir_cell_gates(a.cell) * a.units * a.steps;
}

static bool check_gru(double *attributes) {
    return attributes[WEIR_RECURRENT_DROPOUT] < 1 && attributes[WEIR_RECURRENT_STATE_DROPOUT] < 1 &&
           !(attributes[WEIR_RECURRENT_BIDIRECTIONAL] != 0 &&
             attributes[WEIR_RECURRENT_BACKWARDS] != 0);
}

static bool check(double *attributes) {
    return check_gru(attributes) && attributes[WEIR_RECURRENT_RESET_BEFORE] == 0;
}

/* In the order of weir_activation. */
static const char *const activations[] = {"linear",   "relu",     "leakyrelu", "tanh",
                                          "sigmoid",  "elu",      "selu",      "relu6",
                                          "gelu",     "silu",     "mish",      "hardsigmoid",
                                          "hardsilu", "gelutanh", "softplus",  "oldhardsigmoid"};
_Static_assert(WEIR_COUNT(activations) == WEIR_ACTIVATION_AFFINE, "each has a name");

#define ACTIVATION(name, KIND)                                                                     \
    {                                                                                              \
        name, WEIR_ATTRIBUTE_NAMED, 0, WEIR_COUNT(activations) - 1, WEIR_ACTIVATION_##KIND,        \
            .words = activations                                                                   \
    }
#define RATE(name)                                                                                 \
    { name, WEIR_ATTRIBUTE_NAMED, 0, 1, .real = true, .varies = true, .is_off_at_zero = true }

#define RECURRENT(NAME, CELL, STATES, CHECK, OWN_USAGE)                                            \
    const weir_op_def weir_op_##NAME = {                                                           \
        .name = #NAME,                                                                             \
        .inputs = 1,                                                                               \
        .attributes = {{"units", WEIR_ATTRIBUTE_REQUIRED, 1, 1 << 16},                             \
                       {"sequences", WEIR_ATTRIBUTE_FLAG},                                         \
                       {"states", WEIR_ATTRIBUTE_FLAG},                                            \
                       {"bidirectional", WEIR_ATTRIBUTE_FLAG},                                     \
                       {"backwards", WEIR_ATTRIBUTE_FLAG},                                         \
                       {"aligned", WEIR_ATTRIBUTE_FLAG},                                           \
                       {"masked", WEIR_ATTRIBUTE_FLAG, .inputs = 1},                               \
                       {"zeromasked", WEIR_ATTRIBUTE_FLAG},                                        \
                       {"initial", WEIR_ATTRIBUTE_FLAG, .inputs = (STATES)},                       \
                       {"nobias", WEIR_ATTRIBUTE_FLAG},                                            \
                       {"resetbefore", WEIR_ATTRIBUTE_FLAG},                                       \
                       ACTIVATION("activation", TANH),                                             \
                       ACTIVATION("recurrentactivation", SIGMOID),                                 \
                       RATE("dropout"),                                                            \
                       RATE("recurrentdropout"),                                                   \
                       {"pergate", WEIR_ATTRIBUTE_FLAG}},                                          \
        .usage = "a whole number of units from 1 to 65536, as in " #NAME ":64, and then any of "   \
                 ":sequences, :states, :bidirectional or :backwards, :nobias, " OWN_USAGE          \
                 ":activation=NAME, and :dropout=RATE and :recurrentdropout=RATE below 1; a "      \
                 "NAME is linear, relu, tanh, sigmoid, or another activation's but softmax",       \
        .check = (CHECK),                                                                          \
        .infer = infer,                                                                            \
        .forward = forward,                                                                        \
        .gradient = gradient,                                                                      \
        .cost = cost,                                                                              \
        .to_onnx = weir_recurrent_to_onnx,                                                         \
        .variant = WEIR_CELL_##CELL,                                                               \
        .needs_sequence = true,                                                                    \
        .recomputes_itself = true}

RECURRENT(lstm, LSTM, 2, check, ":recurrentactivation=NAME, ");
RECURRENT(gru, GRU, 1, check_gru, ":resetbefore, :recurrentactivation=NAME, ");
RECURRENT(rnn, SIMPLE, 1, check, "");
