#include "pipeline/model/emit.h"

#include "base/arena.h"

#define KERAS_MOMENTUM 0.99
#define TORCH_MOMENTUM 0.9

#define LINK(pointer, place) weir_graph_link(self->graph, (void *)&(pointer), place)
#define ADD(kind) weir_graph_add(self->graph, kind)

static weir_place tensor_in(weir_region region, const weir_stage *at, int tensor) {
    if (tensor >= at->layer->tensor_count) return WEIR_NOWHERE;
    return (weir_place){region, at->layer->tensors[tensor].offset};
}

static weir_place weights_of(const weir_stage *at, int tensor) {
    return tensor_in(WEIR_REGION_WEIGHTS, at, tensor);
}

static weir_place gradients_of(const weir_stage *at, int tensor) {
    return tensor_in(WEIR_REGION_GRADIENTS, at, tensor);
}

void weir_emit_copy(const weir_emitter *self, weir_op_kind kind, int width, weir_place from,
                    weir_place to) {
    weir_copy_args *args = &ADD(kind)->copy;
    *args = (weir_copy_args){.rows = self->rows, .width = width};
    LINK(args->from, from);
    LINK(args->to, to);
}

void weir_emit_sum(const weir_emitter *self, int width, weir_place a, weir_place b, weir_place to) {
    weir_activation_args *args = &ADD(WEIR_OP_ACTIVATION)->activation;
    *args = (weir_activation_args){.rows = self->rows, .width = width};
    LINK(args->x, a);
    LINK(args->addend, b);
    LINK(args->y, to);
}

bool weir_backward_reads_x(const weir_stage *stage) {
    return stage->layer->tensor_count > 0 || stage->activation == WEIR_ACTIVATION_GELU;
}

bool weir_backward_reads_y(const weir_stage *stage) {
    return stage->activation != WEIR_ACTIVATION_NONE && stage->activation != WEIR_ACTIVATION_GELU;
}

/* The buffers of either direction. Going forward, `dy` and `dx` are nowhere. */
typedef struct ends {
    bool forward;
    weir_place x, y, dy, dx;
} ends;

#define LINK_ENDS(args)                                                                            \
    (LINK((args)->x, with.x), LINK((args)->y, with.y), LINK((args)->dy, with.dy),                  \
     LINK((args)->dx, with.dx))

/* Dense and convolution arguments name these alike. */
#define LINK_WEIGHTED(args)                                                                        \
    (LINK_ENDS(args), LINK((args)->kernel, weights_of(at, 0)),                                     \
     LINK((args)->bias, weights_of(at, 1)),                                                        \
     LINK((args)->dkernel, with.forward ? WEIR_NOWHERE : gradients_of(at, 0)),                     \
     LINK((args)->dbias, with.forward ? WEIR_NOWHERE : gradients_of(at, 1)))

static void add_dense(const weir_emitter *self, const weir_stage *at, ends with) {
    weir_dense_args *args = &ADD(with.forward ? WEIR_OP_DENSE : WEIR_OP_DENSE_BACKWARD)->dense;
    *args = (weir_dense_args){.rows = self->rows,
                              .inputs = weir_shape_values(at->layer->in),
                              .outputs = at->layer->out.channels,
                              .activation = at->activation,
                              .accumulates = self->accumulates};
    LINK_WEIGHTED(args);
}

static weir_sliding sliding_of(const weir_emitter *self, const weir_stage *at) {
    weir_sliding sliding = at->layer->sliding;
    sliding.rows = self->rows;
    return sliding;
}

static void add_conv(const weir_emitter *self, const weir_stage *at, ends with) {
    weir_conv_args *args = &ADD(with.forward ? WEIR_OP_CONV : WEIR_OP_CONV_BACKWARD)->conv;
    *args = (weir_conv_args){.shape = sliding_of(self, at),
                             .filters = at->layer->out.channels,
                             .activation = at->activation,
                             .accumulates = self->accumulates};
    LINK_WEIGHTED(args);
}

static void add_pool(const weir_emitter *self, const weir_stage *at, ends with) {
    weir_pool_args *args = &ADD(with.forward ? WEIR_OP_POOL : WEIR_OP_POOL_BACKWARD)->pool;
    *args = (weir_pool_args){sliding_of(self, at), at->layer->spec.pooling, at->activation,
                             .fusable = weir_stage_pools_a_convolution(at)};
    LINK_ENDS(args);
    LINK(args->choices, at->choices);
    /* Fused, it reads what the convolution does. */
    if (with.forward && args->fusable) weir_graph_keep(self->graph, at->source->source->y);
}

static void add_activation(const weir_emitter *self, const weir_stage *at, ends with) {
    weir_activation_args *args =
        &ADD(with.forward ? WEIR_OP_ACTIVATION : WEIR_OP_ACTIVATION_BACKWARD)->activation;
    *args = (weir_activation_args){.rows = self->rows,
                                   .width = weir_shape_values(at->layer->in),
                                   .activation = at->activation,
                                   .fusable = weir_stage_ends_a_batchnorm(at)};
    LINK_ENDS(args);
    if (with.forward && at->shortcut) LINK(args->addend, at->shortcut->y);
}

static bool takes_statistics(const weir_emitter *self, const weir_stage *at) {
    return self->training && weir_layer_moves_statistics(at->layer) &&
           (!self->too_few_rows || at->layer->running == WEIR_RUNNING_KERAS);
}

/* Slices together move the running statistics as far as their batch would; a repeat does not. */
static weir_batchnorm_args *add_batchnorm(const weir_emitter *self, const weir_stage *at,
                                          weir_op_kind kind, ends with) {
    weir_batchnorm_args *args = &ADD(kind)->batchnorm;
    weir_shape shape = at->layer->in;
    double momentum = at->layer->spec.torch ? TORCH_MOMENTUM : KERAS_MOMENTUM;
    bool warms_up = at->layer->running == WEIR_RUNNING_WARMED_UP && !self->again;
    if (!warms_up) momentum = pow(momentum, self->again ? 0 : self->share);
    *args = (weir_batchnorm_args){.rows = self->rows * shape.height * shape.width,
                                  .channels = shape.channels,
                                  .momentum = (float)momentum,
                                  .epsilon = weir_layer_spec_epsilon(&at->layer->spec),
                                  .fixed = !takes_statistics(self, at),
                                  .warms_up = warms_up,
                                  .share_before = (float)self->share_before,
                                  .share_after = (float)self->share_after};
    LINK_ENDS(args);
    LINK(args->gamma, weights_of(at, 0));
    LINK(args->beta, weights_of(at, 1));
    LINK(args->running_mean, weights_of(at, 2));
    LINK(args->running_variance, weights_of(at, 3));
    if (args->fixed) return args;
    LINK(args->batch_mean, at->batch_mean);
    LINK(args->batch_inverse_std, at->batch_inverse_std);
    return args;
}

static void add_batchnorm_forward(const weir_emitter *self, const weir_stage *at, ends with) {
    weir_op_kind kind = takes_statistics(self, at) ? WEIR_OP_BATCHNORM : WEIR_OP_BATCHNORM_INFER;
    add_batchnorm(self, at, kind, with);
}

/* The operation needs a slice's own gradients for its dx, so they join the batch's afterwards. */
static void add_batchnorm_backward(const weir_emitter *self, const weir_stage *at, ends with) {
    int channels = at->layer->in.channels;
    bool sliced = self->share < 1;
    weir_place own[2];
    for (int i = 0; i < 2; i++)
        own[i] = sliced ? weir_graph_temporary(self->graph, channels) : gradients_of(at, i);
    weir_batchnorm_args *args = add_batchnorm(self, at, WEIR_OP_BATCHNORM_BACKWARD, with);
    LINK(args->dgamma, own[0]);
    LINK(args->dbeta, own[1]);
    for (int i = 0; sliced && i < 2; i++)
        weir_emit_sum(&(weir_emitter){self->graph, .rows = 1}, channels, own[i],
                      self->accumulates ? gradients_of(at, i) : WEIR_NOWHERE, gradients_of(at, i));
}

static void add_dropout(const weir_emitter *self, const weir_stage *at, ends with) {
    int layer = (int)(at->layer - self->model->layers);
    weir_dropout_args *args = &ADD(WEIR_OP_DROPOUT)->dropout;
    *args = (weir_dropout_args){.rows = self->rows,
                                .width = weir_shape_values(at->layer->in),
                                .layer = layer,
                                .first_row = self->first_row};
    LINK(args->rate, ((weir_place){WEIR_REGION_DROPOUT_RATES, layer}));
    LINK(args->x, with.forward ? with.x : with.dy);
    LINK(args->y, with.forward ? with.y : with.dx);
}

static void add_log_odds(const weir_emitter *self, ends with) {
    if (with.forward)
        weir_emit_copy(self, WEIR_OP_PAD, 2, with.x, with.y);
    else
        weir_emit_copy(self, WEIR_OP_PAD_BACKWARD, 1, with.dy, with.dx);
}

static void add(const weir_emitter *self, const weir_stage *at, ends with) {
    switch (at->layer->spec.kind) {
    case WEIR_LAYER_DENSE: add_dense(self, at, with); break;
    case WEIR_LAYER_CONV: add_conv(self, at, with); break;
    case WEIR_LAYER_POOL: add_pool(self, at, with); break;
    case WEIR_LAYER_ACTIVATION:
    case WEIR_LAYER_JOIN: add_activation(self, at, with); break;
    case WEIR_LAYER_BATCHNORM:
        (with.forward ? add_batchnorm_forward : add_batchnorm_backward)(self, at, with);
        break;
    case WEIR_LAYER_DROPOUT: add_dropout(self, at, with); break;
    case WEIR_LAYER_LOG_ODDS: add_log_odds(self, with); break;
    case WEIR_LAYER_FLATTEN:
    case WEIR_LAYER_FORK: break;
    }
}

void weir_emit_forward(const weir_emitter *self, weir_stage *stage) {
    const weir_layer *layer = stage->layer;
    int outputs = weir_shape_values(layer->out);
    stage->y = weir_emit_buffer(self, outputs);
    if (takes_statistics(self, stage)) {
        stage->batch_mean = weir_graph_temporary(self->graph, layer->in.channels);
        stage->batch_inverse_std = weir_graph_temporary(self->graph, layer->in.channels);
    }
    if (layer->spec.kind == WEIR_LAYER_POOL && layer->spec.pooling == WEIR_POOLING_MAX &&
        stage->wants_gradient)
        stage->choices = weir_emit_buffer(self, (int)weir_divide_up(outputs, sizeof(float)));
    add(self, stage, (ends){true, stage->source->y, stage->y});
}

void weir_emit_backward(const weir_emitter *self, const weir_stage *stage, weir_place dy,
                        weir_place dx) {
    add(self, stage,
        (ends){false, weir_backward_reads_x(stage) ? stage->source->y : WEIR_NOWHERE,
               weir_backward_reads_y(stage) ? stage->y : WEIR_NOWHERE, dy, dx});
}
