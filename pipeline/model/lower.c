#include "pipeline/model/lower.h"

#include <stdlib.h>

#include "base/arena.h"
#include "pipeline/model/emit.h"

typedef struct lowering {
    weir_emitter emitter;
    weir_step_form form;
    weir_stages stages;
    weir_stage *earliest_owed; /* No stage before it has been handed a gradient yet. */
} lowering;

#define LINK(pointer, place) weir_graph_link(self->emitter.graph, (void *)&(pointer), place)

static weir_stage *last_stage(const lowering *self) {
    return &self->stages.items[self->stages.count - 1];
}

static weir_place fetch(lowering *self, weir_region ring, int width) {
    const weir_emitter *emitter = &self->emitter;
    weir_place to = weir_emit_buffer(emitter, width);
    weir_emit_copy(emitter, WEIR_OP_FETCH, width,
                   (weir_place){ring, (int64_t)emitter->first_row * width}, to);
    return to;
}

static void add_forward_pass(lowering *self) {
    self->stages.items->y = fetch(self, WEIR_REGION_RING_X, self->emitter.model->inputs);
    for (weir_stage *at = self->stages.items + 1; at <= last_stage(self); at++)
        weir_emit_forward(&self->emitter, at);
}

/* Computes a stage's output again if it was not kept, and whatever that takes. */
static void recall(lowering *self, weir_stage *wanted) {
    if (weir_place_exists(wanted->y)) return;
    weir_stage *first = wanted;
    wanted->missed = true;
    for (weir_stage *at = wanted; at >= first; at--)
        for (int i = 0; at->missed && i < 2; i++) {
            weir_stage *read = i == 0 ? at->source : at->shortcut;
            if (!read || weir_place_exists(read->y)) continue;
            read->missed = true;
            first = WEIR_MIN(first, read);
        }
    weir_emitter again = self->emitter;
    again.again = true;
    for (weir_stage *at = first; at <= wanted; at++) {
        if (!at->missed) continue;
        at->missed = false;
        weir_emit_forward(&again, at);
        again.graph->repeated_work += weir_layer_work(at->layer) * again.rows;
    }
}

/* A join hands one gradient to both of its sources, and the first to use it must leave it whole. */
static bool is_awaited(const lowering *self, const weir_stage *now, weir_place gradient) {
    for (const weir_stage *at = now - 1; at >= self->earliest_owed; at--)
        if (weir_place_exists(at->dy) && at->dy.at == gradient.at) return true;
    return false;
}

static void hand_down(lowering *self, weir_stage *to, weir_place gradient, bool may_overwrite) {
    if (!to->wants_gradient) return;
    self->earliest_owed = WEIR_MIN(self->earliest_owed, to);
    if (!weir_place_exists(to->dy)) {
        to->dy = gradient;
        return;
    }
    int width = weir_shape_values(to->layer->out);
    weir_place sum = may_overwrite ? gradient : weir_emit_buffer(&self->emitter, width);
    weir_emit_sum(&self->emitter, width, gradient, to->dy, sum);
    to->dy = sum;
}

static void go_back_through_join(lowering *self, const weir_stage *at) {
    weir_place dx = at->dy;
    if (at->activation != WEIR_ACTIVATION_NONE) {
        if (is_awaited(self, at, at->dy))
            dx = weir_emit_buffer(&self->emitter, weir_shape_values(at->layer->in));
        weir_emit_backward(&self->emitter, at, at->dy, dx);
    }
    hand_down(self, at->source, dx, false);
    hand_down(self, at->shortcut, dx, false);
}

static void go_back_through_layer(lowering *self, const weir_stage *at) {
    const weir_emitter *emitter = &self->emitter;
    const weir_layer *layer = at->layer;
    bool awaited = is_awaited(self, at, at->dy);
    weir_place dy = at->dy, dx = WEIR_NOWHERE;
    if (awaited && weir_layer_has_kernel(layer)) {
        dy = weir_emit_buffer(emitter, weir_shape_values(layer->out));
        weir_emit_sum(emitter, weir_shape_values(layer->out), at->dy, WEIR_NOWHERE, dy);
    }
    bool in_place = !awaited && !weir_layer_has_kernel(layer) &&
                    layer->spec.kind != WEIR_LAYER_POOL && layer->spec.kind != WEIR_LAYER_LOG_ODDS;
    if (at->source->wants_gradient)
        dx = in_place ? dy : weir_emit_buffer(emitter, weir_shape_values(layer->in));
    weir_emit_backward(emitter, at, dy, dx);
    hand_down(self, at->source, dx, true);
}

static void add_backward_pass(lowering *self) {
    self->earliest_owed = last_stage(self);
    for (weir_stage *at = self->stages.items; at <= last_stage(self); at++)
        if (!at->kept) at->y = WEIR_NOWHERE;
    for (weir_stage *at = last_stage(self); at > self->stages.items; at--) {
        if (!weir_place_exists(at->dy)) continue;
        if (weir_backward_reads_x(at)) recall(self, at->source);
        if (weir_backward_reads_y(at)) recall(self, at);
        /* Nothing may come between the two, since a back end may fuse them. */
        if (weir_stage_pools_a_convolution(at)) recall(self, at->source->source);
        (at->shortcut ? go_back_through_join : go_back_through_layer)(self, at);
        at->dy = WEIR_NOWHERE;
    }
}

static void add_loss(lowering *self) {
    const weir_emitter *emitter = &self->emitter;
    weir_stage *last = last_stage(self);
    weir_place target = fetch(self, WEIR_REGION_RING_Y, emitter->model->targets);
    last->dy = weir_emit_buffer(emitter, emitter->model->outputs);
    weir_loss_args *args = &weir_graph_add(emitter->graph, WEIR_OP_LOSS)->loss;
    *args = (weir_loss_args){.rows = emitter->rows,
                             .outputs = emitter->model->outputs,
                             .batch_rows = self->form.rows,
                             .loss = self->form.loss};
    LINK(args->y, last->y);
    LINK(args->target, target);
    LINK(args->class_weights, (weir_place){WEIR_REGION_CLASS_WEIGHTS});
    LINK(args->dy, last->dy);
}

static void add_update(lowering *self, int64_t first, int64_t end, bool new_head) {
    if (first == end) return;
    weir_update_args *args = &weir_graph_add(self->emitter.graph, WEIR_OP_UPDATE)->update;
    *args = (weir_update_args){end - first, self->form.optimizer, .new_head = new_head};
    LINK(args->weights, ((weir_place){WEIR_REGION_WEIGHTS, first}));
    LINK(args->gradients, ((weir_place){WEIR_REGION_GRADIENTS, first}));
    LINK(args->first, ((weir_place){WEIR_REGION_FIRST_MOMENTS, first}));
    LINK(args->second, ((weir_place){WEIR_REGION_SECOND_MOMENTS, first}));
}

static void add_slice(lowering *self) {
    const weir_emitter *emitter = &self->emitter;
    int outputs = emitter->model->outputs;
    add_forward_pass(self);
    if (self->form.training) {
        add_loss(self);
        add_backward_pass(self);
    } else {
        weir_place to = {WEIR_REGION_OUTPUTS, (int64_t)emitter->first_row * outputs};
        weir_emit_copy(emitter, WEIR_OP_EMIT, outputs, last_stage(self)->y, to);
    }
    weir_graph_place(emitter->graph);
}

/* One row has no spread, and the few that an epoch may leave over have one that is mostly noise. */
static bool has_too_few_rows(const lowering *self) {
    const weir_emitter *emitter = &self->emitter;
    if (emitter->rows == 1) return true;
    const int ranks = WEIR_MAX(self->form.part.count, 1);
    const int whole_share = (self->form.rows + self->form.missing_rows) / ranks;
    return self->form.missing_rows > 0 &&
           self->form.rows / ranks <
               WEIR_MIN(whole_share, weir_model_normalised_rows(emitter->model));
}

static void add_batch(lowering *self) {
    weir_emitter *emitter = &self->emitter;
    const int rows = self->form.rows;
    const int begin = weir_part_begin(self->form.part, rows),
              end = weir_part_end(self->form.part, rows);
    weir_graph_add(emitter->graph, WEIR_OP_BEGIN)->begin =
        (weir_begin_args){rows, self->form.training};
    emitter->first_row = begin;
    emitter->share_after = 0;
    for (int64_t slices = weir_divide_up(end - begin, self->form.slice_rows); slices > 0;
         slices--) {
        emitter->rows = (int)weir_divide_up(end - emitter->first_row, slices);
        emitter->share = (double)emitter->rows / (end - begin);
        emitter->share_before = emitter->share_after;
        emitter->share_after += emitter->share * rows / (rows + self->form.missing_rows);
        emitter->too_few_rows = has_too_few_rows(self);
        emitter->accumulates = emitter->first_row > begin;
        add_slice(self);
        emitter->first_row += emitter->rows;
    }
}

static void add_step(lowering *self) {
    if (self->form.rows > 0) add_batch(self);
    if (!self->form.training || self->form.part.count > 0) return;
    const weir_model *model = self->emitter.model;
    const int64_t head =
        model->new_head_offset > 0 ? model->new_head_offset : model->trained_floats;
    add_update(self, 0, head, false);
    add_update(self, head, model->trained_floats, true);
}

weir_status weir_lower(weir_graph *graph, const weir_model *model, weir_step_form form,
                       weir_error *err) {
    *graph = (weir_graph){0};
    lowering self = {{graph, model, form.training}, form};
    weir_status status =
        weir_stages_list(&self.stages, model, form.training, form.recomputation, err);
    if (status == WEIR_OK) {
        add_step(&self);
        status = weir_graph_allocate(graph, err);
    }
    if (status == WEIR_OK) add_step(&self);
    free(self.stages.items);
    return status;
}
