/* Taking slots through a net that is open. */
#include <string.h>

#include "pipeline/fit/net.h"

weir_status weir_net_write(weir_net *net, int model, void *at, const void *from, size_t bytes,
                           weir_error *err) {
    return net->config.backend->ops->write(
        net->config.backend, (char *)at + model * net->stride_bytes, from, bytes, err);
}

weir_status weir_net_read(weir_net *net, int model, void *to, const void *at, size_t bytes,
                          weir_error *err) {
    return net->config.backend->ops->read(net->config.backend, to,
                                          (const char *)at + model * net->stride_bytes, bytes, err);
}

static weir_status point_at(weir_net *net, const weir_slot *slot, weir_error *err) {
    weir_ring_position position = {.slot_row = slot->first_row};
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
    const int64_t first = weir_model_moving_offset(model);
    WEIR_TRY(replay(net, program, 1, err));
    WEIR_TRY(weir_ranks_sum_on(config->ranks, config->backend, net->regions[WEIR_REGION_GRADIENTS],
                               model->trained_floats, own > 0 ? 1 : 0, err));
    WEIR_TRY(weir_ranks_sum_on(config->ranks, config->backend,
                               net->regions[WEIR_REGION_WEIGHTS] + first,
                               model->weight_floats - first, (float)own / (float)rows, err));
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

/* A short batch runs on whatever lies behind it in the slot, since rows are independent. */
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

weir_status weir_net_read_outputs(weir_net *net, int model, int rows, weir_error *err) {
    const weir_net_config *config = &net->config;
    const size_t width = config->model->outputs;
    WEIR_TRY(weir_net_read(net, model, net->outputs, net->regions[WEIR_REGION_OUTPUTS],
                           rows * width * sizeof(float), err));
    if (!net->outputs_are_shared) return WEIR_OK;
    for (int row = 0; row < rows; row++)
        if (!weir_part_holds(config->ranks->world, config->batch_rows, row % config->batch_rows))
            memset(net->outputs + row * width, 0, width * sizeof(float));
    return weir_ranks_sum_floats(config->ranks, net->outputs, (int64_t)(rows * width), err);
}
