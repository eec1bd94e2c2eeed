/* An ONNX file, written as it is described, so that only one node or one piece of a tensor is ever
 * in memory. The graph's size comes before the graph, so it is described twice: with no stream to
 * measure it, and then to write it. The first failure is kept in `status`, and ends all writing. */
#ifndef WEIR_PIPELINE_ONNX_ONNX_H
#define WEIR_PIPELINE_ONNX_ONNX_H

#include "base/error.h"

typedef enum weir_onnx_type {
    WEIR_ONNX_FLOAT = 1,
    WEIR_ONNX_INT64 = 7,
    WEIR_ONNX_STRING = 8,
    WEIR_ONNX_BOOL = 9,
    WEIR_ONNX_DOUBLE = 11,
} weir_onnx_type;

/* The name of a tensor in the graph. */
typedef struct weir_onnx_value {
    char name[96];
} weir_onnx_value;

typedef struct weir_onnx_shape {
    int rank;
    int sizes[8];
} weir_onnx_shape;

/* The message that is being built. */
typedef struct weir_protobuf {
    unsigned char *bytes;
    size_t used_bytes, capacity_bytes;
    bool failed;
} weir_protobuf;

typedef struct weir_onnx {
    FILE *stream; /* NULL to measure. */
    const weir_context *context;
    weir_error *err;
    weir_status status;
    int64_t done_bytes, total_bytes;
    bool uses_ml; /* It has an operator of the domain ai.onnx.ml. */
    int unnamed;  /* Values so far whose names were made up. */
    const char *op;
    weir_protobuf buffer;
    weir_protobuf body; /* A graph that is to be a node's attribute. */
    bool is_in_body;
    double reported_seconds;
} weir_onnx;

WEIR_PRINTF(1) weir_onnx_value weir_onnx_named(const char *format, ...);
/* Whether tensors' values are wanted; if not, there is no need to fetch them. */
static inline bool weir_onnx_is_writing(const weir_onnx *onnx) {
    return onnx->stream && onnx->status == WEIR_OK;
}

/* All that comes before the graph, which was `measured`. `about` goes into the metadata. */
void weir_onnx_start(weir_onnx *onnx, const weir_onnx *measured, const char *release,
                     const char *about);
void weir_onnx_name_graph(weir_onnx *onnx, const char *name);
static inline void weir_onnx_fail_memory(weir_onnx *onnx) {
    if (onnx->status == WEIR_OK) onnx->status = weir_fail_memory(onnx->err);
}
/* Frees its memory, and returns its status. */
weir_status weir_onnx_close(weir_onnx *onnx);

/* The graph's own. Any number of rows comes in front of `shape`. */
weir_onnx_value weir_onnx_input(weir_onnx *onnx, const char *name, weir_onnx_type type,
                                weir_onnx_shape shape);
weir_onnx_value weir_onnx_output(weir_onnx *onnx, const char *name, weir_onnx_type type,
                                 weir_onnx_shape shape);

/* Starts a constant, whose values must all be put next. */
void weir_onnx_tensor(weir_onnx *onnx, weir_onnx_value name, weir_onnx_type type,
                      weir_onnx_shape shape);
void weir_onnx_put(weir_onnx *onnx, const void *values, size_t size_bytes);
/* Whole constants. */
weir_onnx_value weir_onnx_floats(weir_onnx *onnx, weir_onnx_value name, const float *values,
                                 weir_onnx_shape shape);
/* They are rounded if `type` is WEIR_ONNX_FLOAT. */
weir_onnx_value weir_onnx_reals(weir_onnx *onnx, weir_onnx_value name, weir_onnx_type type,
                                const double *values, int count);
weir_onnx_value weir_onnx_list(weir_onnx *onnx, const float *values, int count);
weir_onnx_value weir_onnx_double(weir_onnx *onnx, double value);
weir_onnx_value weir_onnx_float(weir_onnx *onnx, float value);
weir_onnx_value weir_onnx_integer(weir_onnx *onnx, int64_t value);
weir_onnx_value weir_onnx_integers(weir_onnx *onnx, const int64_t *values, int count);
weir_onnx_value weir_onnx_integer_list(weir_onnx *onnx, int64_t value); /* Of just that one. */

/* A node is begun, given its inputs and attributes, and ended, with nothing else in between. */
void weir_onnx_begin(weir_onnx *onnx, const char *op, weir_onnx_value input);
void weir_onnx_and(weir_onnx *onnx, weir_onnx_value input);
void weir_onnx_use_ml(weir_onnx *onnx);
void weir_onnx_set_float(weir_onnx *onnx, const char *name, float value);
void weir_onnx_set_int(weir_onnx *onnx, const char *name, int value);
void weir_onnx_set_ints(weir_onnx *onnx, const char *name, const int *values, int count);
void weir_onnx_set_text(weir_onnx *onnx, const char *name, const char *text);
void weir_onnx_set_texts(weir_onnx *onnx, const char *name, char *const *texts, int count);
/* For each output but the last, which ending gives. */
weir_onnx_value weir_onnx_give(weir_onnx *onnx);
weir_onnx_value weir_onnx_end(weir_onnx *onnx);
weir_onnx_value weir_onnx_end_as(weir_onnx *onnx, weir_onnx_value output);

/* The inputs, nodes and outputs between the first two become the `body` of a node that is begun
 * afterwards. They may read the values round them, and their constants go among those. */
void weir_onnx_begin_body(weir_onnx *onnx);
void weir_onnx_end_body(weir_onnx *onnx);
void weir_onnx_set_body(weir_onnx *onnx);

/* Whole nodes. */
weir_onnx_value weir_onnx_unary(weir_onnx *onnx, const char *op, weir_onnx_value x);
weir_onnx_value weir_onnx_binary(weir_onnx *onnx, const char *op, weir_onnx_value a,
                                 weir_onnx_value b);
weir_onnx_value weir_onnx_cast(weir_onnx *onnx, weir_onnx_value x, weir_onnx_type type);
weir_onnx_value weir_onnx_transpose(weir_onnx *onnx, weir_onnx_value x, const int *order, int rank);
weir_onnx_value weir_onnx_slice(weir_onnx *onnx, weir_onnx_value x, int axis, int64_t first,
                                int64_t end, int64_t step);

#endif
