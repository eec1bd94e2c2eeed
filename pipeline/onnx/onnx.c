#include "pipeline/onnx/onnx.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/error.h"

/* Protocol Buffers' wire format, written into memory. Running out of that is remembered, so that a
 * message can be built without checks and tested once. A zeroed buffer is empty. */

typedef enum wire_type { VARINT = 0, SIZED = 2, FOUR_BYTES = 5 } wire_type;

enum { MOST_VARINT_BYTES = 10 };

static void protobuf_free(weir_protobuf *buffer) {
    free(buffer->bytes);
    *buffer = (weir_protobuf){0};
}

static void insert(weir_protobuf *buffer, size_t at, const void *bytes, size_t size_bytes) {
    if (buffer->failed) return;
    size_t needed_bytes = buffer->used_bytes + size_bytes;
    if (needed_bytes >= buffer->capacity_bytes) {
        unsigned char *grown = realloc(buffer->bytes, 2 * needed_bytes + 1);
        buffer->failed = !grown;
        if (!grown) return;
        buffer->bytes = grown;
        buffer->capacity_bytes = 2 * needed_bytes + 1;
    }
    memmove(buffer->bytes + at + size_bytes, buffer->bytes + at, buffer->used_bytes - at);
    memcpy(buffer->bytes + at, bytes, size_bytes);
    buffer->used_bytes = needed_bytes;
}

static void insert_varint(weir_protobuf *buffer, size_t at, uint64_t value) {
    unsigned char bytes[MOST_VARINT_BYTES];
    size_t count = 0;
    for (; value >= 0x80; value >>= 7) bytes[count++] = (unsigned char)(value | 0x80);
    bytes[count++] = (unsigned char)value;
    insert(buffer, at, bytes, count);
}

static void insert_tag(weir_protobuf *buffer, size_t at, int field, wire_type type) {
    insert_varint(buffer, at, (uint64_t)field << 3 | type);
}

static void protobuf_integer(weir_protobuf *buffer, int field, int64_t value) {
    insert_tag(buffer, buffer->used_bytes, field, VARINT);
    insert_varint(buffer, buffer->used_bytes, (uint64_t)value);
}

static void protobuf_float(weir_protobuf *buffer, int field, float value) {
    insert_tag(buffer, buffer->used_bytes, field, FOUR_BYTES);
    insert(buffer, buffer->used_bytes, &value, sizeof value);
}

/* Makes all from offset `start` on into one field, together with `later_bytes` that are to follow
 * outside the buffer. */
static void protobuf_wrap(weir_protobuf *buffer, size_t start, int field, size_t later_bytes) {
    insert_varint(buffer, start, buffer->used_bytes - start + later_bytes);
    insert_tag(buffer, start, field, SIZED);
}

/* The head of a field whose `size_bytes` of contents follow. */
static void protobuf_announce(weir_protobuf *buffer, int field, size_t size_bytes) {
    protobuf_wrap(buffer, buffer->used_bytes, field, size_bytes);
}

static void protobuf_text(weir_protobuf *buffer, int field, const char *text) {
    protobuf_announce(buffer, field, strlen(text));
    insert(buffer, buffer->used_bytes, text, strlen(text));
}

/* The oldest that have all we need, so that the most runtimes take the file. */
enum { IR_VERSION = 7, OPSET = 13, ML_OPSET = 2 };
#define ML_DOMAIN "ai.onnx.ml"

/* The fields of ONNX's messages. */
enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER_NAME = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_METADATA = 14,
};
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_OPERATOR = 4, NODE_ATTRIBUTE = 5, NODE_DOMAIN = 7 };
enum { TENSOR_SIZES = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_RAW_DATA = 9 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2 };
enum { TYPE_TENSOR = 1 };
enum { TENSOR_TYPE_ELEMENT = 1, TENSOR_TYPE_SHAPE = 2 };
enum { SHAPE_AXIS = 1 };
enum { AXIS_SIZE = 1, AXIS_NAME = 2 };
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_STRING = 4,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_STRINGS = 9,
    ATTRIBUTE_KIND = 20,
};
typedef enum attribute_kind {
    KIND_FLOAT = 1,
    KIND_INT = 2,
    KIND_STRING = 3,
    KIND_GRAPH = 5,
    KIND_INTS = 7,
    KIND_STRINGS = 8,
} attribute_kind;

weir_onnx_value weir_onnx_named(const char *format, ...) {
    weir_onnx_value value;
    va_list args;
    va_start(args, format);
    vsnprintf(value.name, sizeof value.name, format, args);
    va_end(args);
    return value;
}

static weir_onnx_value made_up(weir_onnx *onnx, const char *stem) {
    return weir_onnx_named("%s_%d", stem, ++onnx->unnamed);
}

static weir_status write_bytes(weir_onnx *onnx, const void *bytes, size_t size_bytes) {
    if (fwrite(bytes, 1, size_bytes, onnx->stream) != size_bytes)
        return weir_fail_errno(onnx->err, "cannot write the model");
    if (!weir_progress_due(&onnx->reported_seconds)) return WEIR_OK;
    weir_progress progress = {"export", "bytes", onnx->done_bytes, onnx->total_bytes};
    return weir_progress_report(onnx->context, progress, onnx->err);
}

void weir_onnx_put(weir_onnx *onnx, const void *values, size_t size_bytes) {
    onnx->done_bytes += (int64_t)size_bytes;
    if (weir_onnx_is_writing(onnx)) onnx->status = write_bytes(onnx, values, size_bytes);
}

static void flush(weir_onnx *onnx) {
    if (onnx->buffer.failed) weir_onnx_fail_memory(onnx);
    weir_onnx_put(onnx, onnx->buffer.bytes, onnx->buffer.used_bytes);
    onnx->buffer.used_bytes = 0;
}

/* The buffer becomes one field of the message round it. */
static void flush_as(weir_onnx *onnx, int field, size_t later_bytes) {
    protobuf_wrap(&onnx->buffer, 0, field, later_bytes);
    if (!onnx->is_in_body || field == GRAPH_INITIALIZER) {
        flush(onnx);
        return;
    }
    onnx->body.failed |= onnx->buffer.failed;
    insert(&onnx->body, onnx->body.used_bytes, onnx->buffer.bytes, onnx->buffer.used_bytes);
    onnx->buffer.used_bytes = 0;
}

static void import(weir_onnx *onnx, const char *domain, int version) {
    protobuf_text(&onnx->buffer, OPSET_DOMAIN, domain);
    protobuf_integer(&onnx->buffer, OPSET_VERSION, version);
    flush_as(onnx, MODEL_OPSET, 0);
}

void weir_onnx_start(weir_onnx *onnx, const weir_onnx *measured, const char *release,
                     const char *about) {
    weir_protobuf *buffer = &onnx->buffer;
    protobuf_integer(buffer, MODEL_IR_VERSION, IR_VERSION);
    protobuf_text(buffer, MODEL_PRODUCER_NAME, "weir");
    protobuf_text(buffer, MODEL_PRODUCER_VERSION, release);
    flush(onnx);
    import(onnx, "", OPSET);
    if (measured->uses_ml) import(onnx, ML_DOMAIN, ML_OPSET);
    protobuf_text(buffer, ENTRY_KEY, "weir");
    protobuf_text(buffer, ENTRY_VALUE, about);
    flush_as(onnx, MODEL_METADATA, 0);
    flush_as(onnx, MODEL_GRAPH, (size_t)measured->done_bytes);
    onnx->total_bytes = onnx->done_bytes + measured->done_bytes;
}

void weir_onnx_name_graph(weir_onnx *onnx, const char *name) {
    protobuf_text(&onnx->buffer, GRAPH_NAME, name);
    flush(onnx);
}

weir_status weir_onnx_close(weir_onnx *onnx) {
    protobuf_free(&onnx->buffer);
    protobuf_free(&onnx->body);
    return onnx->status;
}

/* From the innermost message outwards. */
static weir_onnx_value declare(weir_onnx *onnx, int field, const char *name, weir_onnx_type type,
                               weir_onnx_shape shape) {
    weir_protobuf *buffer = &onnx->buffer;
    protobuf_text(buffer, AXIS_NAME, "rows");
    protobuf_wrap(buffer, 0, SHAPE_AXIS, 0);
    for (int i = 0; i < shape.rank; i++) {
        size_t start = buffer->used_bytes;
        protobuf_integer(buffer, AXIS_SIZE, shape.sizes[i]);
        protobuf_wrap(buffer, start, SHAPE_AXIS, 0);
    }
    protobuf_wrap(buffer, 0, TENSOR_TYPE_SHAPE, 0);
    protobuf_integer(buffer, TENSOR_TYPE_ELEMENT, type);
    protobuf_wrap(buffer, 0, TYPE_TENSOR, 0);
    protobuf_wrap(buffer, 0, VALUE_TYPE, 0);
    protobuf_text(buffer, VALUE_NAME, name);
    flush_as(onnx, field, 0);
    return weir_onnx_named("%s", name);
}

weir_onnx_value weir_onnx_input(weir_onnx *onnx, const char *name, weir_onnx_type type,
                                weir_onnx_shape shape) {
    return declare(onnx, GRAPH_INPUT, name, type, shape);
}

weir_onnx_value weir_onnx_output(weir_onnx *onnx, const char *name, weir_onnx_type type,
                                 weir_onnx_shape shape) {
    return declare(onnx, GRAPH_OUTPUT, name, type, shape);
}

static size_t tensor_bytes(weir_onnx_type type, weir_onnx_shape shape) {
    size_t size_bytes = type == WEIR_ONNX_FLOAT ? sizeof(float) : sizeof(int64_t);
    for (int i = 0; i < shape.rank; i++) size_bytes *= (size_t)shape.sizes[i];
    return size_bytes;
}

void weir_onnx_tensor(weir_onnx *onnx, weir_onnx_value name, weir_onnx_type type,
                      weir_onnx_shape shape) {
    weir_protobuf *buffer = &onnx->buffer;
    for (int i = 0; i < shape.rank; i++) protobuf_integer(buffer, TENSOR_SIZES, shape.sizes[i]);
    protobuf_integer(buffer, TENSOR_TYPE, type);
    protobuf_text(buffer, TENSOR_NAME, name.name);
    protobuf_announce(buffer, TENSOR_RAW_DATA, tensor_bytes(type, shape));
    flush_as(onnx, GRAPH_INITIALIZER, tensor_bytes(type, shape));
}

static weir_onnx_value add_constant(weir_onnx *onnx, weir_onnx_value name, weir_onnx_type type,
                                    const void *values, weir_onnx_shape shape) {
    weir_onnx_tensor(onnx, name, type, shape);
    weir_onnx_put(onnx, values, tensor_bytes(type, shape));
    return name;
}

weir_onnx_value weir_onnx_floats(weir_onnx *onnx, weir_onnx_value name, const float *values,
                                 weir_onnx_shape shape) {
    return add_constant(onnx, name, WEIR_ONNX_FLOAT, values, shape);
}

weir_onnx_value weir_onnx_reals(weir_onnx *onnx, weir_onnx_value name, weir_onnx_type type,
                                const double *values, int count) {
    weir_onnx_shape shape = {1, {count}};
    if (type == WEIR_ONNX_DOUBLE) return add_constant(onnx, name, type, values, shape);
    weir_onnx_tensor(onnx, name, type, shape);
    for (int i = 0; i < count; i++) weir_onnx_put(onnx, &(float){(float)values[i]}, sizeof(float));
    return name;
}

weir_onnx_value weir_onnx_list(weir_onnx *onnx, const float *values, int count) {
    return weir_onnx_floats(onnx, made_up(onnx, "constant"), values, (weir_onnx_shape){1, {count}});
}

weir_onnx_value weir_onnx_double(weir_onnx *onnx, double value) {
    return add_constant(onnx, made_up(onnx, "constant"), WEIR_ONNX_DOUBLE, &value,
                        (weir_onnx_shape){0});
}

weir_onnx_value weir_onnx_float(weir_onnx *onnx, float value) {
    return weir_onnx_floats(onnx, made_up(onnx, "constant"), &value, (weir_onnx_shape){0});
}

weir_onnx_value weir_onnx_integer(weir_onnx *onnx, int64_t value) {
    return add_constant(onnx, made_up(onnx, "constant"), WEIR_ONNX_INT64, &value,
                        (weir_onnx_shape){0});
}

weir_onnx_value weir_onnx_integers(weir_onnx *onnx, const int64_t *values, int count) {
    return add_constant(onnx, made_up(onnx, "constant"), WEIR_ONNX_INT64, values,
                        (weir_onnx_shape){1, {count}});
}

weir_onnx_value weir_onnx_integer_list(weir_onnx *onnx, int64_t value) {
    return weir_onnx_integers(onnx, &value, 1);
}

void weir_onnx_begin(weir_onnx *onnx, const char *op, weir_onnx_value input) {
    onnx->op = op;
    protobuf_text(&onnx->buffer, NODE_OPERATOR, op);
    weir_onnx_and(onnx, input);
}

void weir_onnx_and(weir_onnx *onnx, weir_onnx_value input) {
    protobuf_text(&onnx->buffer, NODE_INPUT, input.name);
}

void weir_onnx_use_ml(weir_onnx *onnx) {
    onnx->uses_ml = true;
    protobuf_text(&onnx->buffer, NODE_DOMAIN, ML_DOMAIN);
}

/* The attribute's value lies in the buffer, from `start` on. */
static void end_attribute(weir_protobuf *buffer, size_t start, const char *name,
                          attribute_kind kind) {
    protobuf_text(buffer, ATTRIBUTE_NAME, name);
    protobuf_integer(buffer, ATTRIBUTE_KIND, kind);
    protobuf_wrap(buffer, start, NODE_ATTRIBUTE, 0);
}

void weir_onnx_set_float(weir_onnx *onnx, const char *name, float value) {
    size_t start = onnx->buffer.used_bytes;
    protobuf_float(&onnx->buffer, ATTRIBUTE_FLOAT, value);
    end_attribute(&onnx->buffer, start, name, KIND_FLOAT);
}

void weir_onnx_set_int(weir_onnx *onnx, const char *name, int value) {
    size_t start = onnx->buffer.used_bytes;
    protobuf_integer(&onnx->buffer, ATTRIBUTE_INT, value);
    end_attribute(&onnx->buffer, start, name, KIND_INT);
}

void weir_onnx_set_ints(weir_onnx *onnx, const char *name, const int *values, int count) {
    size_t start = onnx->buffer.used_bytes;
    for (int i = 0; i < count; i++) protobuf_integer(&onnx->buffer, ATTRIBUTE_INTS, values[i]);
    end_attribute(&onnx->buffer, start, name, KIND_INTS);
}

void weir_onnx_set_text(weir_onnx *onnx, const char *name, const char *text) {
    size_t start = onnx->buffer.used_bytes;
    protobuf_text(&onnx->buffer, ATTRIBUTE_STRING, text);
    end_attribute(&onnx->buffer, start, name, KIND_STRING);
}

void weir_onnx_set_texts(weir_onnx *onnx, const char *name, char *const *texts, int count) {
    size_t start = onnx->buffer.used_bytes;
    for (int i = 0; i < count; i++) protobuf_text(&onnx->buffer, ATTRIBUTE_STRINGS, texts[i]);
    end_attribute(&onnx->buffer, start, name, KIND_STRINGS);
}

void weir_onnx_begin_body(weir_onnx *onnx) {
    onnx->is_in_body = true;
    onnx->body.used_bytes = 0;
    protobuf_text(&onnx->body, GRAPH_NAME, made_up(onnx, "body").name);
}

void weir_onnx_end_body(weir_onnx *onnx) { onnx->is_in_body = false; }

void weir_onnx_set_body(weir_onnx *onnx) {
    const size_t start = onnx->buffer.used_bytes;
    onnx->buffer.failed |= onnx->body.failed;
    insert(&onnx->buffer, start, onnx->body.bytes, onnx->body.used_bytes);
    protobuf_wrap(&onnx->buffer, start, ATTRIBUTE_GRAPH, 0);
    end_attribute(&onnx->buffer, start, "body", KIND_GRAPH);
}

weir_onnx_value weir_onnx_give(weir_onnx *onnx) {
    const weir_onnx_value output = made_up(onnx, onnx->op);
    protobuf_text(&onnx->buffer, NODE_OUTPUT, output.name);
    return output;
}

weir_onnx_value weir_onnx_end_as(weir_onnx *onnx, weir_onnx_value output) {
    protobuf_text(&onnx->buffer, NODE_OUTPUT, output.name);
    flush_as(onnx, GRAPH_NODE, 0);
    return output;
}

weir_onnx_value weir_onnx_end(weir_onnx *onnx) {
    return weir_onnx_end_as(onnx, made_up(onnx, onnx->op));
}

weir_onnx_value weir_onnx_unary(weir_onnx *onnx, const char *op, weir_onnx_value x) {
    weir_onnx_begin(onnx, op, x);
    return weir_onnx_end(onnx);
}

weir_onnx_value weir_onnx_binary(weir_onnx *onnx, const char *op, weir_onnx_value a,
                                 weir_onnx_value b) {
    weir_onnx_begin(onnx, op, a);
    weir_onnx_and(onnx, b);
    return weir_onnx_end(onnx);
}

weir_onnx_value weir_onnx_cast(weir_onnx *onnx, weir_onnx_value x, weir_onnx_type type) {
    weir_onnx_begin(onnx, "Cast", x);
    weir_onnx_set_int(onnx, "to", (int)type);
    return weir_onnx_end(onnx);
}

weir_onnx_value weir_onnx_transpose(weir_onnx *onnx, weir_onnx_value x, const int *order,
                                    int rank) {
    weir_onnx_begin(onnx, "Transpose", x);
    weir_onnx_set_ints(onnx, "perm", order, rank);
    return weir_onnx_end(onnx);
}

weir_onnx_value weir_onnx_slice(weir_onnx *onnx, weir_onnx_value x, int axis, int64_t first,
                                int64_t end, int64_t step) {
    const int64_t numbers[] = {first, end, axis, step};
    weir_onnx_value lists[WEIR_COUNT(numbers)];
    for (int i = 0; i < WEIR_COUNT(lists); i++) lists[i] = weir_onnx_integer_list(onnx, numbers[i]);
    weir_onnx_begin(onnx, "Slice", x);
    for (int i = 0; i < WEIR_COUNT(lists); i++) weir_onnx_and(onnx, lists[i]);
    return weir_onnx_end(onnx);
}
