/* The layers and operations that move values without changing them. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/resample.h"
#include "pipeline/keras/call.h"

static int refuse_rows(weir_call *call) {
    return weir_call_refuse(call, "it works across the rows of a batch, which weir keeps apart");
}

static int refuse_rank(weir_call *call) {
    return weir_call_refuse(call, "it would give more than %d axes", WEIR_MOST_AXES);
}

static bool is_channels_first(weir_call *call) {
    const char *format = weir_call_text(call, "data_format", "channels_last");
    if (strcmp(format, "channels_first") == 0) return true;
    if (strcmp(format, "channels_last") != 0) weir_call_refuse_argument(call, "data_format");
    return false;
}

/* As a matrix whose columns are the axes from `axis` on. */
static int fold_at(weir_call *call, int x, int axis) {
    const weir_shape in = weir_call_shape(call, x);
    return weir_call_reshape(
        call, x,
        (weir_shape){2, {weir_shape_span(in, 0, axis), weir_shape_span(in, axis, in.rank)}});
}

/* The reverse, for a `folded` tensor that has grown or shrunk along `axis` of `shape`. */
static int unfold(weir_call *call, int folded, weir_shape shape, int axis) {
    if (folded == WEIR_NO_TENSOR) return folded;
    shape.sizes[axis] = 1;
    shape.sizes[axis] =
        (int)(weir_shape_count(weir_call_shape(call, folded)) / weir_shape_count(shape));
    return weir_call_reshape(call, folded, shape);
}

/* Reshaping. */

static int flatten(weir_call *call) {
    int x = call->inputs.items[0];
    const weir_shape in = weir_call_shape(call, x);
    if (is_channels_first(call) && in.rank > 1) x = weir_call_move_axis(call, x, 0, in.rank - 1);
    return weir_call_reshape(call, x, weir_vector((int)weir_shape_count(in)));
}

static int reshape_to(weir_call *call, int x, const int *sizes, int rank) {
    if (rank > WEIR_MOST_RANK) return refuse_rank(call);
    weir_shape out = {rank};
    int open_axis = -1;
    for (int axis = 0; axis < rank; axis++) {
        if (sizes[axis] == -1 && open_axis < 0) open_axis = axis;
        out.sizes[axis] = axis == open_axis ? 1 : sizes[axis];
        if (out.sizes[axis] < 1)
            return weir_call_refuse(call, "its sizes must be 1 or more, but for one that is -1");
    }
    const double rest = weir_shape_count(weir_call_shape(call, x)) / weir_shape_count(out);
    if (open_axis >= 0) out.sizes[open_axis] = (int)fmax(1, rest);
    return weir_call_reshape(call, x, out);
}

static int reshape(weir_call *call) {
    const weir_int_list sizes = weir_call_int_list(call, "target_shape");
    return reshape_to(call, call->inputs.items[0], sizes.items, sizes.count);
}

static int reshape_with_rows(weir_call *call) {
    const weir_int_list sizes = weir_call_int_list(call, "newshape");
    double count = 1;
    for (int i = 1; i < sizes.count; i++) count *= sizes.items[i];
    if (sizes.count == 0 || sizes.items[0] != -1 ||
        count != weir_shape_count(weir_call_shape(call, call->inputs.items[0])))
        return weir_call_refuse(call, "its newshape must be -1 and then the shape of one row");
    return reshape_to(call, call->inputs.items[0], sizes.items + 1, sizes.count - 1);
}

/* From Keras' axis in a result of this rank to ours, or -1 after a refusal. */
static int new_axis(weir_call *call, int rank, int keras_axis) {
    const int axis = keras_axis < 0 ? keras_axis + rank : keras_axis - 1;
    if (rank > WEIR_MOST_RANK) return refuse_rank(call);
    if (axis == -1) return refuse_rows(call);
    return axis >= 0 && axis < rank ? axis : weir_call_refuse_argument(call, "axis");
}

static int expand_dims(weir_call *call) {
    const weir_int_list axes = weir_call_int_list(call, "axis");
    weir_shape shape = weir_call_shape(call, call->inputs.items[0]);
    const int rank = shape.rank + axes.count;
    unsigned added = 0;
    for (int i = 0; i < axes.count; i++) {
        const int axis = new_axis(call, rank, axes.items[i]);
        if (axis < 0) return WEIR_NO_TENSOR;
        if (added >> axis & 1) return weir_call_refuse_argument(call, "axis");
        added |= 1U << axis;
    }
    for (int axis = 0; axis < rank; axis++)
        if (added >> axis & 1) shape = weir_shape_with(shape, axis, 1);
    return weir_call_reshape(call, call->inputs.items[0], shape);
}

/* Without an axis, Keras keeps the rows unless a batch has just one. They are always kept here. */
static int squeeze(weir_call *call) {
    const int x = call->inputs.items[0];
    const unsigned axes = weir_call_argument(call, "axis") ? weir_call_axes(call, x, "axis") : 0;
    weir_shape shape = weir_call_shape(call, x);
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        if (axes ? axes >> axis & 1 : shape.sizes[axis] == 1)
            shape = weir_shape_without(shape, axis);
    return weir_call_reshape(call, x, shape);
}

/* Transposing. */

static int permute_to(weir_call *call, const int *keras_axes, int count) {
    const int x = call->inputs.items[0];
    int order[WEIR_MOST_RANK] = {0};
    if (count != weir_call_shape(call, x).rank)
        return weir_call_refuse(call, "it must name each axis once");
    for (int i = 0; i < count; i++) order[i] = weir_call_axis(call, x, keras_axes[i]);
    return weir_call_permute(call, x, order);
}

static int permute(weir_call *call) {
    const weir_int_list dims = weir_call_int_list(call, "dims");
    return permute_to(call, dims.items, dims.count);
}

static int transpose(weir_call *call) {
    const weir_int_list axes = weir_call_int_list(call, "axes");
    if (axes.count == 0 || axes.items[0] % axes.count != 0) return refuse_rows(call);
    return permute_to(call, axes.items + 1, axes.count - 1);
}

static int axis_named(weir_call *call, const char *name, int preset) {
    int axis = 0;
    weir_call_ints(call, name, preset, &axis, 1);
    return weir_call_axis(call, call->inputs.items[0], axis);
}

static int move_axis(weir_call *call) {
    const int from = axis_named(call, "source", 0), to = axis_named(call, "destination", 0);
    return weir_call_move_axis(call, call->inputs.items[0], from, to);
}

static int swap_axes(weir_call *call) {
    const int one = axis_named(call, "axis1", 0), other = axis_named(call, "axis2", 0);
    int order[WEIR_MOST_RANK];
    for (int i = 0; i < WEIR_MOST_RANK; i++) order[i] = i == one ? other : i == other ? one : i;
    return weir_call_permute(call, call->inputs.items[0], order);
}

/* Joining and splitting. */

/* A constant among the parts would have rows of its own. */
static bool has_only_tensors(weir_call *call) {
    const size_t parts = json_array_size(weir_keras_items(json_array_get(call->args, 0)));
    if (parts > (size_t)call->inputs.count) weir_call_refuse(call, "it cannot join a constant");
    return parts <= (size_t)call->inputs.count;
}

static int join(weir_call *call, weir_tensors parts, int axis) {
    const weir_shape first = weir_call_shape(call, parts.items[0]);
    if (!has_only_tensors(call) || first.rank == 0) return WEIR_NO_TENSOR;
    if (parts.count == 1) return parts.items[0];
    if (axis == first.rank - 1) return weir_call_node(call, parts.items, parts.count, "concat");
    for (int i = 0; i < parts.count; i++) {
        const weir_shape part = weir_call_shape(call, parts.items[i]);
        if (part.rank != first.rank ||
            !weir_shapes_equal(weir_shape_without(part, axis), weir_shape_without(first, axis)))
            return weir_call_refuse(call, "it cannot join %s to %s along axis %d",
                                    weir_shape_text(first).text, weir_shape_text(part).text,
                                    1 + axis);
        parts.items[i] = fold_at(call, parts.items[i], axis);
    }
    return unfold(call, weir_call_node(call, parts.items, parts.count, "concat"), first, axis);
}

static int concatenate(weir_call *call) {
    return join(call, call->inputs, axis_named(call, "axis", 0));
}

/* A part's mask without the last axis. `ones` asks for one even if the part has none. */
static int steps_of(weir_call *call, int part, bool ones) {
    const int mask = weir_call_mask(call, part), rank = weir_call_shape(call, part).rank;
    if (mask != WEIR_NO_TENSOR)
        return weir_call_shape(call, mask).rank < rank
                   ? mask
                   : weir_call_reduce(call, mask,
                                      weir_call_mask_rule(call) == WEIR_MASKS_UNITE ? "max" : "min",
                                      1U << (rank - 1), false);
    if (!ones) return mask;
    const int first = weir_call_reduce(call, weir_call_slice(call, part, rank - 1, 0, 1, 1), "sum",
                                       1U << (rank - 1), false);
    return weir_call_affine(call, weir_call_binary(call, first, first, "greater"), 1, 1);
}

static int concatenate_with_masks(weir_call *call) {
    const int axis = axis_named(call, "axis", -1), y = join(call, call->inputs, axis);
    const bool is_last = axis == weir_call_shape(call, y).rank - 1;
    weir_tensors masks = call->inputs;
    bool has_mask = false;
    for (int i = 0; i < masks.count; i++)
        has_mask |= weir_call_mask(call, masks.items[i]) != WEIR_NO_TENSOR;
    call->importer->result->passes_masks |=
        has_mask && weir_call_mask_rule(call) != WEIR_MASKS_UNITE;
    if (!has_mask || y == WEIR_NO_TENSOR || weir_call_mask_rule(call) == WEIR_MASKS_END) return y;
    for (int i = 0; i < masks.count; i++) masks.items[i] = steps_of(call, masks.items[i], !is_last);
    return weir_call_set_mask(
        call, y, is_last ? weir_call_merge_masks(call, &masks) : join(call, masks, axis));
}

static int stack(weir_call *call) {
    weir_tensors parts = call->inputs;
    const weir_shape shape = weir_call_shape(call, parts.items[0]);
    const int axis = new_axis(call, shape.rank + 1, weir_call_int(call, "axis", 0));
    if (axis < 0) return WEIR_NO_TENSOR;
    for (int i = 0; i < parts.count; i++) {
        if (!weir_shapes_equal(weir_call_shape(call, parts.items[i]), shape))
            return weir_call_refuse(call, "its tensors differ in shape");
        parts.items[i] = weir_call_reshape(call, parts.items[i], weir_shape_with(shape, axis, 1));
    }
    return join(call, parts, axis);
}

/* Python's reading of a slice's bound, within least .. size + least. */
static int bound_in(int size, int64_t bound, int least) {
    return (int)WEIR_MAX(least, WEIR_MIN(bound < 0 ? bound + size : bound, size + least));
}

static int give_all(weir_call *call, const weir_tensors *parts) {
    for (int i = 1; i < parts->count; i++) weir_call_give(call, parts->items[i]);
    return parts->items[0];
}

/* One node for all the parts writes their gradient once, and not once for each. */
static weir_tensors split_evenly(weir_call *call, int axis, int count) {
    const int x = call->inputs.items[0];
    const weir_shape in = weir_call_shape(call, x);
    if (in.rank == 0 || count < 1 || count > WEIR_MOST_CALL_TENSORS || in.sizes[axis] % count != 0)
        return (weir_tensors){1,
                              {weir_call_refuse(call, "it cannot split %s into %d equal parts",
                                                weir_shape_text(in).text, count)}};
    weir_tensors parts = {count, {x}};
    if (count == 1) return parts;
    const int first = weir_call_unary(call, fold_at(call, x, axis), "split:%d", count);
    for (int i = 0; i < count; i++)
        parts.items[i] = first == WEIR_NO_TENSOR ? first : unfold(call, first + i, in, axis);
    return parts;
}

static int split(weir_call *call) {
    const int x = call->inputs.items[0], axis = axis_named(call, "axis", 0);
    const weir_int_list cuts = weir_call_int_list(call, "indices_or_sections");
    if (json_is_number(weir_call_argument(call, "indices_or_sections")) && cuts.count == 1) {
        const weir_tensors parts = split_evenly(call, axis, cuts.items[0]);
        return give_all(call, &parts);
    }
    const int size = weir_call_shape(call, x).sizes[axis];
    weir_tensors parts = {0};
    for (int first = 0, end; parts.count <= cuts.count; first = end) {
        end = parts.count < cuts.count ? bound_in(size, cuts.items[parts.count], 0) : size;
        if (end <= first) return weir_call_refuse(call, "one of its parts would be empty");
        parts.items[parts.count++] = weir_call_slice(call, x, axis, first, end - first, 1);
    }
    return give_all(call, &parts);
}

static int unstack(weir_call *call) {
    const weir_shape in = weir_call_shape(call, call->inputs.items[0]);
    const int axis = axis_named(call, "axis", 0);
    if (in.rank == 0) return WEIR_NO_TENSOR;
    weir_tensors parts = split_evenly(call, axis, in.sizes[axis]);
    for (int i = 0; i < parts.count; i++)
        parts.items[i] = weir_call_reshape(call, parts.items[i], weir_shape_without(in, axis));
    return give_all(call, &parts);
}

/* Indexing. */

static bool is_key(const json_t *key, const char *kind) {
    const char *name = weir_json_text_at(key, "class_name");
    return name && strcmp(name, kind) == 0;
}

/* A slice's "start", "stop" or "step". Beyond an int, all values mean the same. */
static int slice_part(weir_call *call, const json_t *slice, const char *name, int preset) {
    const json_t *part = json_object_get(json_object_get(slice, "config"), name);
    if (json_is_integer(part))
        return (int)WEIR_MAX(-INT_MAX, WEIR_MIN(json_integer_value(part), INT_MAX));
    if (part && !json_is_null(part))
        weir_call_refuse(call, "a slice's %s must be a whole number", name);
    return preset;
}

static bool takes_all(weir_call *call, const json_t *key) {
    return is_key(key, "__slice__") && slice_part(call, key, "start", 0) == 0 &&
           slice_part(call, key, "stop", INT_MAX) == INT_MAX &&
           slice_part(call, key, "step", 1) == 1;
}

static int take_key(weir_call *call, int x, int axis, const json_t *key) {
    const int size = weir_call_shape(call, x).sizes[axis];
    if (json_is_integer(key)) {
        const json_int_t index = json_integer_value(key);
        if (index < -size || index >= size)
            return weir_call_refuse(call, "its input has no index %lld along axis %d",
                                    (long long)index, 1 + axis);
        return weir_call_slice(call, x, axis, bound_in(size, index, 0), 1, 1);
    }
    if (!is_key(key, "__slice__"))
        return weir_call_refuse(call, "an index must be a whole number, a slice, None or ...");
    const int step = slice_part(call, key, "step", 1), least = step < 0 ? -1 : 0;
    const int first = bound_in(size, slice_part(call, key, "start", step < 0 ? INT_MAX : 0), least);
    const int stop = slice_part(call, key, "stop", step < 0 ? INT_MIN : INT_MAX);
    const int end = bound_in(size, stop, least);
    const int64_t length = step < 0 ? first - end : end - first;
    if (step == 0 || length <= 0) return weir_call_refuse(call, "its slice would be empty");
    return weir_call_slice(call, x, axis, first, (int)weir_divide_up(length, abs(step)), step);
}

/* Each key slices its axis, and the axes that come and go do so at the end. */
static int get_item(weir_call *call) {
    const json_t *keys = weir_keras_items(json_array_get(call->args, 1));
    int x = call->inputs.items[0];
    const int rank = weir_call_shape(call, x).rank;
    if (json_array_size(keys) == 0) return refuse_rows(call);
    if (json_array_size(keys) > 2 * (size_t)WEIR_MOST_AXES) return refuse_rank(call);
    const int count = (int)json_array_size(keys);
    int unnamed = 1 + rank, ellipsis = count; /* Without one, it is as if it came last. */
    for (int i = 0; i < count; i++)
        if (is_key(json_array_get(keys, i), "__ellipsis__") && ellipsis == count)
            ellipsis = i;
        else
            unnamed -= !json_is_null(json_array_get(keys, i));
    if (unnamed < 0) return weir_call_refuse(call, "it has more indices than its input has axes");
    int sizes[3 * WEIR_MOST_AXES], kept = 0, axis = -1;
    for (int i = 0; i <= count && x != WEIR_NO_TENSOR; i++) {
        const json_t *key = json_array_get(keys, i);
        if (i == ellipsis) {
            for (; unnamed > 0; unnamed--, axis++)
                if (axis >= 0) sizes[kept++] = weir_call_shape(call, x).sizes[axis];
        } else if (key && axis < 0) {
            if (!takes_all(call, key)) return refuse_rows(call);
            axis++;
        } else if (json_is_null(key)) {
            sizes[kept++] = 1;
        } else if (key) {
            x = take_key(call, x, axis, key);
            if (!json_is_integer(key)) sizes[kept++] = weir_call_shape(call, x).sizes[axis];
            axis++;
        }
    }
    return x == WEIR_NO_TENSOR ? x : reshape_to(call, x, sizes, kept);
}

static int flip(weir_call *call) {
    int x = call->inputs.items[0];
    const weir_shape in = weir_call_shape(call, x);
    const unsigned axes = weir_call_axes(call, x, "axis");
    for (int axis = 0; axis < in.rank; axis++)
        if (axes >> axis & 1)
            x = weir_call_slice(call, x, axis, in.sizes[axis] - 1, in.sizes[axis], -1);
    return x;
}

/* Padding and cropping. */

/* Amounts before and after each of Keras' axes, the rows first. */
typedef struct margins {
    int of[WEIR_MOST_AXES][2];
} margins;

/* Reads a pair for each of `count` axes from `first` on. Anything may stand for all of them. */
static margins read_margins(weir_call *call, const char *name, int first, int count,
                            bool is_one_pair) {
    const json_t *given = weir_keras_items(weir_call_argument(call, name));
    margins read = {0};
    bool suits = is_one_pair || !json_is_array(given) || json_array_size(given) == (size_t)count;
    for (int i = 0; i < 2 * count; i++) {
        const json_t *amount =
            json_is_array(given) && !is_one_pair ? json_array_get(given, i / 2) : given;
        amount = weir_keras_items(amount);
        if (json_array_size(amount) == 2) amount = json_array_get(amount, i % 2);
        const json_int_t value = json_is_integer(amount) ? json_integer_value(amount) : -1;
        suits &= value >= 0 && value <= INT_MAX;
        read.of[first + i / 2][i % 2] = suits ? (int)value : 0;
    }
    if (!suits) weir_call_refuse_argument(call, name);
    return read;
}

/* Two axes at a time. A `sign` of -1 crops. */
static int apply_margins(weir_call *call, const margins *amounts, int sign, double value) {
    int x = call->inputs.items[0];
    if (amounts->of[0][0] || amounts->of[0][1]) return refuse_rows(call);
    for (int axis = weir_call_shape(call, x).rank; axis > 0; axis--) {
        const int *own = amounts->of[axis], *above = amounts->of[axis - 1];
        if (own[0] == 0 && own[1] == 0) continue;
        x = weir_call_unary(call, x, "pad:%d:%d:%d:top=%d:bottom=%d:value=%.9g", axis - 1,
                            sign * own[0], sign * own[1], sign * above[0], sign * above[1], value);
        axis--;
    }
    return x;
}

/* A layer such as Cropping2D has as many axes to work on as its name says. 0 after a refusal. */
static int count_spatial_axes(weir_call *call) {
    const int count = call->row->name[strlen(call->row->name) - 2] - '0';
    if (weir_call_shape(call, call->inputs.items[0]).rank == count + 1) return count;
    weir_call_refuse(call, "its input must have %d axes, with the rows", count + 2);
    return 0;
}

/* The variant is the name of its argument. */
static int pad_or_crop(weir_call *call) {
    const int count = count_spatial_axes(call);
    if (count == 0) return WEIR_NO_TENSOR;
    const margins amounts =
        read_margins(call, call->row->variant, 1 + is_channels_first(call), count, count == 1);
    return apply_margins(call, &amounts, strcmp(call->row->variant, "cropping") == 0 ? -1 : 1, 0);
}

static int pad(weir_call *call) {
    const int axes = 1 + weir_call_shape(call, call->inputs.items[0]).rank;
    const margins amounts = read_margins(call, "pad_width", 0, axes, false);
    return apply_margins(call, &amounts, 1, weir_call_number(call, "constant_values", 0));
}

/* Repeating and resizing. */

/* Makes `axis` so many times as long, by repeating either each of its places or all of it. */
static int lengthen(weir_call *call, int x, int axis, int times, bool each) {
    const weir_shape in = weir_call_shape(call, x);
    if (times == 1 || in.rank == 0) return x;
    return unfold(call, weir_call_unary(call, fold_at(call, x, axis + each), "repeat:1:%d", times),
                  in, axis);
}

static int repeat_vector(weir_call *call) {
    return weir_call_unary(call, call->inputs.items[0], "repeat:0:%d", weir_call_int(call, "n", 0));
}

static int repeat(weir_call *call) {
    int times = 0;
    weir_call_ints(call, "repeats", 1, &times, 1);
    return lengthen(call, call->inputs.items[0], axis_named(call, "axis", 0), times, true);
}

static int tile(weir_call *call) {
    int x = call->inputs.items[0];
    const weir_int_list times = weir_call_int_list(call, "repeats");
    const int first = weir_call_shape(call, x).rank - times.count;
    if (first < -1 || (first == -1 && times.items[0] != 1)) return refuse_rows(call);
    for (int i = first < 0; i < times.count && x != WEIR_NO_TENSOR; i++)
        x = lengthen(call, x, first + i, times.items[i], false);
    return x;
}

/* The rows' size is None. */
static int broadcast_to(weir_call *call) {
    int x = call->inputs.items[0];
    const weir_shape in = weir_call_shape(call, x);
    const json_t *sizes = weir_keras_items(weir_call_argument(call, "shape"));
    weir_shape out;
    if (!weir_keras_read_shape(sizes, 1, &out) || out.rank != in.rank ||
        !json_is_null(json_array_get(sizes, 0)))
        return weir_call_refuse(call,
                                "its shape must be None and then a size for each axis of a row");
    for (int axis = 0; axis < in.rank && x != WEIR_NO_TENSOR; axis++) {
        if (out.sizes[axis] == 0 || out.sizes[axis] == in.sizes[axis]) continue;
        if (in.sizes[axis] != 1) return weir_call_refuse_argument(call, "shape");
        x = lengthen(call, x, axis, out.sizes[axis], true);
    }
    return x;
}

/* An antialiased resizing of one axis is a product with each new cell's weights. */
static int blend(weir_call *call, int x, int axis, int out_size) {
    enum { MOST_WEIGHTS = 1 << 24 };
    const int size = weir_call_shape(call, x).sizes[axis];
    if (x == WEIR_NO_TENSOR || size == out_size) return x;
    if ((int64_t)size * out_size > MOST_WEIGHTS)
        return weir_call_refuse_argument(call, "antialias");
    const int kernel = weir_call_filled(call, (weir_shape){2, {size, out_size}}, 0);
    if (kernel == WEIR_NO_TENSOR) return kernel;
    const weir_axis along = {size, 0, size, out_size};
    float *weights = calloc((size_t)weir_axis_most_taps(along), sizeof *weights);
    float *values = call->graph->tensors[kernel].values =
        calloc((size_t)size * out_size, sizeof *values);
    call->importer->out_of_memory |= !weights || !values;
    for (int at = 0; weights && values && at < out_size; at++) {
        const weir_taps taps = weir_axis_taps(along, at, weights);
        for (int i = 0; i < taps.count; i++) values[(taps.first + i) * out_size + at] = weights[i];
    }
    free(weights);
    x = weir_call_binary(call, weir_call_move_axis(call, x, axis, 2), kernel,
                         "dense:%d:pointwise:nobias", out_size);
    return weir_call_move_axis(call, x, 2, axis);
}

/* To these sides, or to so many times its own. Keras' back ends agree on which cell is the nearest
 * only where each is repeated evenly. */
static int resize_image(weir_call *call, const int *sides, bool multiplies, const char *preset) {
    const char *interpolation = weir_call_text(call, "interpolation", preset);
    const bool bilinear = strcmp(interpolation, "bilinear") == 0;
    const int channels = is_channels_first(call) ? 0 : 2;
    if (!bilinear && strcmp(interpolation, "nearest") != 0)
        return weir_call_refuse_argument(call, "interpolation");
    if (weir_call_shape(call, call->inputs.items[0]).rank != 3)
        return weir_call_refuse(call, "its input must have 4 axes, with the rows");
    int x = weir_call_move_axis(call, call->inputs.items[0], channels, 2);
    if (x == WEIR_NO_TENSOR) return x;
    const weir_shape in = weir_call_shape(call, x);
    const long long height = sides[0] * (multiplies ? (long long)in.sizes[0] : 1),
                    width = sides[1] * (multiplies ? (long long)in.sizes[1] : 1);
    if (!bilinear && (height % in.sizes[0] != 0 || width % in.sizes[1] != 0))
        return weir_call_refuse(call, "with interpolation=nearest, each side must grow by a whole "
                                      "factor, since Keras' back ends differ otherwise");
    if (bilinear && weir_call_flag(call, "antialias", false) && !multiplies &&
        (height < in.sizes[0] || width < in.sizes[1]))
        x = blend(call, blend(call, x, 0, sides[0]), 1, sides[1]);
    else if (height != in.sizes[0] || width != in.sizes[1])
        x = weir_call_unary(call, x, "resize:%lld:%lld%s", height, width,
                            bilinear ? ":bilinear" : "");
    return weir_call_move_axis(call, x, 2, channels);
}

static int up_sample(weir_call *call) {
    const int count = count_spatial_axes(call);
    int x = call->inputs.items[0], times[3];
    if (count == 0) return WEIR_NO_TENSOR;
    weir_call_ints(call, "size", 2, times, count);
    if (count == 2) return resize_image(call, times, true, "nearest");
    for (int i = count - 1; i >= 0 && x != WEIR_NO_TENSOR; i--)
        x = lengthen(call, x, is_channels_first(call) + i, times[i], true);
    return x;
}

static int resize(weir_call *call) {
    const int sides[] = {weir_call_int(call, "height", 0), weir_call_int(call, "width", 0)};
    return resize_image(call, sides, false, "bilinear");
}

const weir_keras_group weir_keras_shapes = {
    "Reshaping",
    (const weir_keras_class[]){
        {"Flatten", "data_format", flatten},
        {"Reshape", "target_shape", reshape},
        {"Permute", "dims", permute},
        {"RepeatVector", "n", repeat_vector},
        {"Concatenate", "axis", concatenate_with_masks},
        {"ZeroPadding1D", "padding data_format", pad_or_crop, "padding"},
        {"ZeroPadding2D", "padding data_format", pad_or_crop, "padding"},
        {"ZeroPadding3D", "padding data_format", pad_or_crop, "padding"},
        {"Cropping1D", "cropping", pad_or_crop, "cropping"},
        {"Cropping2D", "cropping data_format", pad_or_crop, "cropping"},
        {"Cropping3D", "cropping data_format", pad_or_crop, "cropping"},
        {"UpSampling1D", "size", up_sample},
        {"UpSampling2D", "size data_format interpolation=nearest interpolation=bilinear",
         up_sample},
        {"UpSampling3D", "size data_format", up_sample},
        {"Resizing",
         "height width data_format interpolation=nearest interpolation=bilinear fill_mode "
         "fill_value antialias",
         resize, .limits = "With nearest, each side must grow by a whole factor."},
        {"ops.GetItem", "", get_item,
         .limits = "x[...] with numbers, slices, None and an ellipsis. It must take all the rows."},
        {"ops.Reshape", "newshape", reshape_with_rows,
         .limits = "The shape is -1 and then that of a row."},
        {"ops.ExpandDims", "axis", expand_dims},
        {"ops.Squeeze", "axis", squeeze},
        {"ops.Transpose", "axes", transpose},
        {"ops.Moveaxis", "source destination", move_axis, .limits = "It moves one axis."},
        {"ops.Swapaxes", "axis1 axis2", swap_axes},
        {"ops.Flip", "axis", flip},
        {"ops.Concatenate", "axis", concatenate},
        {"ops.Stack", "axis", stack},
        {"ops.Split", "indices_or_sections axis", split},
        {"ops.Unstack", "num axis", unstack},
        {"ops.Pad", "pad_width mode=constant constant_values", pad},
        {"ops.Repeat", "repeats axis", repeat, .limits = "Every place is repeated equally often."},
        {"ops.BroadcastTo", "shape", broadcast_to,
         .limits = "The shape is None and then that of a row."},
        {"ops.Tile", "repeats", tile},
        {0},
    }};
