#include "pipeline/trainer/trainer.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/pool.h"
#include "pipeline/fit/economy.h"
#include "pipeline/fit/net.h"
#include "pipeline/graph/operation.h"
#include "pipeline/keras/optimizer.h"

/* What the caller will allocate, so that the budget covers that too. */
typedef struct caller_memory {
    size_t bytes;
    size_t row_bytes;   /* For each row of a slot. */
    size_t output_rows; /* Whose outputs it keeps. */
    bool holds_moments; /* It keeps a copy of the optimiser's. */
} caller_memory;

struct weir_keras {
    weir_import import;
    weir_model model; /* It borrows the import's graph. */
    weir_net_config config;
    uint64_t seed;
    caller_memory caller;
    int64_t free_rows; /* The rows to infer if any batch will do, and otherwise 0. */
    weir_plan plan;
    weir_net net;
    weir_ring ring;
    /* For the model's Random layers. */
    int augmenting_threads;
    weir_pool *pool;
    float *scratch;     /* An image for each thread. */
    weir_slot *claimed; /* NULL until the caller asks for the next inputs. */
    int started_rows;   /* 0 once they are finished. */
    bool started_training;
    int64_t steps;
    double penalty; /* Of the weights as they are now; NaN if it is not known. */
};

static weir_status import_model(weir_keras *self, const json_t *request, weir_error *err) {
    const char *version = weir_json_text_at(request, "keras"),
               *backend = weir_json_text_at(request, "backend"),
               *layout = weir_json_text_at(request, "image_data_format");
    const json_t *losses = json_object_get(request, "losses"),
                 *optimizer = json_object_get(request, "optimizer");
    if (!version)
        return weir_fail(err, WEIR_ERR_USAGE, "the request must give the version of \"keras\"");
    const weir_import_request wanted = {
        .model = json_object_get(request, "model"),
        .input_shapes = json_object_get(request, "inputs"),
        .release = weir_keras_release(version),
        .training_argument = weir_training_argument_in(version),
        .predicts = json_is_true(json_object_get(request, "predicts")),
        .losses = json_is_array(losses) ? losses : NULL,
        .uses_logits = !backend || strcmp(backend, "tensorflow") == 0,
        .sums_activity = weir_sums_activity_in(version),
        .channels_first = layout && strcmp(layout, "channels_first") == 0,
        .optimizer = json_is_object(optimizer) ? optimizer : NULL,
        .undecayed = json_object_get(request, "undecayed"),
        .trainable = json_object_get(request, "trainable"),
        .never_trains = !json_is_object(optimizer)};
    WEIR_TRY(weir_import_keras(&self->import, &wanted, err));
    const weir_graph *graph = &self->import.graph;
    if (graph->output_count == 0)
        return weir_fail(err, WEIR_ERR_USAGE, "the request asks for no output and no loss");
    self->model =
        (weir_model){*graph, .inputs = graph->input_values, .outputs = graph->output_values};
    return WEIR_OK;
}

static size_t size_at(const json_t *request, const char *key) {
    return (size_t)WEIR_MAX(0, json_integer_value(json_object_get(request, key)));
}

static weir_status read_request(weir_keras *self, const json_t *request, weir_error *err) {
    WEIR_TRY(import_model(self, request, err));
    const json_int_t rows = json_integer_value(json_object_get(request, "rows")),
                     batch = json_integer_value(json_object_get(request, "batch"));
    if (rows < 1 || batch < 1 || WEIR_MIN(rows, batch) > 1 << 24)
        return weir_fail(err, WEIR_ERR_USAGE, "there must be rows, and a batch of 1 to %d of them",
                         1 << 24);
    self->seed = (uint64_t)json_integer_value(json_object_get(request, "seed"));
    self->caller = (caller_memory){size_at(request, "held_bytes"), size_at(request, "row_bytes"),
                                   size_at(request, "held_outputs"),
                                   json_is_true(json_object_get(request, "holds_moments"))};
    if (json_is_true(json_object_get(request, "any_batch")) &&
        !json_object_get(request, "optimizer") && !weir_graph_has_ratio_loss(&self->model.graph))
        self->free_rows = rows;
    self->config = (weir_net_config){
        .model = &self->model,
        .models = 1,
        .batch_rows = (int)WEIR_MIN(rows, batch),
        .pass_rows = json_is_object(json_object_get(request, "optimizer")) ? rows : 0,
        .optimizer = self->import.optimizer,
        .takes_rates = self->import.schedule.rate_at != NULL};
    return WEIR_OK;
}

static weir_status make_net(const weir_keras *self, weir_economy economy, weir_net *net,
                            weir_ring *ring, weir_error *err) {
    weir_net_config config = self->config;
    config.slice_rows = economy.slice_rows;
    config.recomputation = economy.recomputation;
    config.frugal = economy.frugal;
    WEIR_TRY(weir_net_init(net, config, err));
    *ring = (weir_ring){economy.ring_slots, net->slot_rows, self->model.inputs};
    return WEIR_OK;
}

static size_t caller_bytes(const weir_keras *self, const weir_net *net) {
    const caller_memory *caller = &self->caller;
    const size_t moments =
        caller->holds_moments ? weir_optimizer_moments(&self->import.optimizer) : 0;
    const size_t floats =
        weir_size_add(weir_size_multiply(caller->output_rows, self->model.outputs),
                      moments * self->model.graph.trained_floats);
    return weir_size_add(weir_size_add(caller->bytes, weir_size_multiply(floats, sizeof(float))),
                         weir_size_multiply(caller->row_bytes, net->slot_rows));
}

static const weir_tensor *augmented_input(const weir_keras *self) {
    return &self->model.graph.tensors[self->import.augmented_input];
}

/* Counts or carves. Returns the room for augmenting. */
static float *lay_out(const weir_keras *self, weir_net *net, weir_ring *ring, weir_plan *plan) {
    float *scratch = weir_arena_take(weir_plan_host(plan), self->augmenting_threads,
                                     augmented_input(self)->count * sizeof *scratch);
    weir_plan_name(plan, "augmentation", "an image for each thread");
    weir_plan_allow(plan, WEIR_MEMORY_HOST, (size_t)self->augmenting_threads * WEIR_THREAD_BYTES,
                    "augmentation", "its threads");
    weir_ring_layout(ring, plan);
    weir_net_layout(net, plan);
    weir_plan_allow(plan, WEIR_MEMORY_HOST, caller_bytes(self, net), "caller",
                    "rows, results and copies of variables");
    return scratch;
}

static weir_status weigh(const void *user, weir_economy economy, weir_usage *usage,
                         weir_error *err) {
    const weir_keras *self = user;
    weir_plan plan = self->plan;
    weir_net net;
    weir_ring ring;
    const weir_status status = make_net(self, economy, &net, &ring, err);
    if (status == WEIR_OK) lay_out(self, &net, &ring, &plan);
    *usage = (weir_usage){.batching = weir_net_batching(&net.config),
                          .excess_bytes = weir_plan_excess_bytes(&plan)};
    weir_net_free(&net);
    return status;
}

/* Enough rows to repay reading the weights, yet few enough that a CPU's activations stay in its
 * cache. The batches are made even, since a short one costs as much as any. */
static int fastest_batch(const weir_keras *self) {
    const bool on_cpu = weir_backend_uses_host_memory(self->plan.backend);
    const int values = on_cpu ? 1 << 16 : 1 << 23, least = on_cpu ? 16 : 32,
              most = on_cpu ? 512 : 4096;
    const int rows =
        WEIR_MIN(WEIR_MAX(values / weir_graph_widest(&self->model.graph), least), most);
    const int64_t total = WEIR_MIN(self->free_rows, INT32_MAX);
    return (int)weir_divide_up(total, weir_divide_up(total, rows));
}

/* No economy may change the result, so a batch is never sliced under its statistics. */
static weir_status find_economy(const weir_keras *self, weir_economy *economy, weir_usage *usage,
                                weir_error *err) {
    const weir_graph *graph = &self->model.graph;
    /* A card works on one slot while the caller fills the other. */
    const weir_economy_problem problem = {
        weigh,
        self,
        {.ring_slots = weir_backend_uses_host_memory(self->plan.backend) ? 1 : 2},
        self->config.pass_rows > 0 ? weir_graph_normalised_rows(graph) : 0,
        .may_slice = true,
        .recurs = weir_graph_recurrences(graph, graph->node_count) > 0};
    return weir_economy_search(&problem, economy, usage, err);
}

static weir_status make_plan(weir_keras *self, const weir_context *context, weir_error *err) {
    const bool convolves = weir_graph_convolves(&self->model.graph);
    WEIR_TRY(
        weir_plan_begin(&self->plan, context, weir_device_use_in_training(convolves, false), err));
    self->config.backend = self->plan.backend;
    if (self->import.augmentation.count > 0)
        self->augmenting_threads = WEIR_MIN(weir_host_threads(context), WEIR_MOST_SHARING_WORKERS);
    const int given_rows = self->config.batch_rows;
    if (self->free_rows > 0) self->config.batch_rows = fastest_batch(self);
    weir_economy economy;
    weir_usage usage;
    WEIR_TRY(find_economy(self, &economy, &usage, err));
    if (usage.excess_bytes > 0 && given_rows < self->config.batch_rows) {
        self->config.batch_rows = given_rows;
        WEIR_TRY(find_economy(self, &economy, &usage, err));
    }
    WEIR_TRY(make_net(self, economy, &self->net, &self->ring, err));
    lay_out(self, &self->net, &self->ring, &self->plan);
    if (usage.excess_bytes == 0) return WEIR_OK;
    return weir_plan_refuse(
        &self->plan, self->config.batch_rows > 1 ? ", or with a smaller batch_size" : "", err);
}

/* The caller writes the variables. These are the weights that are not among them, and the rates. */
static weir_status write_constants(weir_keras *self, weir_error *err) {
    const weir_graph *graph = &self->model.graph;
    weir_net *net = &self->net;
    for (const weir_tensor *at = graph->tensors; at < graph->tensors + graph->tensor_count; at++) {
        float *to = net->regions[WEIR_REGION_WEIGHTS] + at->offset;
        if (at->values)
            WEIR_TRY(weir_net_write(net, 0, to, at->values, at->count * sizeof *to, err));
        if (at->start.fill != 0)
            WEIR_TRY(weir_net_fill(net, 0, to, at->count, at->start.fill, err));
    }
    return weir_net_write_settings(net, 0, graph, err);
}

static weir_status start_optimizer(weir_keras *self, weir_error *err) {
    const weir_step_state state = {.seed = self->seed,
                                   .base_rate = self->import.schedule.initial,
                                   .rule = self->import.optimizer.rule,
                                   .momentum_product = 1};
    self->penalty = NAN;
    WEIR_TRY(weir_net_start_moments(&self->net, 0, err));
    return weir_net_write(&self->net, 0, self->net.state, &state, sizeof state, err);
}

weir_status weir_trainer_open(weir_keras **model, const json_t *request,
                              const weir_context *context, weir_error *err) {
    weir_keras *self = *model = calloc(1, sizeof *self);
    if (!self) return weir_fail_memory(err);
    WEIR_TRY(read_request(self, request, err));
    WEIR_TRY(make_plan(self, context, err));
    WEIR_TRY(weir_plan_open(&self->plan, err));
    self->scratch = lay_out(self, &self->net, &self->ring, &self->plan);
    if (self->augmenting_threads > 1)
        WEIR_TRY(weir_pool_open(&self->pool, self->augmenting_threads, err));
    WEIR_TRY(weir_ring_open(&self->ring, err));
    WEIR_TRY(weir_net_open(&self->net, &self->ring, err));
    WEIR_TRY(write_constants(self, err));
    WEIR_TRY(start_optimizer(self, err));
    return weir_plan_check_device(&self->plan, context, err);
}

void weir_keras_close(weir_keras *model) {
    if (!model) return;
    weir_pool_close(model->pool);
    weir_net_free(&model->net);
    weir_plan_close(&model->plan);
    weir_import_free(&model->import);
    free(model);
}

static json_t *describe_tensor(const char *name, const weir_tensor *tensor) {
    return json_pack("{ss so}", "name", name, "shape", weir_shape_to_json(tensor->shape));
}

static json_t *describe_variables(const weir_import *import) {
    json_t *variables = json_array();
    for (size_t i = 0; i < json_array_size(import->variables); i++) {
        json_t *variable = json_copy(json_array_get(import->variables, i));
        const json_t *tensor = json_object_get(variable, "tensor");
        if (tensor &&
            import->graph.tensors[json_integer_value(tensor)].role == WEIR_TENSOR_STATISTIC)
            weir_json_put(&variable, "statistic", json_true());
        weir_json_push(&variables, variable);
    }
    return variables;
}

json_t *weir_trainer_describe(const weir_keras *self) {
    static const char *const reductions[] = {
        [WEIR_MEAN_LOSS] = "mean", [WEIR_SUM_LOSS] = "sum", [WEIR_RATIO_LOSS] = "ratio"};
    const weir_graph *graph = &self->model.graph;
    json_t *inputs = json_array(), *outputs = json_array();
    for (const weir_tensor *at = graph->tensors; at < graph->tensors + graph->tensor_count; at++)
        if (at->role == WEIR_TENSOR_INPUT) weir_json_push(&inputs, describe_tensor(at->name, at));
    for (const weir_graph_output *at = graph->outputs; at < graph->outputs + graph->output_count;
         at++) {
        json_t *output = describe_tensor(at->name, &graph->tensors[at->tensor]);
        if (at->reduction != WEIR_NOT_A_LOSS)
            weir_json_put(&output, "reduction", json_string(reductions[at->reduction]));
        weir_json_push(&outputs, output);
    }
    json_t *summary =
        json_pack("{so so so si si ss so}", "inputs", inputs, "outputs", outputs, "variables",
                  describe_variables(&self->import), "batch", self->config.batch_rows, "slot_rows",
                  self->ring.slot_rows, "device", self->plan.backend->name, "plan",
                  weir_plan_to_json(&self->plan));
    weir_json_put(&summary, "slice_rows", json_integer(self->net.config.slice_rows));
    if (self->config.pass_rows > 0)
        weir_json_put(&summary, "optimizer", weir_import_describe_optimizer(&self->import));
    return summary;
}

/* Variables. */

static weir_status locate(const weir_keras *self, int variable, int moment, int64_t count,
                          float **at, weir_error *err) {
    static const weir_region regions[] = {WEIR_REGION_WEIGHTS, WEIR_REGION_FIRST_MOMENTS,
                                          WEIR_REGION_SECOND_MOMENTS, WEIR_REGION_THIRD_MOMENTS};
    if (variable == -1 && moment == 1 && count == 1 &&
        self->import.optimizer.rule.optimizer == WEIR_OPTIMIZER_NADAM) {
        *at = &self->net.state->momentum_product;
        return WEIR_OK;
    }
    const json_t *number =
        json_object_get(json_array_get(self->import.variables, (size_t)variable), "tensor");
    const weir_tensor *tensor =
        number ? &self->model.graph.tensors[json_integer_value(number)] : NULL;
    float *region =
        moment >= 0 && moment < WEIR_COUNT(regions) ? self->net.regions[regions[moment]] : NULL;
    if (!tensor || !region || tensor->count != count ||
        (moment > 0 && !weir_tensor_is_trained(tensor)))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "the model has no variable %d with a moment %d of %lld values", variable,
                         moment, (long long)count);
    *at = region + tensor->offset;
    return WEIR_OK;
}

weir_status weir_keras_write(weir_keras *model, int variable, int moment, const float *values,
                             int64_t count, weir_error *err) {
    float *at = NULL;
    WEIR_TRY(locate(model, variable, moment, count, &at, err));
    model->penalty = NAN;
    return weir_net_write(&model->net, 0, at, values, count * sizeof *at, err);
}

weir_status weir_keras_read(weir_keras *model, int variable, int moment, float *values,
                            int64_t count, weir_error *err) {
    float *at = NULL;
    WEIR_TRY(locate(model, variable, moment, count, &at, err));
    return weir_net_read(&model->net, 0, values, at, count * sizeof *at, err);
}

weir_status weir_keras_set_optimizer(weir_keras *model, int64_t steps, double rate,
                                     weir_error *err) {
    weir_net *net = &model->net;
    if (steps < 0 || steps > INT64_MAX / 2 || !(fabs(rate) <= FLT_MAX))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "an optimiser cannot be at step %lld with a rate of %g", (long long)steps,
                         rate);
    const float base_rate = (float)rate;
    model->steps = steps;
    WEIR_TRY(weir_net_write(net, 0, &net->state->step, &steps, sizeof steps, err));
    return weir_net_write(net, 0, &net->state->base_rate, &base_rate, sizeof base_rate, err);
}

/* Slots. */

weir_status weir_keras_inputs(weir_keras *model, float **inputs, weir_error *err) {
    WEIR_TRY(weir_ring_claim(&model->ring, &model->claimed, err));
    *inputs = model->claimed->x;
    return WEIR_OK;
}

static weir_status check_start(const weir_keras *self, int rows, bool training, weir_error *err) {
    const int batch_rows = self->config.batch_rows, tail_rows = rows % batch_rows;
    if (!self->claimed || self->started_rows > 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "ask for the inputs, and finish the last rows, before starting more");
    if (rows < 1 || rows > self->ring.slot_rows)
        return weir_fail(err, WEIR_ERR_USAGE, "a slot holds 1 to %d rows, not %d",
                         self->ring.slot_rows, rows);
    if (training && (self->config.pass_rows == 0 ||
                     (tail_rows > 0 && tail_rows != self->config.pass_rows % batch_rows)))
        return weir_fail(err, WEIR_ERR_USAGE, "the model was not opened to train on %d rows", rows);
    return WEIR_OK;
}

/* Counts the steps that these rows make, and gives them the schedule's rates. */
static weir_status schedule_steps(weir_keras *self, int rows, weir_error *err) {
    const weir_rate_schedule *schedule = &self->import.schedule;
    const int steps = (int)weir_divide_up(rows, self->config.batch_rows);
    const int64_t first = self->steps;
    self->steps += steps;
    if (!schedule->rate_at) return WEIR_OK;
    float rates[WEIR_MOST_SLOT_BATCHES];
    for (int i = 0; i < steps; i++)
        rates[i] = (float)schedule->rate_at(schedule, (double)(first + i));
    return weir_net_write(&self->net, 0, self->net.regions[WEIR_REGION_RATES], rates,
                          steps * sizeof *rates, err);
}

static void augment_row(void *user, int row, int worker) {
    const weir_keras *self = user;
    const weir_tensor *input = augmented_input(self);
    float *values = self->claimed->x + (size_t)row * self->model.inputs;
    for (const weir_tensor *at = self->model.graph.tensors; at < input; at++)
        if (at->role == WEIR_TENSOR_INPUT) values += at->count;
    const int batch_rows = self->config.batch_rows, *sizes = input->shape.sizes;
    const uint64_t key = weir_random_at(weir_random_at(self->seed, WEIR_STREAM_AUGMENT),
                                        (uint64_t)(self->steps + row / batch_rows));
    weir_augment(&self->import.augmentation, weir_random_at(key, row % batch_rows),
                 (weir_augmented_image){values, sizes[0], sizes[1], sizes[2]},
                 self->scratch + worker * input->count);
}

weir_status weir_keras_start(weir_keras *model, int rows, bool training, weir_error *err) {
    WEIR_TRY(check_start(model, rows, training, err));
    if (training && model->augmenting_threads > 0)
        weir_pool_share(model->pool, rows, augment_row, model);
    if (training) WEIR_TRY(schedule_steps(model, rows, err));
    model->started_training = training;
    model->claimed->rows = model->started_rows = rows;
    WEIR_TRY(weir_ring_publish(&model->ring, model->claimed, err));
    model->claimed = NULL;
    const weir_slot *slot = NULL;
    WEIR_TRY(weir_ring_take(&model->ring, &slot, err));
    const weir_status status = (training ? weir_net_train : weir_net_infer)(&model->net, slot, err);
    return status == WEIR_OK ? weir_ring_release(&model->ring, slot, err) : status;
}

/* The graph has its own losses, so the back end's sum holds only the penalty. */
static weir_status take_loss_sum(weir_net *net, double *sum, weir_error *err) {
    WEIR_TRY(weir_net_read(net, 0, sum, &net->state->loss_sum, sizeof *sum, err));
    return weir_net_write(net, 0, &net->state->loss_sum, &(double){0}, sizeof *sum, err);
}

/* Training has summed each step's. Inference changes no weight, so it is measured only once. */
static weir_status read_penalty(weir_keras *self, int rows, double *penalty, weir_error *err) {
    *penalty = 0;
    if (!self->net.programs[WEIR_NET_PENALIZE]) return WEIR_OK;
    if (self->started_training) {
        self->penalty = NAN;
        WEIR_TRY(take_loss_sum(&self->net, penalty, err));
        *penalty /= rows;
        return WEIR_OK;
    }
    if (isnan(self->penalty)) {
        WEIR_TRY(weir_net_penalize(&self->net, err));
        WEIR_TRY(take_loss_sum(&self->net, &self->penalty, err));
    }
    *penalty = self->penalty;
    return WEIR_OK;
}

weir_status weir_keras_finish(weir_keras *model, const float **outputs, double *penalty,
                              weir_error *err) {
    const int rows = model->started_rows;
    if (rows == 0) return weir_fail(err, WEIR_ERR_USAGE, "no rows were started");
    model->started_rows = 0;
    *outputs = model->net.outputs;
    WEIR_TRY(read_penalty(model, rows, penalty, err));
    return weir_net_read_outputs(&model->net, 0, rows, err);
}

void weir_keras_shuffle(uint64_t seed, int64_t rows, int64_t first, int count, int64_t *order) {
    for (; count > 0 && first < 0; first++, count--) *order++ = -1;
    for (const int64_t inside = rows > first ? rows - first : 0; count > inside;)
        order[--count] = -1;
    if (count <= 0) return;
    const weir_permutation permutation =
        weir_permutation_of(weir_random_at(seed, WEIR_STREAM_ROW_ORDER), (uint64_t)rows);
    for (int done = 0; done < count; done += WEIR_PERMUTATION_BLOCK)
        weir_permutation_fill(&permutation, (uint64_t)(first + done),
                              WEIR_MIN(WEIR_PERMUTATION_BLOCK, count - done),
                              (uint64_t *)order + done);
}
