#include "tests/kernels/windows.h"

static int count_outputs(int size, int span, int stride, window_padding padding, int *pad) {
    const int totals[] = {[SAME] = WEIR_MAX(0, (size - 1) / stride * stride + span - size),
                          [CENTRED] = span / 2 * 2,
                          [FULL] = 2 * (span - 1),
                          [CAUSAL] = span - 1};
    *pad = padding == CAUSAL ? totals[padding] : totals[padding] / 2;
    return (size + totals[padding] - span) / stride + 1;
}

weir_sliding window_slide(image_spec image, window_spec window) {
    weir_sliding s = {image.rows,
                      image.height,
                      image.width,
                      image.channels,
                      window.height,
                      window.width,
                      window.stride,
                      window.stride_across ? window.stride_across : window.stride,
                      .dilation_down = WEIR_MAX(1, window.dilation_down),
                      .dilation_across = WEIR_MAX(1, window.dilation_across)};
    s.out_height =
        count_outputs(s.height, weir_window_rows(&s), s.stride_down, window.padding, &s.pad_top);
    s.out_width = count_outputs(s.width, weir_window_columns(&s), s.stride_across, window.padding,
                                &s.pad_left);
    return s;
}

static int64_t count_inputs(const weir_sliding *s) {
    return (int64_t)s->rows * s->height * s->width * s->channels;
}

static int64_t count_windows(const weir_sliding *s) {
    return (int64_t)s->rows * s->out_height * s->out_width;
}

static int count_cells(const weir_sliding *s) { return s->window_height * s->window_width; }

static int64_t count_weights(const weir_conv_args *c) {
    return (int64_t)count_cells(&c->shape) * c->shape.channels / c->groups * c->filters;
}

static int64_t count_x(const weir_conv_args *c) {
    return c->transposed ? count_windows(&c->shape) * c->filters : count_inputs(&c->shape);
}

static int64_t count_y(const weir_conv_args *c) {
    return c->transposed ? count_inputs(&c->shape) : count_windows(&c->shape) * c->filters;
}

static int count_biases(const weir_conv_args *c) {
    return c->transposed ? c->shape.channels : c->filters;
}

static void start(rig *r, const char *name, weir_sliding s, int filters, int variant) {
    rig_start(
        r, variant % 4 == 3 ? RIG_MODELS : 1,
        "%s of %dx%dx%dx%d by %dx%dx%d, stride %dx%d, dilation %dx%d, padding %dx%d, variant %d",
        name, s.rows, s.height, s.width, s.channels, s.window_height, s.window_width, filters,
        s.stride_down, s.stride_across, s.dilation_down, s.dilation_across, s.pad_top, s.pad_left,
        variant);
}

static float *draw_outputs(rig *r, int64_t count, weir_activation activation) {
    if (!activation) return NULL;
    float *y = rig_input(r, "y", count, activation == WEIR_ACTIVATION_SIGMOID ? 0 : -1, 1);
    if (activation == WEIR_ACTIVATION_RELU) rig_coarsen(r, y, count, 1e-3, 0);
    return y;
}

weir_conv_args window_conv(rig *r, conv_spec spec, weir_activation activation, bool with_bias) {
    weir_conv_args c = {window_slide(spec.image, spec.window), spec.filters, activation,
                        .groups = WEIR_MAX(1, spec.groups), .transposed = spec.transposed};
    c.x = rig_input(r, "x", count_x(&c), -1, 1);
    c.kernel = rig_input(r, "kernel", count_weights(&c), -1, 1);
    if (with_bias) c.bias = rig_input(r, "bias", count_biases(&c), -1, 1);
    c.y = rig_output(r, "y", count_y(&c));
    return c;
}

weir_conv_args window_conv_gradients(rig *r, weir_conv_args c, bool with_dx) {
    c.y = draw_outputs(r, count_y(&c), c.activation);
    c.dy = rig_input(r, "dy", count_y(&c), -1, 1);
    rig_leave_unchecked(r, c.dy);
    if (with_dx) c.dx = rig_output(r, "dx", count_x(&c));
    c.dkernel = rig_sum(r, "dkernel", count_weights(&c), c.accumulates);
    if (c.bias) c.dbias = rig_sum(r, "dbias", count_biases(&c), c.accumulates);
    return c;
}

void window_check_conv(rig *r, conv_spec spec, int variant) {
    const weir_sliding s = window_slide(spec.image, spec.window);
    const weir_activation activation = variant % WEIR_ACTIVATION_GELU;
    const bool with_bias = variant % 5 != 2;
    start(r, "convolution", s, spec.filters, variant);
    weir_conv_args c = window_conv(r, spec, activation, with_bias);
    rig_add(r, (weir_op){WEIR_OP_CONV, .conv = c});
    rig_check(r, 1, rig_for_sums_of(count_cells(&s) * (spec.transposed ? c.filters : s.channels)));

    start(r, "backward convolution", s, spec.filters, variant);
    c = window_conv(r, spec, activation, with_bias);
    c.accumulates = variant % 3 == 1;
    c = window_conv_gradients(r, c, variant % 11 != 6);
    if (variant % 13 == 5) c.dkernel = NULL;
    rig_add(r, (weir_op){WEIR_OP_CONV, .backward = true, .conv = c});
    rig_check(r, 1,
              rig_for_sums_of(WEIR_MAX((int)(count_y(&c) / count_biases(&c)),
                                       count_cells(&s) * count_biases(&c))));
}

/* A place in the window at `position` that is not padding. */
static int draw_inside(rig *r, int64_t position, int stride, int pad, int window, int size) {
    int64_t corner = position * stride - pad;
    int64_t first = WEIR_MAX(0, -corner), end = WEIR_MIN(window, size - corner);
    return (int)(first + weir_random_at(4, r->draws++) % (end - first));
}

static uint8_t *draw_choices(rig *r, const weir_sliding *s) {
    const int bytes = weir_choice_bytes(s);
    uint8_t *choices = rig_bytes(r, "choices", count_windows(s) * s->channels * bytes);
    for (int model = 0; model < r->models; model++)
        for (int64_t i = 0; i < count_windows(s) * s->channels; i++) {
            int64_t window = i / s->channels;
            int down = draw_inside(r, window / s->out_width % s->out_height, s->stride_down,
                                   s->pad_top, s->window_height, s->height);
            int across = draw_inside(r, window % s->out_width, s->stride_across, s->pad_left,
                                     s->window_width, s->width);
            for (int byte = 0; byte < bytes; byte++)
                rig_set_byte(r, model, choices, i * bytes + byte,
                             (uint8_t)((down * s->window_width + across) >> 8 * byte));
        }
    return choices;
}

weir_pool_args window_pool_gradients(rig *r, weir_pool_args p) {
    const int64_t count = count_windows(&p.shape) * p.shape.channels;
    p.x = NULL;
    p.y = draw_outputs(r, count, p.activation);
    p.choices = p.pooling == WEIR_POOLING_MAX ? draw_choices(r, &p.shape) : NULL;
    p.dy = rig_input(r, "pooled dy", count, -1, 1);
    if (!p.dx) p.dx = rig_output(r, "dx", count_inputs(&p.shape));
    return p;
}

/* Half the variants have few distinct values, and so many ties. */
void window_check_pool(rig *r, image_spec image, window_spec window, int variant) {
    const weir_sliding s = window_slide(image, window);
    const int64_t count = count_windows(&s) * s.channels;
    weir_pool_args p = {s, variant % 2 ? WEIR_POOLING_AVERAGE : WEIR_POOLING_MAX,
                        variant % 3 ? WEIR_ACTIVATION_RELU : WEIR_ACTIVATION_NONE};
    start(r, "pooling", s, 1, variant);
    p.x = rig_input(r, "x", count_inputs(&s), -2, 1);
    if (variant % 4 < 2) rig_coarsen(r, p.x, count_inputs(&s), 1, -2);
    p.y = rig_output(r, "y", count);
    if (p.pooling == WEIR_POOLING_MAX && variant % 7 != 4)
        p.choices = rig_bytes(r, "choices", count * weir_choice_bytes(&s));
    rig_add(r, (weir_op){WEIR_OP_POOL, .pool = p});
    rig_check(r, 1, rig_for_sums_of(count_cells(&s)));

    start(r, "backward pooling", s, 1, variant);
    rig_add(r, (weir_op){WEIR_OP_POOL, .backward = true, .pool = window_pool_gradients(r, p)});
    rig_check(r, 1, rig_for_sums_of(count_cells(&s)));
}

static weir_pool_args pool_after(const weir_conv_args *c, window_spec window, int variant) {
    image_spec image = {c->shape.rows, c->shape.out_height, c->shape.out_width, c->filters};
    return (weir_pool_args){window_slide(image, window),
                            variant % 9 == 8 ? WEIR_POOLING_AVERAGE : WEIR_POOLING_MAX,
                            variant % 5 == 4 ? WEIR_ACTIVATION_NONE : WEIR_ACTIVATION_RELU};
}

/* Eighths multiply and add exactly in any order, so the choices are certain, and ties are common.
 */
static void check_pair_forward(rig *r, conv_spec spec, window_spec pooling, int variant) {
    weir_conv_args c = window_conv(r, spec, WEIR_ACTIVATION_NONE, variant % 7 != 2);
    weir_pool_args p = pool_after(&c, pooling, variant);
    const int64_t count = count_windows(&p.shape) * c.filters;
    rig_coarsen(r, c.x, count_inputs(&c.shape), 0.125, -1);
    rig_coarsen(r, c.kernel, count_weights(&c), 0.125, -1);
    if (c.bias) rig_coarsen(r, c.bias, c.filters, 0.125, -1);
    rig_leave_unchecked(r, p.x = c.y);
    p.y = rig_output(r, "pooled", count);
    if (p.pooling == WEIR_POOLING_MAX && variant % 3 != 2)
        p.choices = rig_bytes(r, "choices", count);
    rig_add(r, (weir_op){WEIR_OP_CONV, .conv = c});
    rig_add(r, (weir_op){WEIR_OP_POOL, .last_uses = RIG_MAY_FUSE, .pool = p});
    rig_check(r, 1, rig_for_sums_of(count_cells(&p.shape)));
}

static void check_pair_backward(rig *r, conv_spec spec, window_spec pooling, int variant) {
    weir_conv_args c = window_conv(r, spec, WEIR_ACTIVATION_NONE, variant % 7 != 2);
    c.accumulates = variant % 3 == 1;
    c = window_conv_gradients(r, c, variant % 11 != 6);
    weir_pool_args p = pool_after(&c, pooling, variant);
    p.dx = c.dy;
    p = window_pool_gradients(r, p);
    if (variant % 13 == 5) c.dkernel = c.dbias = NULL;
    rig_add(r, (weir_op){WEIR_OP_POOL, .backward = true, .pool = p});
    rig_add(r, (weir_op){WEIR_OP_CONV, .backward = true, .last_uses = RIG_MAY_FUSE, .conv = c});
    rig_check(
        r, 1,
        rig_for_sums_of(WEIR_MAX((int)count_windows(&c.shape), count_cells(&c.shape) * c.filters)));
}

void window_check_pair(rig *r, conv_spec spec, window_spec pooling, int variant) {
    const weir_sliding s = window_slide(spec.image, spec.window);
    start(r, "pooled convolution", s, spec.filters, variant);
    check_pair_forward(r, spec, pooling, variant);
    start(r, "backward pooled convolution", s, spec.filters, variant);
    check_pair_backward(r, spec, pooling, variant);
}
