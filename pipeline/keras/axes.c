/* What rows do with a tensor's axes, in the graph's simpler layers. */
#include <stdlib.h>
#include <string.h>

#include "pipeline/keras/call.h"

unsigned weir_call_axes(weir_call *call, int x, const char *name) {
    const weir_int_list list = weir_call_int_list(call, name);
    unsigned axes = 0;
    if (list.count == 0)
        weir_call_refuse(call, "without an %s it runs across the rows of a batch", name);
    for (int i = 0; i < list.count; i++) axes |= 1U << weir_call_axis(call, x, list.items[i]);
    return axes;
}

int weir_call_permute(weir_call *call, int x, const int *order) {
    const int rank = weir_call_shape(call, x).rank;
    int axes[WEIR_MOST_RANK]; /* Those of the first `x`, as they now lie. */
    for (int i = 0; i < rank; i++) axes[i] = i;
    /* Each round brings forward the longest run of axes that belongs next. */
    for (int first = 0; first < rank && x != WEIR_NO_TENSOR; first++) {
        int middle = first;
        while (middle < rank && axes[middle] != order[first]) middle++;
        if (middle == rank) return weir_call_refuse(call, "it must name each axis once");
        if (middle == first) continue;
        int end = middle + 1;
        while (end < rank && axes[end] == order[first + end - middle]) end++;
        x = weir_call_unary(call, x, "transpose:%d:%d:%d", first, middle, end);
        memmove(axes + first + (end - middle), axes + first, (middle - first) * sizeof *axes);
        memcpy(axes + first, order + first, (end - middle) * sizeof *axes);
    }
    return x;
}

int weir_call_move_axis(weir_call *call, int x, int from, int to) {
    if (from == to) return x;
    return from < to ? weir_call_unary(call, x, "transpose:%d:%d:%d", from, from + 1, to + 1)
                     : weir_call_unary(call, x, "transpose:%d:%d:%d", to, from, from + 1);
}

int weir_call_pad(weir_call *call, int x, int axis, int before, int after) {
    if (before == 0 && after == 0) return x;
    return weir_call_unary(call, x, "pad:%d:%d:%d", axis, before, after);
}

int weir_call_slice(weir_call *call, int x, int axis, int first, int count, int step) {
    const weir_shape shape = weir_call_shape(call, x);
    if (axis >= 0 && axis < shape.rank && first == 0 && count == shape.sizes[axis] && step == 1)
        return x;
    return weir_call_unary(call, x, "slice:%d:%d:%d:%d", axis, first, count, step);
}

bool weir_call_may_unroll(weir_call *call) {
    if (call->graph->node_count > WEIR_MOST_STORED_NODES)
        weir_call_refuse(call,
                         "weir computes it step by step, and the model would then have more than "
                         "%d operations; use fewer steps",
                         WEIR_MOST_STORED_NODES);
    return call->graph->node_count <= WEIR_MOST_STORED_NODES;
}

/* A split writes its input's gradient once, where a slice for each step would write it each time.
 */
int *weir_call_split_steps(weir_call *call, int x) {
    enum { MOST_PARTS = 256 };
    const weir_shape shape = weir_call_shape(call, x);
    if (x == WEIR_NO_TENSOR || shape.rank == 0) return NULL;
    const int count = shape.sizes[0], width = weir_shape_span(shape, 1, shape.rank);
    if (count > WEIR_MOST_STORED_NODES) {
        weir_call_refuse(call, "weir computes it step by step, and so for at most %d steps",
                         WEIR_MOST_STORED_NODES);
        return NULL;
    }
    if (!weir_call_may_unroll(call)) return NULL;
    int *steps = malloc((size_t)count * sizeof *steps);
    call->importer->out_of_memory |= !steps;
    x = weir_call_reshape(call, x, weir_vector(count * width));
    for (int done = 0; steps && done < count; done += MOST_PARTS) {
        const int parts = WEIR_MIN(MOST_PARTS, count - done);
        int first = weir_call_slice(call, x, 0, done * width, parts * width, 1);
        if (parts > 1) first = weir_call_unary(call, first, "split:%d", parts);
        for (int i = 0; i < parts; i++)
            steps[done + i] = weir_call_reshape(call, first == WEIR_NO_TENSOR ? first : first + i,
                                                weir_shape_without(shape, 0));
    }
    return steps;
}

int weir_call_join_steps(weir_call *call, const int *steps, int count) {
    const weir_shape step = weir_call_shape(call, *steps);
    if (step.rank == WEIR_MOST_RANK)
        return weir_call_refuse(call, "its output would have more than %d axes", WEIR_MOST_AXES);
    int *flat = calloc((size_t)count, sizeof *flat);
    call->importer->out_of_memory |= !flat;
    for (int i = 0; flat && i < count; i++)
        flat[i] = weir_call_reshape(call, steps[i], weir_vector((int)weir_shape_count(step)));
    const int joined = !flat       ? WEIR_NO_TENSOR
                       : count > 1 ? weir_call_node(call, flat, count, "concat")
                                   : *flat;
    free(flat);
    return weir_call_reshape(call, joined, weir_shape_with(step, 0, count));
}

/* Moves the axes in `*axes` behind the others, and says where they now are. */
static int move_last(weir_call *call, int x, unsigned *axes) {
    const int rank = weir_call_shape(call, x).rank, kept = rank - __builtin_popcount(*axes);
    int order[WEIR_MOST_RANK] = {0}, next[] = {0, kept};
    for (int axis = 0; axis < rank; axis++) order[next[*axes >> axis & 1]++] = axis;
    *axes = (1U << rank) - (1U << kept);
    return weir_call_permute(call, x, order);
}

int weir_call_reduce(weir_call *call, int x, const char *how, unsigned axes, bool keeps_axes) {
    const weir_shape in = weir_call_shape(call, x);
    weir_shape out = {0};
    axes &= (1U << in.rank) - 1;
    for (int axis = 0; axis < in.rank; axis++)
        if (!(axes >> axis & 1) || keeps_axes)
            out.sizes[out.rank++] = axes >> axis & 1 ? 1 : in.sizes[axis];
    if (weir_shape_count(out) == weir_shape_count(in)) return weir_call_reshape(call, x, out);
    /* Ties share a gradient evenly only if one node sees them all. */
    const bool has_gaps = (axes + (axes & -axes)) & axes;
    if (has_gaps && (strcmp(how, "max") == 0 || strcmp(how, "min") == 0))
        x = move_last(call, x, &axes);
    while (axes) {
        const int first = __builtin_ctz(axes), count = __builtin_ctz(~(axes >> first));
        x = weir_call_unary(call, x, "%s:%d:%d", how, first, first + count);
        axes = axes >> (first + count) << first;
    }
    return weir_call_reshape(call, x, out);
}
