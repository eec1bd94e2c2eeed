#include "pipeline/device/probe.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "pipeline/graph/operation.h"
#include "pipeline/graph/update.h"
#include "pipeline/model/model.h"

/* All of it is smooth, so that a difference in rounding stays small. The sizes all differ, so that
 * one taken for another shows. */
#define IMAGE_LAYERS "conv:4:1,conv:8:3:same,tanh,avgpool:3,"
#define DENSE_LAYERS "dense:40,tanh,batchnorm,dropout:0.25,dense"
enum { ROWS = 19, INPUTS = 13, HEIGHT = 3, WIDTH = 7, CHANNELS = 2, CLASSES = 3 };

typedef struct prober {
    weir_backend *backend;
    weir_model model;
    weir_step step;
    char *host; /* The device's block is laid out alike, and filled by one copy of this. */
    weir_step_state *state;
    float *regions[WEIR_REGION_COUNT];
    size_t workspace_bytes;
} prober;

/* Returns the workspace, which comes last. */
static void *lay_out(prober *self, weir_arena *arena) {
    const weir_graph *graph = &self->model.graph;
    const int64_t floats[WEIR_REGION_COUNT] = {
        [WEIR_REGION_WEIGHTS] = graph->weight_floats,
        [WEIR_REGION_GRADIENTS] = graph->trained_floats,
        [WEIR_REGION_FIRST_MOMENTS] = graph->trained_floats,
        [WEIR_REGION_SECOND_MOMENTS] = graph->trained_floats,
        [WEIR_REGION_SETTINGS] = weir_graph_setting_count(graph),
        [WEIR_REGION_TEMPORARY] = self->step.temporary_bytes / (int)sizeof(float),
        [WEIR_REGION_RING_X] = (int64_t)ROWS * graph->input_values,
        [WEIR_REGION_RING_Y] = ROWS};
    self->state = weir_arena_take(arena, 1, sizeof *self->state);
    for (int i = 0; i < WEIR_REGION_COUNT; i++)
        self->regions[i] = floats[i] ? weir_arena_take(arena, floats[i], sizeof(float)) : NULL;
    return weir_arena_take(arena, self->workspace_bytes, 1);
}

static void fill(const prober *self) {
    const weir_graph *graph = &self->model.graph;
    float *const *regions = self->regions;
    weir_graph_draw_weights(graph, 1, regions[WEIR_REGION_WEIGHTS]);
    for (int i = 0; i < graph->trained_floats; i++) {
        regions[WEIR_REGION_WEIGHTS][i] +=
            0.25F * (weir_random_unit_at(1, i) - 0.5F); /* No bias is 0. */
        regions[WEIR_REGION_SECOND_MOMENTS][i] = 1e-4F; /* From 0, Adam would magnify rounding. */
    }
    for (int i = 0; i < weir_graph_setting_count(graph); i++)
        regions[WEIR_REGION_SETTINGS][i] = weir_graph_setting(graph, i);
    for (int i = 0; i < ROWS * graph->input_values; i++)
        regions[WEIR_REGION_RING_X][i] = 2 * weir_random_unit_at(2, i) - 1;
    for (int i = 0; i < ROWS; i++) regions[WEIR_REGION_RING_Y][i] = (float)(i % CLASSES);
    *self->state = (weir_step_state){
        .seed = 3, .base_rate = 0.1F, .rule = weir_optimizer_defaults(WEIR_OPTIMIZER_ADAM).rule};
}

static weir_status read_results(const prober *self, float *results, weir_error *err) {
    const weir_graph *graph = &self->model.graph;
    const weir_backend_ops *call = self->backend->ops;
    weir_step_state state;
    assert(1 + graph->weight_floats + graph->trained_floats <= WEIR_PROBE_FLOATS);
    WEIR_TRY(call->read(self->backend, &state, self->state, sizeof state, err));
    *results++ = (float)(state.loss_sum / ROWS);
    WEIR_TRY(call->read(self->backend, results, self->regions[WEIR_REGION_WEIGHTS],
                        graph->weight_floats * sizeof(float), err));
    return call->read(self->backend, results + graph->weight_floats,
                      self->regions[WEIR_REGION_GRADIENTS], graph->trained_floats * sizeof(float),
                      err);
}

static weir_status run(prober *self, weir_probe *probe, weir_error *err) {
    weir_backend *backend = self->backend;
    const weir_backend_ops *call = backend->ops;
    const weir_shape input =
        probe->convolves ? (weir_shape){3, {HEIGHT, WIDTH, CHANNELS}} : weir_vector(INPUTS);
    const weir_step_form form = {ROWS, ROWS, true, WEIR_LOSS_CROSS_ENTROPY};
    WEIR_TRY(weir_model_init(&self->model,
                             probe->convolves ? IMAGE_LAYERS DENSE_LAYERS : DENSE_LAYERS,
                             (weir_model_task){input, CLASSES, true, .format = 2}, err));
    WEIR_TRY(weir_step_lower(&self->step, &self->model.graph, backend, form, err));
    weir_op_list list = {self->step.ops, self->step.op_count, .models = 1};
    const size_t workspace_bytes = call->needs(backend, &list).workspace_bytes;
    const bool is_on_host = weir_backend_uses_host_memory(backend);
    weir_arena counter = {0};
    self->workspace_bytes = is_on_host ? workspace_bytes : 0;
    lay_out(self, &counter);
    if (!(self->host = aligned_alloc(WEIR_ARENA_ALIGNMENT, counter.used_bytes)))
        return weir_fail_memory(err);
    memset(self->host, 0, counter.used_bytes);
    void *workspace = lay_out(self, &(weir_arena){self->host, counter.used_bytes});
    fill(self);
    if (!is_on_host) {
        const size_t bytes = counter.used_bytes + workspace_bytes + WEIR_ARENA_ALIGNMENT;
        void *base = NULL;
        WEIR_TRY(call->allocate(backend, bytes, &base, err));
        self->workspace_bytes = workspace_bytes;
        workspace = lay_out(self, &(weir_arena){base, bytes});
        WEIR_TRY(call->write(backend, base, self->host, counter.used_bytes, err));
    }
    weir_program *program = NULL;
    weir_step_resolve(&self->step, self->regions);
    list.state = self->state;
    WEIR_TRY(call->record(backend, &list, workspace, &program, err));
    WEIR_TRY(call->replay(backend, program, 1, err));
    return read_results(self, probe->results, err);
}

weir_status weir_probe_run(weir_backend *backend, void *probe, weir_error *err) {
    prober self = {backend};
    const weir_status status = run(&self, probe, err);
    free(self.host);
    weir_step_free(&self.step);
    weir_model_free(&self.model);
    return status;
}

bool weir_probe_agrees(const weir_probe *probe, const weir_probe *expected) {
    for (int i = 0; i < WEIR_PROBE_FLOATS; i++)
        if (!(fabsf(probe->results[i] - expected->results[i]) <=
              1e-4F * (1 + fabsf(expected->results[i]))))
            return false;
    return true;
}
