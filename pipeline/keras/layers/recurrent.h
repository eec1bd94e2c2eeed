/* What the rows of recurrent layers share with those of the wrappers. */
#ifndef WEIR_PIPELINE_KERAS_LAYERS_RECURRENT_H
#define WEIR_PIPELINE_KERAS_LAYERS_RECURRENT_H

#include "pipeline/keras/call.h"

/* What a recurrent layer is given, and how it is to go along it. */
typedef struct weir_keras_sequence {
    int x;             /* (steps, channels) */
    int mask;          /* (steps), or WEIR_NO_TENSOR. */
    const int *states; /* To start from, for each cell in turn. With none, it starts from zeros. */
    int state_count;
    bool zeros_masked; /* A masked step gives zeros, and not the last output again. */
    bool flips;        /* The outputs' steps come in the reverse of the order of reading. */
} weir_keras_sequence;

/* Of a call whose arguments are those of Keras' RNN: sequences, initial_state and mask. */
weir_keras_sequence weir_call_sequence(weir_call *call);
/* Fills the outputs of an LSTM, GRU, SimpleRNN or RNN. `layer` has its row. */
void weir_call_recur(weir_call *layer, weir_keras_sequence sequence);
/* Makes the row of `json` that of `layer`, or refuses it if it is none of those four. */
bool weir_call_choose_recurrent(weir_call *layer, const json_t *json);

bool weir_call_follows_keras_2(const weir_call *call);
/* Gives the output of a recurrent layer or a wrapper this mask, unless the layer is one of
 * Keras 3.16 or later, where it has none. */
int weir_call_pass_mask_on(weir_call *call, int y, int mask);

/* One cell, and its way along a sequence. */

typedef enum weir_keras_cell_kind {
    WEIR_KERAS_LSTM,
    WEIR_KERAS_GRU,
    WEIR_KERAS_SIMPLE_RNN,
} weir_keras_cell_kind;

typedef struct weir_keras_cell {
    weir_keras_cell_kind kind;
    int units, gates, state_count;
    int kernel, recurrent_kernel, bias; /* Tensors. */
    bool has_bias, resets_before, drops_by_gate;
    double dropout, recurrent_dropout;
    bool goes_backwards, returns_sequences, returns_states;
} weir_keras_cell;

/* unrolled.c. For activations that the fused operation lacks, this writes the cell out step by step
 * in plain nodes. `call` has the cell's arguments. It fills `results` with the output and then the
 * last states. */
void weir_call_unroll(weir_call *call, const weir_keras_cell *cell, weir_keras_sequence sequence,
                      int *results);

#endif
