/* Puts a graph's training step on a rig. The back end gets it as a training would, fused and with
 * any recomputation; the reference gets it with neither. */
#ifndef WEIR_TESTS_KERNELS_NETWORK_H
#define WEIR_TESTS_KERNELS_NETWORK_H

#include "pipeline/graph/update.h"
#include "tests/kernels/rig.h"

typedef struct network_spec {
    const char *layers; /* As --model takes them. */
    int rows;
    weir_shape input;
    weir_loss loss;
    int outputs;
} network_spec;

typedef struct network {
    int64_t count; /* Trained parameters, with the padding between tensors. */
    float *weights, *gradients;
    float *ring;
    int64_t weight_floats, temporary_bytes;
    int forward_ops; /* Of the reference's, up to and including the last loss. */
} network;

/* The caller frees these. An even seed gives a list of layers with residuals, as most models are.
 * An odd one gives several inputs and outputs, and weights that are shared, frozen or used as data.
 */
weir_graph network_graph(const network_spec *spec);
weir_graph network_random_graph(uint64_t seed);
/* It has every function of one value or two that --model does not offer. */
weir_graph network_arithmetic_graph(void);
/* Likewise, with every layer that works along axes. */
weir_graph network_axes_graph(void);
/* Batch norms under a mask. */
weir_graph network_masked_graph(void);
/* Attention and positions, under masks. */
weir_graph network_attention_graph(void);
/* An encoder and a decoder, with masks, first and last states, and shared weights. */
weir_graph network_recurrent_graph(void);

/* Each adds everything but the update, over a ring of `batches` batches. */
network network_add(rig *r, const network_spec *spec, int batches);
network network_add_graph(rig *r, const weir_graph *graph, weir_step_form form, int batches);

/* Each model gets a rate, a momentum and a decay of its own. */
void network_add_optimizer(rig *r, const network *net, weir_optimizer_config config, float rate);
/* The same with Keras' defaults. With `momentum`, SGD and RMSprop get a velocity. */
void network_add_update(rig *r, const network *net, weir_optimizer optimizer, bool momentum,
                        float rate);

#endif
