#include "pipeline/fit/net.h"

#include <limits.h>
#include <string.h>

#include "pipeline/graph/operation.h"

/* A slot is large enough to hide its hand-over, and small enough that a signal is answered soon. */
enum { SLOT_BYTES = 256 << 10 };
#define MOST_SLOT_WORK 1e9

/* On a CPU, a convolutional model is sliced until its activations are about this large. */
enum { CACHED_ACTIVATION_BYTES = 32 << 20 };
/* But a recurrent layer's threads and tiles have only the rows to share, so it keeps this many. */
enum { RECURRENT_SLICE_ROWS = 64 };

static int choose_slot_rows(const weir_net_config *config) {
    const weir_model *model = config->model;
    double rows = config->batch_rows;
    double batches =
        SLOT_BYTES / (rows * (model->inputs + model->graph.output_values) * sizeof(float));
    batches = fmin(batches, MOST_SLOT_WORK / (rows * weir_graph_work(&model->graph)));
    return config->batch_rows * (int)fmax(1, fmin(batches, WEIR_MOST_SLOT_BATCHES));
}

/* A model that normalises over its batch must see all of it at once. */
static weir_status choose_slice_rows(weir_net_config *config, weir_error *err) {
    config->slice_rows = weir_batch_rank_rows(weir_net_batching(config));
    if (weir_graph_normalised_rows(&config->model->graph) > 0) return WEIR_OK;
    int64_t most_rows =
        INT_MAX / weir_graph_widest(&config->model->graph); /* Operations count in ints. */
    weir_status status = WEIR_OK;
    if (weir_backend_uses_host_memory(config->backend) &&
        weir_graph_convolves(&config->model->graph)) {
        weir_step one_row;
        weir_step_form form = {1, 1, true, config->loss};
        status = weir_step_lower(&one_row, &config->model->graph, config->backend, form, err);
        const weir_graph *graph = &config->model->graph;
        const int least_rows =
            weir_graph_recurrences(graph, graph->node_count) > 0 ? RECURRENT_SLICE_ROWS : 1;
        if (status == WEIR_OK) {
            const int64_t cached_rows = CACHED_ACTIVATION_BYTES / one_row.temporary_bytes;
            most_rows = WEIR_MIN(most_rows, WEIR_MAX(cached_rows, least_rows));
        }
        weir_step_free(&one_row);
    }
    config->slice_rows = weir_batch_even_slice(config->slice_rows, most_rows);
    return status;
}

static weir_status check_slice(const weir_net_config *config, weir_error *err) {
    int widest = weir_graph_widest(&config->model->graph);
    if (config->slice_rows <= INT_MAX / widest) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_BUDGET,
                     "a batch of %d rows is too large for a layer of %d values; use --batch %d or "
                     "less",
                     config->batch_rows, widest, INT_MAX / widest);
}

static weir_status lower(weir_net *net, weir_net_program program, int rows, weir_part part,
                         weir_error *err) {
    const weir_net_config *config = &net->config;
    bool training = program >= WEIR_NET_TRAIN && program <= WEIR_NET_UPDATE;
    weir_step_form form = {rows,
                           config->slice_rows,
                           training,
                           config->loss,
                           config->optimizer.clipping,
                           config->recomputation,
                           part,
                           config->batch_rows - rows,
                           config->model->new_head_offset,
                           config->model->targets * weir_model_members(config->model),
                           .is_weighted = config->is_weighted,
                           .unread_columns = config->bags > 0,
                           .averages = config->averages};
    return weir_step_lower(&net->steps[program], &config->model->graph, config->backend, form, err);
}

weir_status weir_net_init(weir_net *net, weir_net_config config, weir_error *err) {
    const int tail_rows = (int)(config.pass_rows % config.batch_rows);
    config.slice_rows =
        WEIR_MIN(config.slice_rows, weir_batch_rank_rows(weir_net_batching(&config)));
    *net = (weir_net){.config = config, .slot_rows = choose_slot_rows(&config)};
    if (config.slice_rows == 0) WEIR_TRY(choose_slice_rows(&net->config, err));
    WEIR_TRY(check_slice(&net->config, err));
    const weir_part whole = {0}, own = weir_ranks_part(config.ranks);
    WEIR_TRY(lower(net, WEIR_NET_INFER, config.batch_rows, whole, err));
    for (int i = 0; i < net->steps[WEIR_NET_INFER].op_count; i++)
        net->checks_tokens |= net->steps[WEIR_NET_INFER].ops[i].kind == WEIR_OP_TOKENS;
    if (config.pass_rows > 0) WEIR_TRY(lower(net, WEIR_NET_TRAIN, config.batch_rows, own, err));
    if (tail_rows > 0) WEIR_TRY(lower(net, WEIR_NET_TRAIN_TAIL, tail_rows, own, err));
    if (config.loss == WEIR_LOSS_AUTO && weir_graph_has_penalty(&config.model->graph))
        WEIR_TRY(lower(net, WEIR_NET_PENALIZE, 0, whole, err));
    /* Going back takes twice the work of going forward. */
    double step_work = 3 * weir_graph_work(&config.model->graph) *
                       weir_batch_rank_rows(weir_net_batching(&config));
    net->recomputed_work = net->steps[WEIR_NET_TRAIN].repeated_work / fmax(step_work, 1);
    if (!config.ranks) return WEIR_OK;
    WEIR_TRY(lower(net, WEIR_NET_UPDATE, 0, whole, err));
    return lower(net, WEIR_NET_VALIDATE, config.batch_rows, own, err);
}

void weir_net_free(weir_net *net) {
    for (int i = 0; i < WEIR_NET_PROGRAMS; i++) weir_step_free(&net->steps[i]);
}

static weir_op_list op_list(const weir_net *net, weir_net_program program) {
    const weir_step *step = &net->steps[program];
    return (weir_op_list){step->ops,          step->op_count,    net->state,
                          net->config.models, net->stride_bytes, net->config.frugal};
}

static float *take_floats(weir_plan *plan, int64_t count) {
    return count > 0 ? weir_arena_take(weir_plan_device(plan), count, sizeof(float)) : NULL;
}

static void lay_out_training(weir_net *net, weir_plan *plan) {
    const weir_net_config *config = &net->config;
    const weir_model *model = config->model;
    float **regions = net->regions;
    regions[WEIR_REGION_GRADIENTS] = take_floats(plan, model->graph.trained_floats);
    weir_plan_name(plan, "gradients", "one for each parameter");
    for (int i = 0; i < WEIR_MOST_MOMENTS; i++)
        if (weir_optimizer_keeps(&config->optimizer, i))
            regions[WEIR_REGION_FIRST_MOMENTS + i] = take_floats(plan, model->graph.trained_floats);
    weir_plan_name(plan, "optimiser", "%d for each parameter",
                   weir_optimizer_moments(&config->optimizer));
    if (config->averages) {
        regions[WEIR_REGION_AVERAGES] = take_floats(plan, model->graph.weight_floats);
        weir_plan_name(plan, "averaged weights", "one for each parameter");
    }
    regions[WEIR_REGION_RATES] =
        take_floats(plan, config->takes_rates ? WEIR_MOST_SLOT_BATCHES : 0);
    regions[WEIR_REGION_SETTINGS] = take_floats(plan, weir_graph_setting_count(&model->graph));
    if (weir_graph_has_ratio_loss(&model->graph))
        regions[WEIR_REGION_DIVISORS] = take_floats(plan, model->graph.output_count);
    regions[WEIR_REGION_LOSS_CONSTANTS] = take_floats(plan, config->loss_constants);
}

static void lay_out_model(weir_net *net, weir_plan *plan) {
    const weir_model *model = net->config.model;
    net->state = weir_arena_take(weir_plan_device(plan), 1, sizeof *net->state);
    net->regions[WEIR_REGION_WEIGHTS] = take_floats(plan, model->graph.weight_floats);
    weir_plan_name(plan, "weights", "float32");
    if (net->config.pass_rows > 0) lay_out_training(net, plan);
    int64_t temporary_bytes = 0;
    for (int i = 0; i < WEIR_NET_PROGRAMS; i++)
        temporary_bytes = WEIR_MAX(temporary_bytes, net->steps[i].temporary_bytes);
    net->regions[WEIR_REGION_TEMPORARY] =
        weir_arena_take(weir_plan_device(plan), temporary_bytes, 1);
    net->regions[WEIR_REGION_OUTPUTS] =
        take_floats(plan, (int64_t)net->slot_rows * model->outputs * weir_model_members(model));
    weir_plan_name(plan, "activations", "of %d rows, sharing space by lifetime",
                   net->config.slice_rows);
}

static weir_backend_needs largest_needs(const weir_net *net) {
    weir_backend_needs most = {0};
    for (weir_net_program program = 0; program < WEIR_NET_PROGRAMS; program++) {
        weir_op_list list = op_list(net, program);
        if (list.count == 0) continue;
        weir_backend_needs own = net->config.backend->ops->needs(net->config.backend, &list);
        most.workspace_bytes = WEIR_MAX(most.workspace_bytes, own.workspace_bytes);
        most.host_overhead_bytes = WEIR_MAX(most.host_overhead_bytes, own.host_overhead_bytes);
        most.device_overhead_bytes =
            WEIR_MAX(most.device_overhead_bytes, own.device_overhead_bytes);
    }
    return most;
}

static void lay_out_workspace(weir_net *net, weir_plan *plan) {
    weir_backend_needs needs = largest_needs(net);
    net->workspace = weir_arena_take(weir_plan_device(plan), needs.workspace_bytes, 1);
    weir_plan_name(plan, "workspace", "for the kernels");
    if (weir_backend_uses_host_memory(net->config.backend)) {
        weir_plan_allow(plan, WEIR_MEMORY_HOST, needs.host_overhead_bytes, "compute libraries",
                        "their code, threads and buffers");
        return;
    }
    weir_plan_estimate(plan, WEIR_MEMORY_HOST, needs.host_overhead_bytes, "compute libraries",
                       "with the driver");
    weir_plan_estimate(plan, WEIR_MEMORY_DEVICE, needs.device_overhead_bytes,
                       "driver and libraries", "checked before the first step");
}

void weir_net_layout(weir_net *net, weir_plan *plan) {
    size_t start_bytes = weir_plan_device(plan)->used_bytes;
    lay_out_model(net, plan);
    net->stride_bytes = weir_plan_device(plan)->used_bytes - start_bytes;
    weir_net other = *net;
    for (int model = 1; model < net->config.models; model++) lay_out_model(&other, plan);
    net->outputs = weir_arena_take(weir_plan_host(plan), net->slot_rows,
                                   (size_t)net->config.model->outputs *
                                       weir_model_members(net->config.model) * sizeof(float));
    weir_plan_name(plan, "results", "outputs, scores and kept weights");
    lay_out_workspace(net, plan);
    for (int i = 0; i < WEIR_NET_PROGRAMS; i++)
        weir_plan_allow(plan, WEIR_MEMORY_HOST, weir_step_bytes(&net->steps[i]), "program",
                        "steps");
}

weir_status weir_net_open(weir_net *net, const weir_ring *ring, weir_error *err) {
    net->regions[WEIR_REGION_RING_X] = ring->x;
    net->regions[WEIR_REGION_RING_Y] = ring->y;
    for (weir_net_program program = 0; program < WEIR_NET_PROGRAMS; program++) {
        if (net->steps[program].op_count == 0) continue;
        float *regions[WEIR_REGION_COUNT];
        memcpy(regions, net->regions, sizeof regions);
        if (program == WEIR_NET_INFER || program == WEIR_NET_VALIDATE)
            regions[WEIR_REGION_WEIGHTS] = regions[weir_net_inferring_region(net)];
        weir_step_resolve(&net->steps[program], regions);
        weir_op_list list = op_list(net, program);
        WEIR_TRY(net->config.backend->ops->record(net->config.backend, &list, net->workspace,
                                                  &net->programs[program], err));
    }
    return WEIR_OK;
}

weir_tensor_group weir_net_tensors(const weir_net *net, int model, weir_region region) {
    char *first = (char *)net->regions[region];
    return (weir_tensor_group){"", first ? (float *)(first + model * net->stride_bytes) : NULL,
                               .backend = net->config.backend};
}

weir_status weir_net_write(weir_net *net, int model, void *at, const void *from, size_t bytes,
                           weir_error *err) {
    return net->config.backend->ops->write(
        net->config.backend, (char *)at + model * net->stride_bytes, from, bytes, err);
}

weir_status weir_net_fill(weir_net *net, int model, float *at, int64_t count, float value,
                          weir_error *err) {
    enum { PIECE_FLOATS = 4096 };
    float piece[PIECE_FLOATS];
    for (int i = 0; i < WEIR_MIN(count, PIECE_FLOATS); i++) piece[i] = value;
    for (int64_t done = 0; done < count; done += PIECE_FLOATS)
        WEIR_TRY(weir_net_write(net, model, at + done, piece,
                                WEIR_MIN(count - done, PIECE_FLOATS) * sizeof value, err));
    return WEIR_OK;
}

weir_status weir_net_write_settings(weir_net *net, int model, const weir_graph *graph,
                                    weir_error *err) {
    float *settings = net->regions[WEIR_REGION_SETTINGS];
    for (int i = 0; settings && i < weir_graph_setting_count(graph); i++) {
        const float setting = weir_graph_setting(graph, i);
        WEIR_TRY(weir_net_write(net, model, settings + i, &setting, sizeof setting, err));
    }
    return WEIR_OK;
}

weir_status weir_net_start_moments(weir_net *net, int model, weir_error *err) {
    const float start = net->config.optimizer.first_moment_start;
    if (start == 0) return WEIR_OK;
    return weir_net_fill(net, model, net->regions[WEIR_REGION_FIRST_MOMENTS],
                         net->config.model->graph.trained_floats, start, err);
}

weir_status weir_net_read(weir_net *net, int model, void *to, const void *at, size_t bytes,
                          weir_error *err) {
    return net->config.backend->ops->read(net->config.backend, to,
                                          (const char *)at + model * net->stride_bytes, bytes, err);
}

weir_status weir_net_wait(weir_net *net, weir_error *err) {
    weir_step_state unused; /* Any read waits. */
    return weir_net_read(net, 0, &unused, net->state, sizeof unused, err);
}

static weir_status point_at(weir_net *net, const weir_slot *slot, weir_error *err) {
    weir_ring_position position = {.slot_row = slot->first_row, .end_row = slot->rows};
    for (int model = 0; model < net->config.models; model++)
        WEIR_TRY(
            weir_net_write(net, model, &net->state->position, &position, sizeof position, err));
    return WEIR_OK;
}

static weir_status replay(weir_net *net, weir_net_program program, int times, weir_error *err) {
    if (times == 0) return WEIR_OK;
    return net->config.backend->ops->replay(net->config.backend, net->programs[program], times,
                                            err);
}

/* Running statistics are averaged by the rows behind them. A rank with no rows of a short batch
 * still holds the step before's gradients, which must not count. */
static weir_status share_step(weir_net *net, weir_net_program program, int rows, weir_error *err) {
    const weir_net_config *config = &net->config;
    const weir_model *model = config->model;
    const int own =
        weir_part_end(config->ranks->world, rows) - weir_part_begin(config->ranks->world, rows);
    const int64_t first = model->graph.unmoving_floats;
    WEIR_TRY(replay(net, program, 1, err));
    WEIR_TRY(weir_ranks_sum_on(config->ranks, config->backend, net->regions[WEIR_REGION_GRADIENTS],
                               model->graph.trained_floats, own > 0 ? 1 : 0, err));
    WEIR_TRY(weir_ranks_sum_on(config->ranks, config->backend,
                               net->regions[WEIR_REGION_WEIGHTS] + first,
                               model->graph.weight_floats - first, (float)own / (float)rows, err));
    return replay(net, WEIR_NET_UPDATE, 1, err);
}

static weir_status take_steps(weir_net *net, weir_net_program program, int rows, int times,
                              weir_error *err) {
    if (!net->config.ranks) return replay(net, program, times, err);
    for (int i = 0; i < times; i++) WEIR_TRY(share_step(net, program, rows, err));
    return WEIR_OK;
}

weir_status weir_net_train(weir_net *net, const weir_slot *slot, weir_error *err) {
    const int batch_rows = net->config.batch_rows, tail_rows = slot->rows % batch_rows;
    WEIR_TRY(point_at(net, slot, err));
    WEIR_TRY(take_steps(net, WEIR_NET_TRAIN, batch_rows, slot->rows / batch_rows, err));
    return take_steps(net, WEIR_NET_TRAIN_TAIL, tail_rows, tail_rows > 0, err);
}

/* A short batch is padded with whatever follows it in the slot, since rows are independent. */
static weir_status infer(weir_net *net, weir_net_program program, const weir_slot *slot,
                         weir_error *err) {
    net->outputs_are_shared = program == WEIR_NET_VALIDATE;
    WEIR_TRY(point_at(net, slot, err));
    return replay(net, program, (int)weir_divide_up(slot->rows, net->config.batch_rows), err);
}

weir_status weir_net_infer(weir_net *net, const weir_slot *slot, weir_error *err) {
    return infer(net, WEIR_NET_INFER, slot, err);
}

weir_status weir_net_validate(weir_net *net, const weir_slot *slot, weir_error *err) {
    return infer(net, net->config.ranks ? WEIR_NET_VALIDATE : WEIR_NET_INFER, slot, err);
}

weir_status weir_net_penalize(weir_net *net, weir_error *err) {
    return replay(net, WEIR_NET_PENALIZE, 1, err);
}

weir_status weir_net_check_tokens(weir_net *net, int model, weir_error *err) {
    weir_stray_token stray = {0}, none = {0};
    if (net->checks_tokens)
        WEIR_TRY(weir_net_read(net, model, &stray, &net->state->stray, sizeof stray, err));
    if (stray.layer == 0) return WEIR_OK;
    WEIR_TRY(weir_net_write(net, model, &net->state->stray, &none, sizeof none, err));
    const weir_graph *graph = &net->config.model->graph;
    const weir_node *node = &graph->nodes[stray.layer - 1];
    const char *name = graph->tensors[node->output].name;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%.*s takes indices from 0 to %.0f, but was given %.9g; number them from 0, "
                     "and give the model a size above the largest",
                     (int)strcspn(name, "~"), name, weir_layer_value(&node->layer, "count") - 1,
                     stray.value);
}

weir_status weir_net_read_outputs(weir_net *net, int model, int rows, weir_error *err) {
    const weir_net_config *config = &net->config;
    const size_t width = (size_t)config->model->outputs * weir_model_members(config->model);
    WEIR_TRY(weir_net_read(net, model, net->outputs, net->regions[WEIR_REGION_OUTPUTS],
                           rows * width * sizeof(float), err));
    WEIR_TRY(weir_net_check_tokens(net, model, err));
    if (!net->outputs_are_shared) return WEIR_OK;
    for (int row = 0; row < rows; row++)
        if (!weir_part_holds(config->ranks->world, config->batch_rows, row % config->batch_rows))
            memset(net->outputs + row * width, 0, width * sizeof(float));
    return weir_ranks_sum_floats(config->ranks, net->outputs, (int64_t)(rows * width), err);
}

void weir_net_average_members(weir_net *net, int rows, const float *fed, int fed_columns) {
    const weir_model *model = net->config.model;
    const size_t members = (size_t)weir_model_members(model), width = (size_t)model->outputs;
    const size_t bags = (size_t)net->config.bags;
    for (size_t row = 0; members > 1 && row < (size_t)rows; row++) {
        const size_t first = bags ? (size_t)fed[(row + 1) * fed_columns - 1] : 0;
        for (size_t i = 0; i < width; i++) {
            double sum = 0;
            int count = 0;
            for (size_t member = first; member < members; member += WEIR_MAX(bags, 1), count++)
                sum += net->outputs[(row * members + member) * width + i];
            net->outputs[row * width + i] = (float)(sum / count);
        }
    }
}
