/* A convolution as cuDNN must have it. Its kernel is transposed into the workspace, since cuDNN
 * puts the filters first and we put them last. Images go through the workspace only if their
 * padding is uneven or their address misaligned. Fused models take turns. */
#include <assert.h>

#include "base/text.h"
#include "kernels/cuda/card.h"
#include "kernels/cuda/recorder.h"

/* One model's images, and where cuDNN finds or leaves them: there too, or in the workspace. */
typedef struct images {
    weir_cuda_images ours, theirs;
    int pad_top, pad_left; /* Of ours within theirs. */
} images;

static size_t floats_of(weir_cuda_images of) {
    return (size_t)of.rows * of.height * of.width * of.channels;
}

static weir_cuda_images inputs_of(weir_sliding s, float *values) {
    return (weir_cuda_images){s.rows, s.height, s.width, s.channels, values};
}

static weir_cuda_images outputs_of(weir_sliding s, int filters, float *values) {
    return (weir_cuda_images){s.rows, s.out_height, s.out_width, filters, values};
}

static float *take(weir_dnn_call *call, size_t floats) {
    size_t bytes = weir_cuda_copy_bytes(floats);
    assert(bytes <= call->workspace_bytes);
    float *taken = call->workspace;
    call->workspace = (char *)taken + bytes;
    call->workspace_bytes -= bytes;
    return taken;
}

static bool is_aligned(const float *values) { return (uintptr_t)values % WEIR_DNN_ALIGNMENT == 0; }

static images place_inputs(weir_dnn_call *call, const weir_sliding *s, float *x) {
    images placed = {inputs_of(*s, x), inputs_of(call->shape, x), s->pad_top - call->shape.pad_top,
                     s->pad_left - call->shape.pad_left};
    if (!weir_dnn_pads(s) || !is_aligned(x))
        placed.theirs.values = take(call, floats_of(placed.theirs));
    call->x = placed.theirs.values;
    return placed;
}

static images place_outputs(weir_dnn_call *call, float *y) {
    const weir_cuda_images ours = outputs_of(call->shape, call->filters, y);
    images placed = {ours, ours};
    if (!is_aligned(y)) placed.theirs.values = take(call, floats_of(placed.theirs));
    call->y = placed.theirs.values;
    return placed;
}

static weir_status shift(const weir_recorder *r, weir_cuda_images to, weir_cuda_images from,
                         int down, int right, weir_error *err) {
    if (to.values == from.values) return WEIR_OK;
    return weir_recorded(r, weir_cuda_launch_shift(r->stream, to, from, down, right), err);
}

static weir_status hand_over(const weir_recorder *r, images placed, weir_error *err) {
    return shift(r, placed.theirs, placed.ours, placed.pad_top, placed.pad_left, err);
}

static weir_status take_back(const weir_recorder *r, images placed, weir_error *err) {
    return shift(r, placed.ours, placed.theirs, -placed.pad_top, -placed.pad_left, err);
}

/* to (rows, width) = the transpose of `from` + kept * to. */
static weir_status transpose(const weir_recorder *r, float *to, const float *from, int rows,
                             int width, float kept, weir_error *err) {
    const float one = 1;
    cublasStatus_t result = cublasSgeam(r->card->cublas, CUBLAS_OP_T, CUBLAS_OP_N, width, rows,
                                        &one, from, rows, &kept, to, width, to, width);
    return weir_card_check_cublas(r->card, result, WEIR_RECORDING, err);
}

static float *of_model(const weir_recorder *r, int model, const float *first) {
    return (float *)((const char *)first + model * r->models.stride_bytes);
}

/* The images that one call of cuDNN is to take. */
typedef struct part {
    weir_sliding shape;
    float *x, *y; /* Or their gradients. */
} part;

static weir_status compute_part(const weir_recorder *r, weir_dnn_result result, weir_dnn_call call,
                                part next, bool *found, weir_error *err) {
    call.shape = weir_dnn_shape(&next.shape);
    images x = place_inputs(&call, &next.shape, next.x), y = place_outputs(&call, next.y);
    if (result != WEIR_DNN_DX) WEIR_TRY(hand_over(r, x, err));
    if (result != WEIR_DNN_Y) WEIR_TRY(hand_over(r, y, err));
    WEIR_TRY(r->card->cudnn->compute(r->card->dnn, result, &call, found, err));
    if (!*found || result == WEIR_DNN_DKERNEL) return WEIR_OK;
    return take_back(r, result == WEIR_DNN_DX ? x : y, err);
}

static weir_status fail_to_find(const weir_recorder *r, const weir_conv_args *a, weir_error *err) {
    const weir_sliding *s = &a->shape;
    return weir_fail(err, WEIR_ERR_DEVICE,
                     "on %s, cuDNN has no repeatable algorithm within %s for %d filters of %dx%d "
                     "over %dx%dx%d; please report this, and use --device cpu meanwhile",
                     r->card->base.name, weir_size_text(r->workspace_bytes).text, a->filters,
                     s->window_height, s->window_width, s->height, s->width, s->channels);
}

/* Where no algorithm fits, half as many images are taken at a time. If even one is too many, the
 * same is tried with the algorithms that lose digits. */
static weir_status compute_in_parts(const weir_recorder *r, const weir_conv_args *a, int model,
                                    weir_dnn_result result, weir_dnn_call call, weir_error *err) {
    part next = {a->shape, of_model(r, model, result == WEIR_DNN_DX ? a->dx : a->x),
                 of_model(r, model, result == WEIR_DNN_Y ? a->y : a->dy)};
    const int at_once = weir_cuda_images_at_once(&r->card->costs, a, r->workspace_bytes);
    for (int left = a->shape.rows, most = at_once; left > 0;) {
        int rows = next.shape.rows = WEIR_MIN(most, left);
        bool found = false;
        WEIR_TRY(compute_part(r, result, call, next, &found, err));
        if (found) {
            left -= rows;
            next.x += floats_of(inputs_of(next.shape, NULL));
            next.y += floats_of(outputs_of(next.shape, a->filters, NULL));
            call.accumulates = result == WEIR_DNN_DKERNEL;
        } else if (rows > 1) {
            most = (rows + 1) / 2;
        } else if (!call.transforms) {
            call.transforms = true;
            most = at_once;
        } else {
            return fail_to_find(r, a, err);
        }
    }
    return WEIR_OK;
}

static weir_status compute(const weir_recorder *r, const weir_conv_args *a, int model,
                           weir_dnn_result result, weir_error *err) {
    const int depth = (int)(weir_kernel_floats(a) / a->filters);
    weir_dnn_call call = {.filters = a->filters,
                          .groups = a->groups,
                          .precision = r->card->precision,
                          .workspace = r->workspace,
                          .workspace_bytes = r->workspace_bytes};
    call.kernel = take(&call, (size_t)depth * a->filters);
    if (result != WEIR_DNN_DKERNEL)
        WEIR_TRY(
            transpose(r, call.kernel, of_model(r, model, a->kernel), a->filters, depth, 0, err));
    WEIR_TRY(compute_in_parts(r, a, model, result, call, err));
    if (result != WEIR_DNN_DKERNEL) return WEIR_OK;
    return transpose(r, of_model(r, model, a->dkernel), call.kernel, depth, a->filters,
                     (float)a->accumulates, err);
}

static weir_status compute_for_all(weir_recorder *r, const weir_conv_args *a,
                                   weir_dnn_result result, weir_error *err) {
    WEIR_TRY(weir_record_chain(r, err));
    for (int model = 0; model < r->models.count; model++)
        WEIR_TRY(compute(r, a, model, result, err));
    return WEIR_OK;
}

/* A transposed convolution is an ordinary one whose two sides have changed places. */
static weir_conv_args untransposed(const weir_op *op) {
    const weir_conv_args *a = &op->conv;
    weir_conv_args plain = *a;
    if (a->transposed) plain.x = a->dy, plain.y = a->dx, plain.dy = (float *)a->x, plain.dx = a->y;
    return plain;
}

weir_status weir_record_conv(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_conv_args plain = untransposed(op), *a = &op->conv;
    const weir_op dense = weir_cuda_as_dense(op);
    if (weir_conv_is_depthwise(a)) return weir_record_depthwise(r, op, err);
    if (weir_cuda_is_pointwise(a)) return weir_record_dense(r, &dense, err);
    assert(r->card->dnn); /* The card was opened for convolutions. */
    if (!op->backward) {
        WEIR_TRY(compute_for_all(r, &plain, a->transposed ? WEIR_DNN_DX : WEIR_DNN_Y, err));
        return weir_record_bias(r, &dense, err);
    }
    WEIR_TRY(weir_record_bias(r, &dense, err));
    if (a->dkernel) WEIR_TRY(compute_for_all(r, &plain, WEIR_DNN_DKERNEL, err));
    if (!a->dx) return WEIR_OK;
    return compute_for_all(r, &plain, a->transposed ? WEIR_DNN_Y : WEIR_DNN_DX, err);
}
