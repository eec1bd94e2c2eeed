/* Dropout and the other layers that add noise in training, and in inference do nothing. */
#include "pipeline/graph/operation.h"

enum {
    RATE,
    SPATIAL, /* Draws differ only along the last axis. */
    FIRST,   /* Or only along the axes from this one up to END, if that is not 0. */
    END,
    BATCH, /* All of a batch's rows take the same draws. */
};

static weir_status infer(weir_inference *in, const weir_node *node, weir_error *err) {
    if (node->layer.attributes[END] > node->in.rank)
        return weir_fail(err, WEIR_ERR_USAGE, "its input has only %d axes", node->in.rank);
    return weir_infer_same(in, node, err);
}

static int count_between(weir_shape shape, int first, int end) {
    int count = 1;
    for (int axis = WEIR_MAX(first, 0); axis < end; axis++) count *= shape.sizes[axis];
    return count;
}

/* The draws follow from the node's number. */
static void disturb(weir_lowering *to, const weir_node *node, bool backward, const float *from,
                    float *result) {
    const int rank = node->in.rank;
    const bool spatial = weir_node_flag(node, SPATIAL);
    const int first = spatial ? rank - 1 : (int)node->layer.attributes[FIRST],
              end = spatial ? rank : (int)node->layer.attributes[END];
    const weir_dropout_args args = {.rows = to->rows,
                                    .width = (int)weir_shape_count(node->in),
                                    .layer = (int)(node - to->graph->nodes),
                                    .first_row = to->first_row,
                                    .noise = node->layer.def->variant,
                                    .run = end == 0 ? 0 : count_between(node->in, end, rank),
                                    .draws = end == 0 ? 0 : count_between(node->in, first, end),
                                    .rows_share = weir_node_flag(node, BATCH),
                                    .rate = weir_lower_setting(to),
                                    .x = from,
                                    .y = result};
    weir_lower_may_overwrite(to, result, from);
    weir_lower_add(to, (weir_op){WEIR_OP_DROPOUT, backward, .dropout = args});
}

static void forward(weir_lowering *to, const weir_node *node) {
    if (to->training)
        disturb(to, node, false, weir_lower_x(to, 0), weir_lower_y(to, 0));
    else
        weir_lower_view(to);
}

static void gradient(weir_lowering *to, const weir_node *node) {
    if (node->layer.def == &weir_op_gaussiannoise)
        weir_lower_pass_gradient(to, 0, weir_lower_dy(to, 0));
    else
        disturb(to, node, true, weir_lower_dy(to, 0), weir_lower_dx(to, 0));
}

static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    (void)node;
    return weir_export_x(to, 0, WEIR_LAYOUT_ANY);
}

static bool keeps_some(double *attributes) { return attributes[RATE] < 1; }

#define NOISE(NAME, KIND)                                                                          \
    .name = #NAME, .inputs = 1, .infer = infer, .forward = forward, .gradient = gradient,          \
    .to_onnx = to_onnx, .variant = WEIR_NOISE_##KIND, .keeps_range = true

#define DROPOUT(NAME, KIND)                                                                        \
    const weir_op_def weir_op_##NAME = {                                                           \
        NOISE(NAME, KIND),                                                                         \
        .attributes = {{"rate", WEIR_ATTRIBUTE_REQUIRED, 0, 1, .real = true, .varies = true},      \
                       {"spatial", WEIR_ATTRIBUTE_FLAG},                                           \
                       {"first", WEIR_ATTRIBUTE_NAMED, 0, WEIR_MOST_RANK},                         \
                       {"end", WEIR_ATTRIBUTE_NAMED, 0, WEIR_MOST_RANK},                           \
                       {"batch", WEIR_ATTRIBUTE_FLAG}},                                            \
        .usage = "a rate from 0 to below 1, as in " #NAME ":0.2", .check = keeps_some}

DROPOUT(dropout, DROPOUT);
DROPOUT(alphadropout, ALPHA_DROPOUT);
DROPOUT(gaussiandropout, GAUSSIAN_DROPOUT);

const weir_op_def weir_op_gaussiannoise = {
    NOISE(gaussiannoise, GAUSSIAN),
    .attributes = {{"deviation", WEIR_ATTRIBUTE_REQUIRED, 0, 1e30, .real = true, .varies = true}},
    .usage = "a standard deviation, as in gaussiannoise:0.1",
};
