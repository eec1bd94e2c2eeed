#include "kernels/op.h"

#include <string.h>

#define BUFFERS(KIND, name, first)                                                                 \
    {offsetof(weir_op, name) + offsetof(weir_##name##_args, first),                                \
     (sizeof(weir_##name##_args) - offsetof(weir_##name##_args, first)) / sizeof(void *)},

static const struct {
    size_t offset_bytes;
    int count;
} buffers[] = {WEIR_OPS(BUFFERS)};

int weir_op_buffer_count(const weir_op *op) { return buffers[op->kind].count; }

static size_t offset_of(const weir_op *op, int index) {
    return buffers[op->kind].offset_bytes + index * sizeof(void *);
}

void *weir_op_buffer(const weir_op *op, int index) {
    void *buffer = NULL;
    memcpy(&buffer, (const char *)op + offset_of(op, index), sizeof buffer);
    return buffer;
}

void weir_op_set_buffer(weir_op *op, int index, const void *buffer) {
    memcpy((char *)op + offset_of(op, index), &buffer, sizeof buffer);
}

bool weir_op_is_last_use(const weir_op *op, const void *buffer) {
    for (int i = 0; i < weir_op_buffer_count(op); i++)
        if (weir_op_buffer(op, i) == buffer && op->last_uses >> i & 1) return true;
    return false;
}

/* Where an operation keeps its own activation, and the buffers on either side of that. */
typedef struct epilogue {
    weir_activation *activation;
    float **y;
    const float **dy;
} epilogue;

#define EPILOGUE(args) ((epilogue){&(args).activation, &(args).y, (const float **)&(args).dy})

static epilogue epilogue_for(weir_op *op, weir_activation activation) {
    if (weir_slope_needs_x(activation)) return (epilogue){0};
    if (op->kind == WEIR_OP_DENSE) return EPILOGUE(op->dense);
    if (op->kind == WEIR_OP_CONV) return EPILOGUE(op->conv);
    if (op->kind == WEIR_OP_POOL && activation == WEIR_ACTIVATION_RELU) return EPILOGUE(op->pool);
    if (op->kind == WEIR_OP_ACTIVATION && !op->backward) return EPILOGUE(op->activation);
    return (epilogue){0};
}

static bool merge_forward(weir_op *first, const weir_op *second) {
    const weir_activation_args *after = &second->activation;
    const epilogue own = epilogue_for(first, after->activation);
    if (!own.activation || *own.activation || after->addend || after->x != *own.y ||
        !weir_op_is_last_use(second, after->x))
        return false;
    *own.activation = after->activation;
    *own.y = after->y;
    return true;
}

/* The merged operation may overwrite dy, so nothing later may need that. */
static bool merge_backward(weir_op *first, weir_op second) {
    const weir_activation_args before = first->activation;
    const epilogue own = epilogue_for(&second, before.activation);
    if (!own.activation || *own.activation || *own.dy != before.dx ||
        !weir_op_is_last_use(&second, before.dx) || !weir_op_is_last_use(first, before.dy))
        return false;
    *own.activation = before.activation;
    *own.y = before.y;
    *own.dy = before.dy;
    *first = second;
    return true;
}

bool weir_op_merge_activation(weir_op *first, const weir_op *second) {
    if (first->backward != second->backward) return false;
    if (first->backward) return first->kind == WEIR_OP_ACTIVATION && merge_backward(first, *second);
    return second->kind == WEIR_OP_ACTIVATION && merge_forward(first, second);
}
