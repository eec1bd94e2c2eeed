/* resize:HEIGHT:WIDTH gives each cell of an image the nearest of its input's, or with :bilinear a
 * blend of the nearest four. */
#include "pipeline/graph/operation.h"

enum { HEIGHT, WIDTH, BILINEAR };

static weir_status infer(weir_inference *in, const weir_node *node, weir_error *err) {
    weir_shape out = node->in;
    if (out.rank != 3 || WEIR_MAX(out.sizes[0], out.sizes[1]) > WEIR_MOST_RESIZED_SIDE)
        return weir_fail(err, WEIR_ERR_USAGE, "it needs an image with sides of at most %d, not %s",
                         WEIR_MOST_RESIZED_SIDE, weir_shape_text(out).text);
    out.sizes[0] = (int)node->layer.attributes[HEIGHT];
    out.sizes[1] = (int)node->layer.attributes[WIDTH];
    return weir_infer_output(in, out, err);
}

static weir_resize_args args_of(const weir_lowering *to, const weir_node *node) {
    const int *in = node->in.sizes, *out = node->out.sizes;
    return (weir_resize_args){
        to->rows, in[0], in[1], in[2], out[0], out[1], weir_node_flag(node, BILINEAR)};
}

static void forward(weir_lowering *to, const weir_node *node) {
    weir_resize_args args = args_of(to, node);
    args.x = weir_lower_x(to, 0);
    args.y = weir_lower_y(to, 0);
    weir_lower_add(to, (weir_op){WEIR_OP_RESIZE, .resize = args});
}

static void gradient(weir_lowering *to, const weir_node *node) {
    weir_resize_args args = args_of(to, node);
    args.dy = weir_lower_dy(to, 0);
    args.dx = weir_lower_dx(to, 0);
    weir_lower_add(to, (weir_op){WEIR_OP_RESIZE, .backward = true, .resize = args});
}

/* It gives sizes, since a scale in float32 may round to a side that is one short. */
static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    weir_onnx *onnx = to->onnx;
    const weir_onnx_value x = weir_export_x(to, 0, WEIR_LAYOUT_CHANNELS_FIRST), none = {""};
    const weir_onnx_value kept =
        weir_onnx_slice(onnx, weir_onnx_unary(onnx, "Shape", x), 0, 0, 2, 1);
    const weir_onnx_value sides =
        weir_onnx_integers(onnx, (const int64_t[]){node->out.sizes[0], node->out.sizes[1]}, 2);
    weir_onnx_begin(onnx, "Concat", kept);
    weir_onnx_and(onnx, sides);
    weir_onnx_set_int(onnx, "axis", 0);
    const weir_onnx_value sizes = weir_onnx_end(onnx);
    weir_onnx_begin(onnx, "Resize", x);
    weir_onnx_and(onnx, none);
    weir_onnx_and(onnx, none);
    weir_onnx_and(onnx, sizes);
    if (weir_node_flag(node, BILINEAR))
        weir_onnx_set_text(onnx, "mode", "linear");
    else
        weir_onnx_set_text(onnx, "nearest_mode", "round_prefer_ceil");
    return weir_onnx_end(onnx);
}

const weir_op_def weir_op_resize = {
    .name = "resize",
    .inputs = 1,
    .attributes = {[HEIGHT] = {"height", WEIR_ATTRIBUTE_REQUIRED, 1, WEIR_MOST_RESIZED_SIDE},
                   [WIDTH] = {"width", WEIR_ATTRIBUTE_REQUIRED, 1, WEIR_MOST_RESIZED_SIDE},
                   [BILINEAR] = {"bilinear", WEIR_ATTRIBUTE_FLAG}},
    .usage = "a height and a width from 1 to 30000, and then perhaps :bilinear",
    .infer = infer,
    .forward = forward,
    .gradient = gradient,
    .to_onnx = to_onnx,
    .keeps_range = true,
    .is_internal = true,
};
