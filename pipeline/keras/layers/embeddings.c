/* The layers that take indices. Every input is float32, so each truncates its own to tokens. */
#include <string.h>

#include "pipeline/keras/call.h"

static int embedding(weir_call *call) {
    const int count = weir_call_int(call, "input_dim", 0),
              width = weir_call_int(call, "output_dim", 0);
    const int tokens = weir_call_unary(call, call->inputs.items[0], "tokens:%d", count);
    const int table = weir_call_variable(call, "embeddings", "embeddings",
                                         (weir_shape){2, {count, width}}, WEIR_TENSOR_PARAMETER);
    const int y = weir_call_binary(call, tokens, table, "embedding:%d:%d", count, width);
    if (!weir_call_flag(call, "mask_zero", false)) return y;
    return weir_call_set_mask(call, y, weir_call_truth(call, call->inputs.items[0]));
}

static int encode_categories(weir_call *call) {
    const char *mode = weir_call_text(call, "output_mode", "multi_hot");
    const bool keeps_each = strcmp(mode, "one_hot") == 0;
    const int count = weir_call_int(call, "num_tokens", 0);
    int x = call->inputs.items[0];
    const weir_shape in = weir_call_shape(call, x);
    if (call->inputs.count > 1) return weir_call_refuse(call, "count_weights is not supported");
    if (!keeps_each && in.rank != 1)
        return weir_call_refuse(call, "with output_mode=%s, each row must be a vector", mode);
    if (keeps_each && in.rank > 0 && weir_shape_channels(in) == 1)
        x = weir_call_reshape(call, x, weir_shape_without(in, in.rank - 1));
    x = weir_call_unary(call, weir_call_unary(call, x, "tokens:%d", count), "onehot:%d", count);
    return keeps_each
               ? x
               : weir_call_reduce(call, x, strcmp(mode, "count") == 0 ? "sum" : "max", 1, false);
}

/* Keras defines this one to give zeros for an index out of range. */
static int one_hot(weir_call *call) {
    const int count = weir_call_int(call, "num_classes", 0);
    int x = weir_call_unary(call, call->inputs.items[0], "tokens:%d:lenient", count);
    x = weir_call_unary(call, x, "onehot:%d", count);
    return weir_call_move_axis(call, x, weir_call_shape(call, x).rank - 1,
                               weir_call_axis(call, x, weir_call_int(call, "axis", -1)));
}

#define IN_RANGE "An index that is negative or too large is an error."

const weir_keras_group weir_keras_embeddings = {
    "Embeddings and encodings",
    (const weir_keras_class[]){
        {"Embedding", "input_dim output_dim input_length mask_zero", embedding,
         .limits = "input_dim is at most 16,777,216. " IN_RANGE},
        {"CategoryEncoding",
         "num_tokens output_mode=one_hot output_mode=multi_hot output_mode=count",
         encode_categories, .limits = IN_RANGE},
        {"ops.OneHot", "num_classes axis", one_hot},
        {0},
    }};
