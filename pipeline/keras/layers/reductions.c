/* Reductions along axes, and products that sum along one. */
#include <stdlib.h>
#include <string.h>

#include "pipeline/keras/call.h"

#define KERAS_EPSILON 1e-7

/* The variant is the reduction's layer. */
static int reduce(weir_call *call) {
    const int x = call->inputs.items[0];
    return weir_call_reduce(call, x, call->row->variant, weir_call_axes(call, x, "axis"),
                            weir_call_flag(call, "keepdims", false));
}

static int reduce_truths(weir_call *call) {
    const int x = weir_call_truth(call, call->inputs.items[0]);
    return weir_call_reduce(call, x, call->row->variant, weir_call_axes(call, x, "axis"),
                            weir_call_flag(call, "keepdims", false));
}

int weir_call_normalize(weir_call *call, int x, unsigned axes, double epsilon) {
    int squares = weir_call_reduce(call, weir_call_unary(call, x, "square"), "sum", axes, true);
    squares = weir_call_unary(call, squares, "clip:least=%.9g", epsilon * epsilon);
    return weir_call_binary(call, x, weir_call_unary(call, squares, "power:-0.5"), "multiply");
}

static int normalize(weir_call *call) {
    const int x = call->inputs.items[0];
    const unsigned axes = json_object_get(call->config, "axis") ? weir_call_axes(call, x, "axis")
                                                                : 1U << weir_call_axis(call, x, -1);
    const double epsilon = weir_call_number(call, "epsilon", KERAS_EPSILON);
    if (weir_call_int(call, "order", 2) == 2) return weir_call_normalize(call, x, axes, epsilon);
    const int norm = weir_call_reduce(call, weir_call_unary(call, x, "abs"), "sum", axes, true);
    return weir_call_binary(call, x, weir_call_unary(call, norm, "clip:least=%.9g", epsilon),
                            "divide");
}

/* A matrix whose columns run along `axis`, or whose rows do if that spares a copy. */
static int as_matrix(weir_call *call, int x, int axis, bool *along_rows) {
    const weir_shape in = weir_call_shape(call, x);
    const int depth = in.sizes[axis], others = (int)weir_shape_count(in) / depth;
    *along_rows = axis == 0 && in.rank > 1;
    if (*along_rows) return weir_call_reshape(call, x, (weir_shape){2, {depth, others}});
    return weir_call_reshape(call, weir_call_move_axis(call, x, axis, in.rank - 1),
                             (weir_shape){2, {others, depth}});
}

static int dot(weir_call *call) {
    if (call->inputs.count != 2) return weir_call_refuse(call, "it takes two tensors");
    int x[2], axes[2];
    weir_shape out = {0};
    weir_call_ints(call, "axes", -1, axes, 2);
    for (int i = 0; i < 2; i++) {
        const weir_shape in = weir_call_shape(call, x[i] = call->inputs.items[i]);
        axes[i] = weir_call_axis(call, x[i], axes[i]);
        if (in.rank == 0) return WEIR_NO_TENSOR;
        if (out.rank + in.rank - 1 > WEIR_MOST_RANK)
            return weir_call_refuse(call, "it would give more than %d axes", WEIR_MOST_AXES);
        for (int axis = 0; axis < in.rank; axis++)
            if (axis != axes[i]) out.sizes[out.rank++] = in.sizes[axis];
        if (weir_call_flag(call, "normalize", false))
            x[i] = weir_call_normalize(call, x[i], 1U << axes[i], KERAS_EPSILON);
        if (x[i] == WEIR_NO_TENSOR) return WEIR_NO_TENSOR;
    }
    /* For two vectors this is quicker than a batch of tiny products. */
    if (out.rank == 0 &&
        weir_shapes_equal(weir_call_shape(call, x[0]), weir_call_shape(call, x[1])))
        return weir_call_reduce(call, weir_call_node(call, x, 2, "multiply"), "sum", 1, true);
    bool along_rows[2];
    for (int i = 0; i < 2; i++) x[i] = as_matrix(call, x[i], axes[i], &along_rows[i]);
    return weir_call_reshape(call,
                             weir_call_node(call, x, 2, "matmul%s%s", along_rows[0] ? ":ta" : "",
                                            along_rows[1] ? "" : ":tb"),
                             out);
}

/* Repeats `x` along each axis before its matrices where it has size 1 and `other` has more. */
static int stack_like(weir_call *call, int x, weir_shape other) {
    for (int axis = 0; axis < other.rank - 2 && x != WEIR_NO_TENSOR; axis++) {
        const weir_shape in = weir_call_shape(call, x);
        if (in.sizes[axis] == 1 && other.sizes[axis] > 1)
            x = weir_call_unary(call, weir_call_reshape(call, x, weir_shape_without(in, axis)),
                                "repeat:%d:%d", axis, other.sizes[axis]);
    }
    return x;
}

static int multiply_tensors(weir_call *call, int a, int b) {
    const weir_shape left = weir_call_shape(call, a), right = weir_call_shape(call, b);
    if (left.rank != right.rank || left.rank < 2)
        return weir_call_refuse(call, "it would mix the rows of a batch; its tensors need the "
                                      "same number of axes, and 3 or more");
    a = stack_like(call, a, right);
    return weir_call_binary(call, a, stack_like(call, b, left), "matmul");
}

static void transpose_constant(weir_call *call, weir_tensor *matrix) {
    const int64_t rows = matrix->shape.sizes[0], columns = matrix->shape.sizes[1];
    float *turned = matrix->values ? calloc((size_t)matrix->count, sizeof *turned) : NULL;
    call->importer->out_of_memory |= !turned;
    for (int64_t i = 0; turned && i < matrix->count; i++)
        turned[i % columns * rows + i / columns] = matrix->values[i];
    free(matrix->values);
    matrix->values = turned;
    matrix->shape = (weir_shape){2, {(int)columns, (int)rows}};
}

/* It is a dense layer with a frozen kernel, along the last axis or the one before. */
static int multiply_by_constant(weir_call *call, int x, bool comes_first) {
    const int kernel = weir_call_constant(call, json_array_get(call->args, !comes_first));
    const int last = weir_call_shape(call, x).rank - 1, axis = last - comes_first;
    if (kernel == WEIR_NO_TENSOR) return kernel;
    if (axis < 0) return weir_call_refuse(call, "it would mix the rows of a batch");
    weir_tensor *constant = &call->graph->tensors[kernel];
    const int rank = constant->shape.rank;
    if (rank != 1 && rank != 2)
        return weir_call_refuse(call, "its constant must be a vector or a matrix");
    if (rank == 1)
        constant->shape = weir_shape_with(constant->shape, 1, 1);
    else if (comes_first)
        transpose_constant(call, constant);
    const int units = weir_shape_channels(constant->shape);
    x = weir_call_binary(call, weir_call_move_axis(call, x, axis, last), kernel,
                         "dense:%d:pointwise:nobias", units);
    if (rank == 2) return weir_call_move_axis(call, x, last, axis);
    return weir_call_reshape(call, x, weir_shape_without(weir_call_shape(call, x), last));
}

static int matmul(weir_call *call) {
    const int *inputs = call->inputs.items;
    if (call->inputs.count > 1) return multiply_tensors(call, inputs[0], inputs[1]);
    const char *first = weir_json_text_at(json_array_get(call->args, 0), "class_name");
    return multiply_by_constant(call, inputs[0], !first || strcmp(first, "__keras_tensor__") != 0);
}

/* Each round doubles the run that every value is the sum of. */
static int cumulative_sum(weir_call *call) {
    int x = call->inputs.items[0];
    if (!weir_call_argument(call, "axis"))
        return weir_call_refuse(call, "without an axis it runs across the rows of a batch");
    const int axis = weir_call_axis(call, x, weir_call_int(call, "axis", 0));
    for (int64_t run = 1; run < weir_call_shape(call, x).sizes[axis]; run *= 2)
        x = weir_call_binary(call, x, weir_call_pad(call, x, axis, (int)run, (int)-run), "add");
    return x;
}

const weir_keras_group weir_keras_reductions = {
    "Reductions and products",
    (const weir_keras_class[]){
        {"Dot", "axes normalize", dot},
        {"ops.Matmul", "", matmul,
         .limits = "a @ b, for two tensors of the same rank or a tensor "
                   "and a constant vector or matrix."},
        {"ops.Sum", "axis keepdims", reduce, "sum"},
        {"ops.Mean", "axis keepdims", reduce, "mean"},
        {"ops.Max", "axis keepdims", reduce, "max"},
        {"ops.Min", "axis keepdims", reduce, "min"},
        {"ops.Amax", "axis keepdims", reduce, "max"},
        {"ops.Amin", "axis keepdims", reduce, "min"},
        {"ops.Any", "axis keepdims", reduce_truths, "max"},
        {"ops.All", "axis keepdims", reduce_truths, "min"},
        {"ops.Normalize", "axis order=1 order=2 epsilon", normalize},
        {"ops.Cumsum", "axis dtype=float32 dtype=int32 dtype=int64", cumulative_sum},
        {0},
    }};
