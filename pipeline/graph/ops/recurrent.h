/* The recurrent layers lstm, gru and rnn, which mean what Keras' LSTM, GRU and SimpleRNN do.
 *
 *   inputs    x (steps, channels); with `masked`, a mask (steps); with `initial`, h (units) and an
 *             LSTM's c; then the weights kernel, recurrent_kernel and bias, in Keras' shapes
 *   outputs   y (units), or with `sequences` (steps, units); with `states`, the last h and c
 *
 * kernels/recurrent.h has the cells' equations, and what a mask does. */
#ifndef WEIR_PIPELINE_GRAPH_OPS_RECURRENT_H
#define WEIR_PIPELINE_GRAPH_OPS_RECURRENT_H

#include "pipeline/graph/operation.h"

/* The attributes, which all three have. */
enum {
    WEIR_RECURRENT_UNITS,
    WEIR_RECURRENT_SEQUENCES,
    WEIR_RECURRENT_STATES,
    WEIR_RECURRENT_BIDIRECTIONAL, /* Only in --model, which makes two nodes of it. */
    WEIR_RECURRENT_BACKWARDS,     /* As in Keras, the outputs come in the order of reading, */
    WEIR_RECURRENT_ALIGNED,       /* unless this puts each at the step of its input. */
    WEIR_RECURRENT_MASKED,
    WEIR_RECURRENT_ZERO_MASKED,
    WEIR_RECURRENT_INITIAL,
    WEIR_RECURRENT_NO_BIAS,
    WEIR_RECURRENT_RESET_BEFORE,
    WEIR_RECURRENT_ACTIVATION, /* These two hold a weir_activation. */
    WEIR_RECURRENT_GATE_ACTIVATION,
    WEIR_RECURRENT_DROPOUT,
    WEIR_RECURRENT_STATE_DROPOUT,
    WEIR_RECURRENT_PER_GATE, /* Each gate has a dropout of its own, as with a recurrent dropout. */
};

static inline bool weir_is_recurrent(const weir_op_def *def) {
    return def == &weir_op_lstm || def == &weir_op_gru || def == &weir_op_rnn;
}

/* All but the rows, the buffers, and what depends on the step. */
weir_recurrent_args weir_recurrent_args_of(const weir_node *node);

/* Where the first h is, or would be, among its inputs. */
static inline int weir_recurrent_first_state(const weir_node *node) {
    return 1 + weir_node_flag(node, WEIR_RECURRENT_MASKED);
}

weir_onnx_value weir_recurrent_to_onnx(weir_exporter *to, const weir_node *node);

#endif
