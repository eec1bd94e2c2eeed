/* LSTM, GRU, SimpleRNN, and RNN round Keras' own cells. Each cell is one node. A stack of cells
 * goes through the whole sequence one cell after another, which gives what Keras gets by going
 * through the whole stack at each step. */
#include "pipeline/keras/layers/recurrent.h"

#include <string.h>

#include "pipeline/keras/classes.h"

static const struct {
    const char *operation;
    int gates, state_count;
} kinds[] = {[WEIR_KERAS_LSTM] = {"lstm", 4, 2},
             [WEIR_KERAS_GRU] = {"gru", 3, 1},
             [WEIR_KERAS_SIMPLE_RNN] = {"rnn", 1, 1}};

bool weir_call_follows_keras_2(const weir_call *call) {
    const int release = call->importer->request->release;
    return release > 0 && release < 300;
}

int weir_call_pass_mask_on(weir_call *call, int y, int mask) {
    if (!weir_call_flag(call, "supports_masking", call->importer->request->release < 316))
        mask = WEIR_NO_TENSOR;
    call->importer->result->passes_masks |= mask != WEIR_NO_TENSOR;
    return weir_call_set_mask(call, y, mask);
}

/* ---- One cell ------------------------------------------------------------------------------- */

static double read_rate(weir_call *call, const char *name) {
    const double rate = weir_call_number(call, name, 0);
    if (rate == 0 || call->mode == WEIR_CALL_NEVER_TRAINING) return 0;
    if (rate < 0 || rate >= 1)
        weir_call_refuse_argument(call, name);
    else if (call->mode == WEIR_CALL_ALWAYS_TRAINING)
        weir_call_refuse(
            call, "it is called with training=True, but weir draws no noise outside training");
    else
        return rate;
    return 0;
}

static void add_variables(weir_call *call, weir_keras_cell *cell, int channels) {
    const int width = cell->gates * cell->units;
    cell->kernel = weir_call_variable(call, "kernel", "kernel", (weir_shape){2, {channels, width}},
                                      WEIR_TENSOR_PARAMETER);
    cell->recurrent_kernel =
        weir_call_variable(call, "recurrent_kernel", "recurrent",
                           (weir_shape){2, {cell->units, width}}, WEIR_TENSOR_PARAMETER);
    if (!cell->has_bias) return;
    const bool has_two = cell->kind == WEIR_KERAS_GRU && !cell->resets_before;
    cell->bias = weir_call_variable(call, "bias", "bias",
                                    has_two ? (weir_shape){2, {2, width}} : weir_vector(width),
                                    WEIR_TENSOR_PARAMETER);
    if (cell->bias != WEIR_NO_TENSOR && cell->kind == WEIR_KERAS_LSTM &&
        weir_call_flag(call, "unit_forget_bias", true))
        call->graph->tensors[cell->bias].start.pattern = WEIR_START_FORGET_BIAS;
}

/* `call` has a row, whose variant is the operation. */
static weir_keras_cell read_cell(weir_call *call, int channels) {
    enum { MOST_UNITS = 1 << 16 };
    weir_keras_cell_kind kind = 0;
    while (strcmp(kinds[kind].operation, call->row->variant) != 0) kind++;
    weir_keras_cell cell = {kind, weir_call_int(call, "units", 0), kinds[kind].gates,
                            kinds[kind].state_count};
    if (cell.units < 1 || cell.units > MOST_UNITS) {
        weir_call_refuse_argument(call, "units");
        cell.units = 1;
    }
    cell.has_bias = weir_call_flag(call, "use_bias", true);
    cell.resets_before = kind == WEIR_KERAS_GRU && !weir_call_flag(call, "reset_after", true);
    cell.dropout = read_rate(call, "dropout");
    cell.recurrent_dropout = read_rate(call, "recurrent_dropout");
    cell.drops_by_gate = cell.recurrent_dropout > 0 ||
                         (cell.dropout > 0 && weir_call_int(call, "implementation", 2) == 1);
    add_variables(call, &cell, channels);
    return cell;
}

/* The operation's word for the activation, or NULL if it has none. */
static const char *fused_activation(const weir_call *call, const char *name, const char *preset) {
    static const char *const words[][2] = {
        {"linear", "linear"},      {"tanh", "tanh"},
        {"sigmoid", "sigmoid"},    {"relu", "relu"},
        {"relu6", "relu6"},        {"elu", "elu"},
        {"selu", "selu"},          {"gelu", "gelu"},
        {"silu", "silu"},          {"mish", "mish"},
        {"softplus", "softplus"},  {"hard_sigmoid", "hardsigmoid"},
        {"hard_silu", "hardsilu"}, {WEIR_KERAS_2_HARD_SIGMOID, "oldhardsigmoid"}};
    const json_t *given = weir_call_argument(call, name);
    if (!given) return preset;
    for (int i = 0; json_is_string(given) && i < WEIR_COUNT(words); i++)
        if (strcmp(json_string_value(given), words[i][0]) == 0) return words[i][1];
    return NULL;
}

/* Fills `results` with the output and then the last states, if it returns those. */
static void run_cell(weir_call *call, const weir_keras_cell *cell, weir_keras_sequence sequence,
                     int *results) {
    const char *activation = fused_activation(call, "activation", "tanh"),
               *of_gates = fused_activation(call, "recurrent_activation", "sigmoid");
    if (!activation || !of_gates) {
        weir_call_unroll(call, cell, sequence, results);
        return;
    }
    const bool is_masked = sequence.mask != WEIR_NO_TENSOR;
    const bool flips = sequence.flips && cell->returns_sequences;
    int inputs[7] = {sequence.x}, count = 1;
    if (is_masked) inputs[count++] = sequence.mask;
    for (int i = 0; i < sequence.state_count; i++) inputs[count++] = sequence.states[i];
    inputs[count++] = cell->kernel;
    inputs[count++] = cell->recurrent_kernel;
    if (cell->has_bias) inputs[count++] = cell->bias;
    const int y = weir_call_node(
        call, inputs, count,
        "%s:%d:activation=%s:recurrentactivation=%s:dropout=%.9g:recurrentdropout=%.9g"
        "%s%s%s%s%s%s%s%s%s%s",
        kinds[cell->kind].operation, cell->units, activation, of_gates, cell->dropout,
        cell->recurrent_dropout, cell->returns_sequences ? ":sequences" : "",
        cell->returns_states ? ":states" : "", cell->goes_backwards ? ":backwards" : "",
        flips && cell->goes_backwards ? ":aligned" : "", is_masked ? ":masked" : "",
        is_masked && sequence.zeros_masked ? ":zeromasked" : "",
        sequence.state_count > 0 ? ":initial" : "", cell->has_bias ? "" : ":nobias",
        cell->resets_before ? ":resetbefore" : "", cell->drops_by_gate ? ":pergate" : "");
    for (int i = 0; i <= cell->state_count; i++) results[i] = y == WEIR_NO_TENSOR ? y : y + i;
    const int steps = weir_call_shape(call, sequence.x).sizes[0];
    if (flips && !cell->goes_backwards)
        *results = weir_call_slice(call, y, 0, steps - 1, steps, -1);
}

/* ---- A layer's cells ------------------------------------------------------------------------ */

/* What is left of the sequence's states is for the cells that follow. */
static bool take_states(weir_call *call, const weir_keras_cell *cell, bool is_last,
                        weir_keras_sequence *all, weir_keras_sequence *own) {
    if (all->state_count == 0) return true;
    const int left = all->state_count - cell->state_count;
    bool suits = is_last ? left == 0 : left > 0;
    for (int i = 0; suits && i < cell->state_count; i++)
        suits = weir_shapes_equal(weir_call_shape(call, all->states[i]), weir_vector(cell->units));
    own->state_count = cell->state_count;
    all->states += suits ? cell->state_count : 0;
    all->state_count = left;
    return suits;
}

/* Moves `*sequence` on to the output of `part`, which is one of the layer's cells. */
static void add_cell(weir_call *layer, weir_call *part, bool is_last,
                     weir_keras_sequence *sequence) {
    weir_keras_cell cell =
        read_cell(part, weir_shape_channels(weir_call_shape(layer, sequence->x)));
    cell.goes_backwards = weir_call_flag(layer, "go_backwards", false);
    cell.returns_sequences = !is_last || weir_call_flag(layer, "return_sequences", false);
    cell.returns_states = weir_call_flag(layer, "return_state", false);
    weir_keras_sequence own = *sequence;
    if (!is_last) own.flips = cell.goes_backwards; /* So that its steps suit the mask's. */
    int results[3] = {WEIR_NO_TENSOR, WEIR_NO_TENSOR, WEIR_NO_TENSOR};
    if (take_states(layer, &cell, is_last, sequence, &own))
        run_cell(part, &cell, own, results);
    else
        weir_call_refuse(layer, "its initial_state does not match the states of its cells");
    sequence->x = *results;
    for (int i = 1; cell.returns_states && i <= cell.state_count && i < WEIR_COUNT(results); i++)
        weir_call_give(layer, results[i]);
}

static int lone_cell(weir_call *call) {
    return weir_call_refuse(call, "a cell is supported only within an RNN layer");
}

/* `part` is the call of `json`. */
static void add_given_cell(weir_call *layer, weir_call *part, const json_t *json, bool is_last,
                           weir_keras_sequence *sequence) {
    if (!weir_call_choose_row(part, &weir_keras_recurrent, json))
        sequence->x = WEIR_NO_TENSOR;
    else if (part->row->build != lone_cell || !part->row->variant)
        sequence->x = weir_call_refuse(part, "it is not supported as a cell in this place");
    else if (weir_call_argument(part, "activity_regularizer"))
        sequence->x = weir_call_refuse_argument(part, "activity_regularizer");
    else if (sequence->x != WEIR_NO_TENSOR)
        add_cell(layer, part, is_last, sequence);
}

static void add_stack(weir_call *layer, weir_call *stack, const json_t *json,
                      weir_keras_sequence *sequence) {
    json_t *cells = weir_keras_parts(json), *cell = NULL;
    size_t left = json_object_size(cells);
    layer->importer->out_of_memory |= !cells;
    weir_call_choose_row(stack, &weir_keras_recurrent, json);
    if (left == 0 || left > WEIR_MOST_CALL_TENSORS / 2) {
        sequence->x =
            weir_call_refuse(stack, "it must have from 1 to %d cells", WEIR_MOST_CALL_TENSORS / 2);
        json_object_clear(cells);
    }
    const char *attribute = NULL;
    json_object_foreach (cells, attribute, cell) {
        weir_call part = weir_call_part(stack, attribute, NULL, cell);
        add_given_cell(layer, &part, cell, --left == 0, sequence);
    }
    json_decref(cells);
}

void weir_call_recur(weir_call *layer, weir_keras_sequence sequence) {
    const json_t *json = layer->row->variant ? NULL : weir_call_argument(layer, "cell");
    weir_call part = weir_call_part(layer, "cell", NULL, json);
    layer->outputs.count = 1;
    if (weir_call_flag(layer, "stateful", false))
        weir_call_refuse(layer, "stateful=True is not supported, since weir carries no state from "
                                "one batch to the next; use longer sequences, or pass the states "
                                "with initial_state and return_state");
    if (layer->row->variant) {
        part.row = layer->row;
        if (sequence.x != WEIR_NO_TENSOR) add_cell(layer, &part, true, &sequence);
    } else if (strcmp(weir_keras_class_of(json), "StackedRNNCells") == 0) {
        add_stack(layer, &part, json, &sequence);
    } else {
        add_given_cell(layer, &part, json, true, &sequence);
    }
    layer->outputs.items[0] = sequence.x;
}

/* ---- The rows ------------------------------------------------------------------------------- */

static bool is_given(const json_t *json) { return json && !json_is_null(json); }

weir_keras_sequence weir_call_sequence(weir_call *call) {
    weir_tensors *inputs = &call->inputs;
    const bool has_placed_mask = is_given(json_array_get(call->args, 2)) && inputs->count > 1;
    if (has_placed_mask)
        *inputs->items = weir_call_set_mask(call, *inputs->items,
                                            weir_call_truth(call, inputs->items[--inputs->count]));
    weir_keras_sequence sequence = {*inputs->items, weir_call_mask(call, *inputs->items),
                                    inputs->items + 1, inputs->count - 1};
    /* Keras 3 hands a layer its input's mask only if that input is the call's one tensor. */
    if (sequence.state_count > 0 && !has_placed_mask && !weir_call_argument(call, "mask") &&
        !weir_call_follows_keras_2(call))
        sequence.mask = WEIR_NO_TENSOR;
    call->importer->result->passes_masks |= sequence.state_count > 0 &&
                                            sequence.mask != WEIR_NO_TENSOR &&
                                            weir_call_follows_keras_2(call);
    const weir_shape shape = weir_call_shape(call, sequence.x),
                     steps = weir_call_shape(call, sequence.mask);
    if (shape.rank != 2)
        sequence.x =
            weir_call_refuse(call, "its input's rows must be steps of channels, but are %s",
                             weir_shape_text(shape).text);
    else if (sequence.state_count == 0 &&
             (weir_call_argument(call, "initial_state") || is_given(json_array_get(call->args, 1))))
        sequence.x =
            weir_call_refuse(call, "its initial_state is a constant, which would differ "
                                   "between the rows of a batch; compute it from an input");
    else if (sequence.mask != WEIR_NO_TENSOR && weir_shape_count(steps) != shape.sizes[0])
        sequence.x = weir_call_refuse(call, "its mask is %s, but its input has %d steps",
                                      weir_shape_text(steps).text, shape.sizes[0]);
    else
        sequence.mask = weir_call_reshape(call, sequence.mask, weir_vector(shape.sizes[0]));
    return sequence;
}

static int recurrent(weir_call *call) {
    weir_keras_sequence sequence = weir_call_sequence(call);
    sequence.zeros_masked = weir_call_flag(call, "zero_output_for_mask", false);
    weir_call_recur(call, sequence);
    const int y = *call->outputs.items;
    if (!weir_call_flag(call, "return_sequences", false)) return y;
    return weir_call_pass_mask_on(call, y, weir_call_mask(call, *call->inputs.items));
}

bool weir_call_choose_recurrent(weir_call *layer, const json_t *json) {
    if (!weir_call_choose_row(layer, &weir_keras_recurrent, json)) return false;
    if (layer->row->build != recurrent) lone_cell(layer);
    return layer->row->build == recurrent;
}

#define CELL "units activation use_bias dropout recurrent_dropout"
#define GATED CELL " recurrent_activation implementation"
#define LAYER                                                                                      \
    " return_sequences return_state go_backwards stateful unroll zero_output_for_mask "            \
    "initial_state mask supports_masking"
#define STATELESS "Not with `stateful=True`"
#define IN_RNN "Within an RNN"

const weir_keras_group weir_keras_recurrent = {
    "Recurrent layers",
    (const weir_keras_class[]){
        {"LSTM", GATED " unit_forget_bias use_cudnn" LAYER, recurrent, "lstm", STATELESS,
         .applies_activation = true},
        {"GRU", GATED " reset_after use_cudnn" LAYER, recurrent, "gru", STATELESS,
         .applies_activation = true},
        {"SimpleRNN", CELL LAYER, recurrent, "rnn", STATELESS, .applies_activation = true},
        {"RNN", "cell" LAYER, recurrent, .limits = STATELESS ", and only round the cells below"},
        {"LSTMCell", GATED " unit_forget_bias", lone_cell, "lstm", IN_RNN},
        {"GRUCell", GATED " reset_after", lone_cell, "gru", IN_RNN},
        {"SimpleRNNCell", CELL, lone_cell, "rnn", IN_RNN},
        {"StackedRNNCells", "cells", lone_cell, .limits = IN_RNN},
        {0},
    }};
