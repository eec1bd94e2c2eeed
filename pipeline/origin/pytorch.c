#include "pipeline/origin/pytorch.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/graph/operation.h"
#include "pipeline/model/vision/vision.h"

enum { COLOURS = 3, OUTPUTS_AT_ONCE = 16, PIECE_FLOATS = 512 };

/* The file has (outputs, inputs, cells), and weir (cells, inputs, outputs). */
typedef struct kernel {
    int64_t outputs, inputs, cells;
} kernel;

static bool is_kernel(weir_pytorch_weight weight) {
    const weir_node *node = weight.node;
    return weir_node_has_kernel(&weight.model->graph, node) && weight.tensor->shape.rank > 1;
}

static bool reads_image(weir_pytorch_weight weight) {
    return weight.node->inputs[0] == 0 && weight.tensor->shape.rank == 4;
}

static kernel stored_kernel(weir_pytorch_weight weight) {
    const weir_shape shape = weight.tensor->shape;
    const int64_t last = shape.sizes[shape.rank - 1], before = shape.sizes[shape.rank - 2];
    const int64_t cells = weight.tensor->count / last / before;
    if (weight.node->layer.def == &weir_op_depthwise) return (kernel){before * last, 1, cells};
    return (kernel){last, reads_image(weight) ? COLOURS : before, cells};
}

/* Without the axes of size 1, by which a dense layer and a 1x1 convolution differ. */
static weir_shape squeezed(weir_shape shape) {
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        if (shape.sizes[axis] == 1) shape = weir_shape_without(shape, axis);
    return shape;
}

/* A vector of -1 if it is not there. */
static weir_shape stored_shape(weir_pytorch_weight weight) {
    const json_t *sizes =
        json_object_get(json_object_get(weight.file->header, weight.name), "shape");
    if (!json_is_array(sizes) || json_array_size(sizes) > WEIR_MOST_RANK) return weir_vector(-1);
    weir_shape shape = {(int)json_array_size(sizes)};
    for (int i = 0; i < shape.rank; i++)
        shape.sizes[i] = (int)WEIR_MIN(json_integer_value(json_array_get(sizes, i)), INT32_MAX);
    return squeezed(shape);
}

/* The side of the square grid that a table of positions is for, after the class token's; or 0. */
static int stored_side(weir_pytorch_weight weight) {
    const weir_shape shape = stored_shape(weight);
    if (shape.rank != 2 || shape.sizes[0] < 2 || shape.sizes[1] != weight.model->patches.sizes[2])
        return 0;
    const int side = (int)sqrt(shape.sizes[0] - 1);
    return side * side == shape.sizes[0] - 1 ? side : 0;
}

static bool holds_positions(weir_pytorch_weight weight) {
    return strcmp(weight.tensor->name, WEIR_POSITIONS_TENSOR) == 0;
}

bool weir_pytorch_has(weir_pytorch_weight weight) {
    if (holds_positions(weight)) return stored_side(weight) > 0;
    weir_shape shape = weight.tensor->shape;
    if (is_kernel(weight)) {
        const kernel stored = stored_kernel(weight);
        shape = (weir_shape){
            shape.rank, {(int)stored.outputs, (int)stored.inputs, shape.sizes[0], shape.sizes[1]}};
    }
    return weir_shapes_equal(stored_shape(weight), squeezed(shape));
}

/* Adds a weight of a kernel for RGB to ours, of `channels`. Grey takes the sum of the three
 * colours. An alpha takes minus half of that sum, so that the network starts by seeing opaque
 * images just as it would without one, and the clear parts of others as if they lay over mid grey.
 */
static void add_adapted(float *cell, int64_t channels, int64_t outputs, int64_t colour,
                        float value) {
    cell[(channels > COLOURS ? colour : 0) * outputs] += value;
    if (channels > 1) cell[(channels - 1) * outputs] -= value / 2;
}

/* A few outputs at a time, so that each line of the cache is written once. */
static weir_status read_outputs(weir_pytorch_weight weight, kernel stored, int64_t first_output,
                                float *values, weir_error *err) {
    const int64_t size = stored.inputs * stored.cells;
    const int64_t inputs = weight.tensor->count / stored.outputs / stored.cells;
    const int outputs = (int)WEIR_MIN(OUTPUTS_AT_ONCE, stored.outputs - first_output);
    float pieces[OUTPUTS_AT_ONCE][PIECE_FLOATS];
    for (int64_t done = 0; done < size; done += PIECE_FLOATS) {
        const int count = (int)WEIR_MIN(PIECE_FLOATS, size - done);
        for (int i = 0; i < outputs; i++)
            WEIR_TRY(weir_safetensors_read(
                weight.file, weight.name, (first_output + i) * size + done, count, pieces[i], err));
        for (int at = 0; at < count; at++) {
            const int64_t input = (done + at) / stored.cells, cell = (done + at) % stored.cells;
            float *to = values + cell * inputs * stored.outputs + first_output;
            for (int i = 0; i < outputs; i++)
                if (inputs == stored.inputs)
                    to[input * stored.outputs + i] = pieces[i][at];
                else
                    add_adapted(to + i, inputs, stored.outputs, input, pieces[i][at]);
        }
    }
    return WEIR_OK;
}

/* Keys' cubic, with PyTorch's parameter. */
static double cubic(double distance) {
    const double a = -0.75, d = fabs(distance);
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((d - 5) * d + 8) * d * a - 4 * a;
}

typedef struct cubic_tap {
    int cell;
    double weight;
} cubic_tap;

/* One of the four cells, of `from`, that make cell `at` of `to`. */
static cubic_tap tap_of(int from, int to, int at, int tap) {
    const double centre = (at + 0.5) * from / to - 0.5;
    const int cell = (int)floor(centre) - 1 + tap;
    return (cubic_tap){WEIR_MIN(WEIR_MAX(cell, 0), from - 1), cubic(cell - centre)};
}

/* As transformers does it: by bicubic interpolation, which leaves the same grid as it is. */
static weir_status read_positions(weir_pytorch_weight weight, float *values, float *vector,
                                  weir_error *err) {
    const int side = stored_side(weight), *grid = weight.model->patches.sizes, width = grid[2];
    WEIR_TRY(weir_safetensors_read(weight.file, weight.name, 0, width, values, err));
    for (int patch = 0; patch < grid[0] * grid[1]; patch++) {
        values += width;
        for (int tap = 0; tap < 16; tap++) {
            const cubic_tap row = tap_of(side, grid[0], patch / grid[1], tap / 4),
                            column = tap_of(side, grid[1], patch % grid[1], tap % 4);
            WEIR_TRY(weir_safetensors_read(weight.file, weight.name,
                                           (1 + (int64_t)row.cell * side + column.cell) * width,
                                           width, vector, err));
            for (int i = 0; i < width; i++)
                values[i] += (float)(row.weight * column.weight) * vector[i];
        }
    }
    return WEIR_OK;
}

weir_status weir_pytorch_read(weir_pytorch_weight weight, float *values, weir_error *err) {
    memset(values, 0, weight.tensor->count * sizeof *values);
    if (holds_positions(weight)) {
        float *vector = calloc((size_t)weight.model->patches.sizes[2], sizeof *vector);
        const weir_status status =
            vector ? read_positions(weight, values, vector, err) : weir_fail_memory(err);
        free(vector);
        return status;
    }
    if (!is_kernel(weight))
        return weir_safetensors_read(weight.file, weight.name, 0, (int)weight.tensor->count, values,
                                     err);
    const kernel stored = stored_kernel(weight);
    for (int64_t first = 0; first < stored.outputs; first += OUTPUTS_AT_ONCE)
        WEIR_TRY(read_outputs(weight, stored, first, values, err));
    return WEIR_OK;
}
