#include "pipeline/graph/step.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "pipeline/graph/ops/arithmetic.h"
#include "pipeline/graph/rewrite.h"
#include "pipeline/graph/update.h"

enum { ELEMENT_BYTES = 4 }; /* Of every type. */

typedef struct tensor_state {
    bool wants_gradient; /* It is trained, or something that it depends on is. */
    void *buffer;
    void *gradient; /* All that has reached it so far; a parameter's lasts from slice to slice. */
    void *saved[2]; /* Of the node whose first output it is. */
} tensor_state;

typedef struct lowering {
    weir_lowering slice; /* What definitions see. */
    weir_graph graph;    /* A copy, in which nodes may trade places. */
    weir_backend *backend;
    weir_step_form form;
    weir_step *step;
    weir_sequence sequence;
    weir_placement placement;
    tensor_state *tensors;
    /* These too are for each tensor. */
    weir_activation *activations; /* That its node applies, in place of the node after. */
    bool *needed, *needed_by_divisors;

    const weir_node *node; /* In hand. */
    bool going_forward, accumulates;
    void **dx; /* For each of its inputs. */
} lowering;

static lowering *whole(weir_lowering *to) { return (lowering *)to; }

static void *in_region(weir_region region, int64_t floats) {
    return weir_address(region, (uint64_t)floats * sizeof(float));
}

static int node_number(const lowering *self) { return (int)(self->node - self->graph.nodes); }

void weir_lower_add(weir_lowering *to, weir_op op) {
    lowering *self = whole(to);
    weir_sequence_add(&self->sequence, &op, self->going_forward ? node_number(self) : -1);
}

void *weir_lower_scratch(weir_lowering *to, int64_t bytes) {
    return weir_sequence_add_value(&whole(to)->sequence, (weir_value){bytes});
}

static int rows_of(const lowering *self, const weir_tensor *tensor) {
    return weir_tensor_is_weight(tensor) ? 1 : self->slice.rows;
}

static void *buffer_like(lowering *self, int tensor) {
    const weir_tensor *like = &self->graph.tensors[tensor];
    return weir_lower_scratch(&self->slice, rows_of(self, like) * like->count * ELEMENT_BYTES);
}

static tensor_state *input_of(const lowering *self, int input) {
    return input < self->node->input_count ? &self->tensors[self->node->inputs[input]] : NULL;
}

void *weir_lower_x(weir_lowering *to, int input) {
    const tensor_state *x = input_of(whole(to), input);
    return x ? x->buffer : NULL;
}

void *weir_lower_y(weir_lowering *to, int output) {
    lowering *self = whole(to);
    tensor_state *y = &self->tensors[self->node->output + output];
    if (!y->buffer) y->buffer = buffer_like(self, self->node->output + output);
    return y->buffer;
}

void weir_lower_view(weir_lowering *to) {
    whole(to)->tensors[whole(to)->node->output].buffer = weir_lower_x(to, 0);
}

void *weir_lower_saved(weir_lowering *to, int slot, int64_t bytes) {
    lowering *self = whole(to);
    tensor_state *y = &self->tensors[self->node->output];
    assert(slot < WEIR_COUNT(y->saved));
    if (y->wants_gradient && !y->saved[slot])
        y->saved[slot] =
            weir_sequence_add_value(&self->sequence, (weir_value){bytes, .saved = true});
    return y->saved[slot];
}

weir_activation weir_lower_activation(weir_lowering *to) {
    return whole(to)->activations[whole(to)->node->output];
}

const float *weir_lower_setting(weir_lowering *to) {
    return in_region(WEIR_REGION_SETTINGS, node_number(whole(to)));
}

const float *weir_lower_second_setting(weir_lowering *to) {
    return in_region(WEIR_REGION_SETTINGS, to->graph->node_count + node_number(whole(to)));
}

/* As with blocks, the first ones do. */
bool weir_lower_recomputes(weir_lowering *to) {
    const lowering *self = whole(to);
    const weir_graph *graph = to->graph;
    return self->node->layer.def->recomputes_itself &&
           self->tensors[self->node->output].wants_gradient &&
           weir_graph_recurrences(graph, node_number(self)) * WEIR_ALL_SIXTEENTHS <
               weir_graph_recurrences(graph, graph->node_count) *
                   self->form.recomputation.sixteenths;
}

void weir_lower_may_overwrite(weir_lowering *to, void *result, const void *source) {
    if (!weir_address_value(result)) return;
    int *overwrites = whole(to)->sequence.values[weir_address_value(result)].overwrites;
    assert(overwrites[1] == 0);
    overwrites[overwrites[0] != 0] = weir_address_value(source);
}

void *weir_lower_dy(weir_lowering *to, int output) {
    return whole(to)->tensors[whole(to)->node->output + output].gradient;
}

bool weir_lower_wants_dx(weir_lowering *to, int input) {
    const tensor_state *x = input_of(whole(to), input);
    return x && x->wants_gradient;
}

bool weir_lower_offer_to_accumulate(weir_lowering *to) {
    lowering *self = whole(to);
    bool all_have_one = true;
    for (int i = weir_node_first_weight(self->node); i < self->node->input_count; i++)
        all_have_one &= !input_of(self, i)->wants_gradient || input_of(self, i)->gradient;
    return self->accumulates = all_have_one;
}

/* A parameter's first gradient goes straight to its place. */
void *weir_lower_dx(weir_lowering *to, int input) {
    lowering *self = whole(to);
    if (!weir_lower_wants_dx(to, input)) return NULL;
    if (self->dx[input]) return self->dx[input];
    const weir_tensor *tensor = weir_node_input(&self->graph, self->node, input);
    tensor_state *x = input_of(self, input);
    if (weir_tensor_is_weight(tensor) && (!x->gradient || self->accumulates))
        return self->dx[input] = x->gradient = in_region(WEIR_REGION_GRADIENTS, tensor->offset);
    return self->dx[input] = buffer_like(self, self->node->inputs[input]);
}

void weir_lower_pass_gradient(weir_lowering *to, int input, void *gradient) {
    if (weir_lower_wants_dx(to, input)) whole(to)->dx[input] = gradient;
}

/* Adds to what has reached the tensor by other ways. */
static void add_gradient(lowering *self, int tensor, void *gradient) {
    const weir_tensor *of = &self->graph.tensors[tensor];
    void **total = &self->tensors[tensor].gradient;
    if (!gradient || (weir_tensor_is_weight(of) && gradient == *total)) return;
    if (!*total) {
        *total = gradient;
        return;
    }
    float *sum = weir_tensor_is_weight(of) ? *total : buffer_like(self, tensor);
    weir_lower_may_overwrite(&self->slice, sum, gradient);
    weir_lower_may_overwrite(&self->slice, sum, *total);
    weir_lower_add(
        &self->slice,
        (weir_op){WEIR_OP_ACTIVATION, .activation = {rows_of(self, of), (int)of->count,
                                                     .x = gradient, .y = sum, .addend = *total}});
    *total = sum;
}

static void differentiate(lowering *self) {
    for (int n = self->graph.node_count - 1; n >= 0; n--) {
        const weir_node *node = self->node = &self->graph.nodes[n];
        bool reached = false;
        for (int i = 0; i < node->output_count; i++)
            reached |= weir_lower_dy(&self->slice, i) != NULL;
        if (!reached || !self->tensors[node->output].wants_gradient) continue;
        self->accumulates = false;
        memset(self->dx, 0, node->input_count * sizeof *self->dx);
        node->layer.def->gradient(&self->slice, node);
        if (weir_lower_recomputes(&self->slice))
            self->step->repeated_work += self->slice.rows * weir_node_work(node);
        for (int i = 0; i < node->input_count; i++)
            add_gradient(self, node->inputs[i], self->dx[i]);
    }
}

/* Takes some columns of the slice's rows from the ring. */
static void *fetch(lowering *self, weir_region ring, int ring_width, int column, int width,
                   bool to_integers) {
    const int rows = self->slice.rows;
    float *to = weir_lower_scratch(&self->slice, (int64_t)rows * width * ELEMENT_BYTES);
    const float *from = in_region(ring, (int64_t)self->slice.first_row * ring_width);
    weir_lower_add(
        &self->slice,
        (weir_op){WEIR_OP_COPY, .copy = {rows, width, ring_width, column, width, 0, WEIR_COPY_FETCH,
                                         to_integers, .from = from, .to = to}});
    return to;
}

static void go_forward(lowering *self, const bool *needed) {
    const weir_graph *graph = &self->graph;
    for (int i = 0, column = 0; i < graph->tensor_count; i++) {
        const weir_tensor *tensor = &graph->tensors[i];
        tensor_state *state = &self->tensors[i];
        if (weir_tensor_is_weight(tensor)) continue;
        *state = (tensor_state){state->wants_gradient};
        if (tensor->role != WEIR_TENSOR_INPUT) continue;
        if (needed[i])
            state->buffer = fetch(self, WEIR_REGION_RING_X, graph->input_values, column,
                                  (int)tensor->count, tensor->type == WEIR_TENSOR_INT32);
        column += (int)tensor->count;
    }
    self->going_forward = true;
    for (self->node = graph->nodes; self->node < graph->nodes + graph->node_count; self->node++)
        if (needed[self->node->output]) self->node->layer.def->forward(&self->slice, self->node);
    self->going_forward = false;
}

static weir_loss loss_of(const weir_graph_output *output, weir_loss otherwise) {
    return output->loss == WEIR_LOSS_AUTO ? otherwise : output->loss;
}

static int count_targets(const weir_graph *graph, const weir_graph_output *output, weir_loss loss) {
    return loss_of(output, loss) == WEIR_LOSS_CROSS_ENTROPY
               ? 1
               : (int)graph->tensors[output->tensor].count;
}

int weir_step_targets(const weir_graph *graph, weir_loss loss) {
    int targets = 0;
    for (int i = 0; i < graph->output_count; i++)
        targets += count_targets(graph, &graph->outputs[i], loss);
    return targets;
}

static void add_losses(lowering *self) {
    const weir_graph *graph = &self->graph;
    const int given = self->form.targets;
    const int all_targets = (given ? given : weir_step_targets(graph, self->form.loss)) +
                            self->form.is_weighted + self->form.unread_columns;
    for (int i = 0, column = 0; i < graph->output_count; i++) {
        const weir_graph_output *output = &graph->outputs[i];
        const int targets = given ? given : count_targets(graph, output, self->form.loss);
        weir_loss_args args = {self->slice.rows, (int)graph->tensors[output->tensor].count,
                               self->form.rows,  loss_of(output, self->form.loss),
                               targets,          self->tensors[output->tensor].buffer};
        args.target = fetch(self, WEIR_REGION_RING_Y, all_targets, column, targets, false);
        if (self->form.is_weighted)
            args.weights = fetch(self, WEIR_REGION_RING_Y, all_targets, given, 1, false);
        args.constants = i == 0 ? in_region(WEIR_REGION_LOSS_CONSTANTS, 0) : NULL;
        args.dy = buffer_like(self, output->tensor);
        weir_lower_add(&self->slice, (weir_op){WEIR_OP_LOSS, .loss = args});
        add_gradient(self, output->tensor, args.dy);
        column += targets;
    }
}

static void emit_outputs(lowering *self) {
    const weir_graph *graph = &self->graph;
    float *to =
        in_region(WEIR_REGION_OUTPUTS, (int64_t)self->slice.first_row * graph->output_values);
    for (int i = 0, column = 0; i < graph->output_count; i++) {
        const int tensor = graph->outputs[i].tensor, width = (int)graph->tensors[tensor].count;
        weir_lower_add(
            &self->slice,
            (weir_op){WEIR_OP_COPY,
                      .copy = {self->slice.rows, width, width, 0, graph->output_values, column,
                               WEIR_COPY_EMIT, .from = self->tensors[tensor].buffer, .to = to}});
        column += width;
    }
}

static weir_operand number_in(void *buffer, int rows) {
    return weir_operand_of(buffer, (weir_shape){0}, rows);
}

static weir_operand divisor_of(const lowering *self, const weir_graph_output *loss) {
    return number_in(in_region(WEIR_REGION_DIVISORS, loss - self->graph.outputs), 1);
}

/* Adds the slice's rows to the batch's divisors. */
static void sum_divisors(lowering *self) {
    weir_lowering *to = &self->slice;
    const weir_graph *graph = &self->graph;
    for (const weir_graph_output *at = graph->outputs; at < graph->outputs + graph->output_count;
         at++) {
        if (at->reduction != WEIR_RATIO_LOSS) continue;
        const weir_operand total = divisor_of(self, at),
                           rows = number_in(self->tensors[at[1].tensor].buffer, to->rows);
        const weir_operand sum = weir_lower_sum_to(to, total, rows, rows, WEIR_BINARY_ADD,
                                                   to->first_row == 0 ? total.buffer : NULL);
        if (to->first_row > 0) weir_lower_combine(to, sum, total, WEIR_BINARY_ADD, total.buffer);
    }
}

/* As x / d^2 * d, whose last step makes it 0 where d is. */
static void *divide_or_zero(weir_lowering *to, weir_operand x, weir_operand divisor) {
    const weir_operand square =
        weir_lower_combine(to, divisor, divisor, WEIR_BINARY_MULTIPLY, NULL);
    x = weir_lower_combine(to, x, square, WEIR_BINARY_DIVIDE, NULL);
    return weir_lower_combine(to, x, divisor, WEIR_BINARY_MASK, NULL).buffer;
}

/* Where the graph computes its own losses, each row's has the same gradient. */
static void start_gradient(lowering *self, const weir_graph_output *loss) {
    if (loss->reduction == WEIR_NOT_A_LOSS) return;
    const weir_copy_args args = {
        self->slice.rows,
        1,
        1,
        0,
        1,
        0,
        .fill = loss->reduction == WEIR_MEAN_LOSS ? 1 / (float)self->form.rows : 1,
        .to = buffer_like(self, loss->tensor)};
    weir_lower_add(&self->slice, (weir_op){WEIR_OP_COPY, .copy = args});
    add_gradient(
        self, loss->tensor,
        loss->reduction == WEIR_RATIO_LOSS
            ? divide_or_zero(&self->slice, number_in(args.to, args.rows), divisor_of(self, loss))
            : args.to);
}

/* Places the sequence, and moves it to the end of the step. */
static void finish_sequence(lowering *self) {
    weir_sequence *sequence = &self->sequence;
    weir_step *step = self->step;
    weir_pass_place(sequence, &self->placement);
    const size_t bytes = sequence->op_count * sizeof(weir_op);
    weir_op *ops = sequence->failed ? NULL : realloc(step->ops, weir_step_bytes(step) + bytes);
    if ((sequence->failed = !ops)) return;
    memcpy(ops + step->op_count, sequence->ops, bytes);
    step->ops = ops;
    step->op_count += sequence->op_count;
    sequence->op_count = sequence->value_count = 0;
}

static void go_forward_and_back(lowering *self) {
    go_forward(self, self->needed);
    if (self->form.training && self->form.loss != WEIR_LOSS_AUTO)
        add_losses(self);
    else
        emit_outputs(self);
    if (self->form.training) {
        if (self->slice.rows == self->form.rows) sum_divisors(self);
        for (int i = 0; i < self->graph.output_count; i++)
            start_gradient(self, &self->graph.outputs[i]);
        start_gradient(self, &self->graph.penalty);
        differentiate(self);
    }
}

static void add_slice(lowering *self) {
    go_forward_and_back(self);
    if (self->backend) weir_pass_fuse(&self->sequence, self->backend);
    if (self->form.training) weir_pass_rematerialise(&self->sequence, &self->graph);
    if (self->form.training)
        self->step->repeated_work +=
            self->slice.rows *
            weir_pass_recompute(&self->sequence, &self->graph, self->form.recomputation);
    finish_sequence(self);
}

/* One row has no spread, and the few that an epoch may leave over have one that is mostly noise. */
static bool has_too_few_rows(const lowering *self) {
    if (self->slice.rows == 1) return true;
    const int ranks = WEIR_MAX(self->form.part.count, 1);
    const int whole_share = (self->form.rows + self->form.missing_rows) / ranks;
    return self->form.missing_rows > 0 &&
           self->form.rows / ranks <
               WEIR_MIN(whole_share, weir_graph_normalised_rows(&self->graph));
}

/* Every slice's gradient needs the whole batch's divisors. They depend on few nodes, so those go
 * forward for all the slices first. */
static void add_divisors(lowering *self) {
    weir_lowering *slice = &self->slice;
    const weir_graph *graph = &self->graph;
    assert(self->form.part.count == 0);
    for (int i = 0; i < graph->output_count; i++)
        if (graph->outputs[i].reduction == WEIR_RATIO_LOSS)
            self->needed_by_divisors[graph->outputs[i + 1].tensor] = true;
    weir_graph_trace_back(graph, self->needed_by_divisors);
    for (slice->first_row = 0; slice->first_row < self->form.rows && !self->sequence.failed;
         slice->first_row += slice->rows) {
        slice->rows = WEIR_MIN(self->form.slice_rows, self->form.rows - slice->first_row);
        go_forward(self, self->needed_by_divisors);
        sum_divisors(self);
        finish_sequence(self);
    }
}

static void add_batch(lowering *self) {
    weir_lowering *slice = &self->slice;
    const int rows = self->form.rows;
    const int begin = weir_part_begin(self->form.part, rows),
              end = weir_part_end(self->form.part, rows);
    weir_lower_add(slice, (weir_op){WEIR_OP_BEGIN, .begin = {rows, self->form.training,
                                                             in_region(WEIR_REGION_RATES, 0)}});
    finish_sequence(self);
    if (self->form.training && rows > self->form.slice_rows &&
        weir_graph_has_ratio_loss(&self->graph))
        add_divisors(self);
    slice->first_row = begin;
    for (int64_t slices = weir_divide_up(end - begin, self->form.slice_rows);
         slices > 0 && !self->sequence.failed; slices--) {
        slice->rows = (int)weir_divide_up(end - slice->first_row, slices);
        slice->share = (double)slice->rows / (end - begin);
        slice->share_before = slice->share_after;
        slice->share_after += slice->share * rows / (rows + self->form.missing_rows);
        slice->too_few_rows = has_too_few_rows(self);
        add_slice(self);
        slice->first_row += slice->rows;
    }
}

static bool has_gradient(const void *user, int tensor) {
    return ((const lowering *)user)->tensors[tensor].gradient != NULL;
}

static void add_update(lowering *self) {
    if (self->form.rows == 0) {
        /* One row, which is then thrown away, shows which weights the losses reach. */
        self->slice.rows = 1;
        go_forward_and_back(self);
        self->sequence.op_count = self->sequence.value_count = 0;
    }
    weir_add_update(&self->sequence, &self->graph, &self->form, has_gradient, self);
}

static void start_tensors(lowering *self) {
    const weir_graph *graph = &self->graph;
    for (int i = 0; i < graph->tensor_count; i++) {
        const weir_tensor *tensor = &graph->tensors[i];
        tensor_state *state = &self->tensors[i];
        if (weir_tensor_is_weight(tensor))
            state->buffer = in_region(WEIR_REGION_WEIGHTS, tensor->offset);
        state->wants_gradient = self->form.training && weir_tensor_is_trained(tensor);
        const weir_node *node = tensor->producer < 0 ? NULL : &graph->nodes[tensor->producer];
        if (!node || node->layer.def->stops_gradient) continue;
        for (int j = 0; j < node->input_count; j++)
            state->wants_gradient |= self->tensors[node->inputs[j]].wants_gradient;
    }
}

/* Other nodes, such as those of a mask that nothing reads, are left out. */
static void find_needed(lowering *self) {
    const weir_graph *graph = &self->graph;
    for (int i = 0; self->form.training && i < graph->node_count; i++)
        self->needed[graph->nodes[i].output] = weir_node_takes_statistics(graph, &graph->nodes[i]);
    if (self->form.training && graph->penalty.reduction) self->needed[graph->penalty.tensor] = true;
    weir_graph_trace_outputs(graph, self->needed);
}

static void add_step(lowering *self) {
    start_tensors(self);
    find_needed(self);
    weir_rewrite_order(&self->graph);
    if (self->backend) {
        weir_rewrite_absorb(&self->graph);
        weir_rewrite_activations(&self->graph, self->activations);
    }
    if (self->form.rows > 0) add_batch(self);
    if (self->form.training && self->form.part.count == 0) add_update(self);
    if (!self->form.training && self->form.rows == 0)
        weir_add_penalties(&self->sequence, &self->graph);
    if (self->sequence.op_count > 0) finish_sequence(self);
}

static void *copy_of(const void *items, size_t bytes) {
    void *copy = malloc(bytes);
    return copy ? memcpy(copy, items, bytes) : NULL;
}

weir_status weir_step_lower(weir_step *step, const weir_graph *graph, weir_backend *backend,
                            weir_step_form form, weir_error *err) {
    *step = (weir_step){0};
    lowering self = {{form.training}, *graph, backend, form, step};
    int most_inputs = 1;
    for (int i = 0; i < graph->node_count; i++)
        most_inputs = WEIR_MAX(most_inputs, graph->nodes[i].input_count);
    self.slice.graph = &self.graph;
    self.graph.nodes = copy_of(graph->nodes, graph->node_count * sizeof(weir_node));
    self.graph.tensors = copy_of(graph->tensors, graph->tensor_count * sizeof(weir_tensor));
    self.tensors = calloc((size_t)graph->tensor_count, sizeof *self.tensors);
    self.activations = calloc((size_t)graph->tensor_count, sizeof *self.activations);
    self.needed = calloc((size_t)graph->tensor_count, sizeof *self.needed);
    self.needed_by_divisors = calloc((size_t)graph->tensor_count, sizeof *self.needed);
    self.dx = calloc((size_t)most_inputs, sizeof *self.dx);
    const bool started = self.graph.nodes && self.graph.tensors && self.tensors &&
                         self.activations && self.needed && self.needed_by_divisors && self.dx;
    if (started) add_step(&self);
    const bool failed = !started || self.sequence.failed;
    step->temporary_bytes = self.placement.block_bytes;
    free(self.placement.buffers);
    weir_sequence_free(&self.sequence);
    free(self.dx);
    free(self.needed_by_divisors);
    free(self.needed);
    free(self.activations);
    free(self.tensors);
    free(self.graph.tensors);
    free(self.graph.nodes);
    return failed ? weir_fail_memory(err) : WEIR_OK;
}

void weir_step_free(weir_step *step) {
    free(step->ops);
    *step = (weir_step){0};
}
