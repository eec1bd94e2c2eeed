/* The probe is dense:40,tanh,batchnorm,dropout,dense with cross-entropy and Adam. All of it is
 * smooth, so that a difference in rounding stays small. A convolution and its pooling, forward and
 * backward, may follow. */
#include "kernels/probe.h"

#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

enum {
    ROWS = WEIR_PROBE_ROWS,
    INPUTS = WEIR_PROBE_INPUTS,
    UNITS = WEIR_PROBE_UNITS,
    CLASSES = WEIR_PROBE_CLASSES,
    PARAMETERS = sizeof(weir_probe_parameters) / sizeof(float),
    RESULTS = sizeof(weir_probe) / sizeof(float),
    OPS = 12,
    IMAGE_OPS = 4,
    MAP_FLOATS = 2 * 9 * 12 * WEIR_PROBE_FILTERS,
};

/* Laid out alike on the host and on the device. */
typedef struct memory {
    weir_step_state state;
    weir_probe results;
    float first[PARAMETERS], second[PARAMETERS];
    float ring[ROWS * INPUTS], x[ROWS * INPUTS], target[ROWS];
    float hidden[ROWS * UNITS], normal[ROWS * UNITS], dhidden[ROWS * UNITS];
    float batch_mean[UNITS], batch_inverse_std[UNITS];
    float dlogits[ROWS * CLASSES];
    float dropout_rate;
    float images[WEIR_PROBE_IMAGE_FLOATS], filters[WEIR_PROBE_FILTER_FLOATS];
    float maps[MAP_FLOATS], dmaps[MAP_FLOATS];
} memory;

static void fill(memory *m) {
    float weights[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++) {
        weights[i] = weir_random_unit_at(1, i) - 0.5F;
        m->second[i] = 1e-4F; /* From 0, Adam would magnify the rounding of a small gradient. */
    }
    memcpy(&m->results.weights, weights, sizeof weights);
    for (int i = 0; i < ROWS * INPUTS; i++) m->ring[i] = 2 * weir_random_unit_at(2, i) - 1;
    for (int i = 0; i < ROWS; i++) m->target[i] = (float)(i % CLASSES);
    for (int i = 0; i < WEIR_COUNT(m->images); i++) m->images[i] = weir_random_unit_at(4, i);
    for (int i = 0; i < WEIR_COUNT(m->filters); i++)
        m->filters[i] = weir_random_unit_at(5, i) - 0.5F;
    m->dropout_rate = 0.25F;
    m->state = (weir_step_state){.seed = 3, .base_rate = 0.1F};
}

/* `m` may be on the device: only addresses are taken from it. */
static void list_ops(memory *m, weir_op ops[OPS]) {
    weir_probe_parameters *w = &m->results.weights, *g = &m->results.gradients;
    const weir_dense_args hidden = {ROWS,
                                    INPUTS,
                                    UNITS,
                                    WEIR_ACTIVATION_TANH,
                                    .x = m->x,
                                    .kernel = w->hidden_kernel,
                                    .bias = w->hidden_bias,
                                    .y = m->hidden,
                                    .dy = m->dhidden,
                                    .dkernel = g->hidden_kernel,
                                    .dbias = g->hidden_bias};
    const weir_batchnorm_args norm = {ROWS,
                                      UNITS,
                                      .momentum = 0.5F,
                                      .epsilon = 1e-3F,
                                      .x = m->hidden,
                                      .gamma = w->gamma,
                                      .beta = w->beta,
                                      .running_mean = m->results.running_mean,
                                      .running_variance = m->results.running_variance,
                                      .batch_mean = m->batch_mean,
                                      .batch_inverse_std = m->batch_inverse_std,
                                      .y = m->normal,
                                      .dy = m->dhidden,
                                      .dx = m->dhidden,
                                      .dgamma = g->gamma,
                                      .dbeta = g->beta};
    const weir_dense_args output = {ROWS,
                                    UNITS,
                                    CLASSES,
                                    WEIR_ACTIVATION_NONE,
                                    .x = m->normal,
                                    .kernel = w->output_kernel,
                                    .bias = w->output_bias,
                                    .y = m->results.logits,
                                    .dy = m->dlogits,
                                    .dx = m->dhidden,
                                    .dkernel = g->output_kernel,
                                    .dbias = g->output_bias};
    const float *rate = &m->dropout_rate;
    const weir_op step[OPS] = {
        {WEIR_OP_BEGIN, .begin = {ROWS, .training = true}},
        {WEIR_OP_FETCH, .copy = {ROWS, INPUTS, m->ring, m->x}},
        {WEIR_OP_DENSE, .dense = hidden},
        {WEIR_OP_BATCHNORM, .batchnorm = norm},
        {WEIR_OP_DROPOUT, .dropout = {ROWS, UNITS, .rate = rate, m->normal, m->normal}},
        {WEIR_OP_DENSE, .dense = output},
        {WEIR_OP_LOSS, .loss = {ROWS, CLASSES, ROWS, WEIR_LOSS_CROSS_ENTROPY, m->results.logits,
                                m->target, .dy = m->dlogits}},
        {WEIR_OP_DENSE_BACKWARD, .dense = output},
        {WEIR_OP_DROPOUT, .dropout = {ROWS, UNITS, .rate = rate, m->dhidden, m->dhidden}},
        {WEIR_OP_BATCHNORM_BACKWARD, .batchnorm = norm},
        {WEIR_OP_DENSE_BACKWARD, .dense = hidden},
        {WEIR_OP_UPDATE,
         .update = {PARAMETERS, WEIR_OPTIMIZER_ADAM, (float *)w, (float *)g, m->first, m->second}},
    };
    memcpy(ops, step, sizeof step);
}

static void list_image_ops(memory *m, weir_op ops[IMAGE_OPS]) {
    weir_probe *out = &m->results;
    const weir_conv_args conv = {{2, 9, 12, 4, 3, 3, 1, 1, 1, 9, 12},
                                 WEIR_PROBE_FILTERS,
                                 WEIR_ACTIVATION_TANH,
                                 .x = m->images,
                                 .kernel = m->filters,
                                 .bias = out->weights.beta,
                                 .y = m->maps,
                                 .dy = m->dmaps,
                                 .dx = out->dimages,
                                 .dkernel = out->dfilters,
                                 .dbias = out->dfilter_bias};
    const weir_pool_args pool = {{2, 9, 12, WEIR_PROBE_FILTERS, 2, 2, 2, 0, 0, 4, 6},
                                 WEIR_POOLING_AVERAGE,
                                 .x = m->maps,
                                 .y = out->pooled,
                                 .dy = out->pooled,
                                 .dx = m->dmaps};
    ops[0] = (weir_op){WEIR_OP_CONV, .conv = conv};
    ops[1] = (weir_op){WEIR_OP_POOL, .pool = pool};
    ops[2] = (weir_op){WEIR_OP_POOL_BACKWARD, .pool = pool};
    ops[3] = (weir_op){WEIR_OP_CONV_BACKWARD, .conv = conv};
}

/* `arena` is opened only for a back end that computes in host memory. */
static weir_status run(weir_backend *backend, bool convolves, memory *host, weir_arena *arena,
                       weir_error *err) {
    const weir_backend_ops *call = backend->ops;
    weir_op ops[OPS + IMAGE_OPS];
    weir_op_list list = {ops, convolves ? OPS + IMAGE_OPS : OPS, .models = 1};
    list_ops(host, ops);
    list_image_ops(host, ops + OPS);
    size_t memory_bytes = weir_divide_up(sizeof *host, WEIR_ARENA_ALIGNMENT) * WEIR_ARENA_ALIGNMENT;
    size_t bytes = memory_bytes + call->needs(backend, &list).workspace_bytes;
    void *base = NULL;
    if (weir_backend_uses_host_memory(backend)) {
        WEIR_TRY(weir_arena_open(arena, bytes + 2 * (size_t)WEIR_ARENA_ALIGNMENT, err));
        base = weir_arena_take(arena, 1, bytes);
    } else {
        WEIR_TRY(call->allocate(backend, bytes, &base, err));
    }
    memory *device = base;
    list_ops(device, ops);
    list_image_ops(device, ops + OPS);
    list.state = &device->state;
    weir_program *program = NULL;
    WEIR_TRY(call->write(backend, device, host, sizeof *host, err));
    WEIR_TRY(call->record(backend, &list, (char *)base + memory_bytes, &program, err));
    WEIR_TRY(call->replay(backend, program, 1, err));
    return call->read(backend, host, device, sizeof *host, err);
}

weir_status weir_probe_run(weir_backend *backend, bool convolves, weir_probe *probe,
                           weir_error *err) {
    memory *host = calloc(1, sizeof *host);
    if (!host) return weir_fail_memory(err);
    fill(host);
    weir_arena arena = {0};
    weir_status status = run(backend, convolves, host, &arena, err);
    *probe = host->results;
    probe->loss = (float)(host->state.loss_sum / ROWS);
    weir_arena_close(&arena);
    free(host);
    return status;
}

bool weir_probe_agrees(const weir_probe *probe, const weir_probe *expected) {
    float found[RESULTS], wanted[RESULTS];
    memcpy(found, probe, sizeof found);
    memcpy(wanted, expected, sizeof wanted);
    for (int i = 0; i < RESULTS; i++)
        if (!(fabsf(found[i] - wanted[i]) <= 1e-4F * (1 + fabsf(wanted[i])))) return false;
    return true;
}
