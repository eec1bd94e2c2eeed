/* The operations that only move things: the start of a step, copies, tokens and embeddings. */
#include <string.h>

#include "kernels/cuda/launch.cuh"

struct carried_bytes {
    char bytes[WEIR_CUDA_STORE_BYTES];
};

KERNEL store_kernel(char *to, const carried_bytes from) {
    to[threadIdx.x] = from.bytes[threadIdx.x];
}

cudaError_t weir_cuda_launch_store(cudaStream_t stream, void *to, const void *from, size_t bytes) {
    carried_bytes carried = {};
    memcpy(carried.bytes, from, bytes);
    return launch(store_kernel, dim3(1), dim3(unsigned(bytes)), stream, (char *)to, carried);
}

KERNEL begin_kernel(const weir_cuda_models models, const weir_begin_args args) {
    const model my(models);
    weir_step_begin(my.state, args.rows, args.training, my.own(args.rates));
}

weir_status weir_record_begin(weir_recorder *r, const weir_op *op, weir_error *err) {
    const dim3 grid(1, 1, r->models.count);
    return weir_recorded(r, launch(begin_kernel, grid, dim3(1), r->stream, r->models, op->begin),
                         err);
}

KERNEL copy_kernel(const weir_cuda_models models, const weir_copy_args args) {
    const share my(models, args.rows, args.width);
    const bool fetches = args.route == WEIR_COPY_FETCH;
    const size_t from_row = fetches ? my.state->position.slot_row + my.state->batch_row : 0;
    const size_t to_row = args.route == WEIR_COPY_EMIT ? my.state->batch_row : 0;
    const float *from = fetches ? args.from : my.own(args.from);
    my.each([&](size_t, int row) {
        const float value =
            from ? from[(from_row + row) * args.from_width + args.from_column + my.column]
                 : args.fill;
        float *to = my.own(args.to) + (to_row + row) * args.to_width + args.to_column + my.column;
        if (args.to_integers)
            *(int32_t *)to = weir_integer_of(value);
        else
            *to = value;
    });
}

weir_status weir_record_copy(weir_recorder *r, const weir_op *op, weir_error *err) {
    return record_over(r, copy_kernel, op->copy.rows, op->copy.width, err, op->copy);
}

/* Of several strays in one launch, any may be the one that is noted. */
KERNEL tokens_kernel(const weir_cuda_models models, const weir_tokens_args args) {
    const share my(models, args.rows, args.width);
    my.each([&](size_t i, int row) {
        const float value = my.own(args.x)[i];
        const int32_t token = weir_token_of(value, args.vocabulary);
        my.own(args.tokens)[i] = token;
        if (token < 0) weir_note_stray(&args, my.state, row, value);
    });
}

KERNEL places_kernel(const weir_cuda_models models, const weir_tokens_args args) {
    const row_share my(models, args.rows, args.width);
    int first = args.width;
    my.each([&](size_t i, int column) {
        if (column < first && my.own(args.x)[i] != 0) first = column;
    });
    first = across_row(first, [](int a, int b) { return a < b ? a : b; });
    my.each([&](size_t i, int column) {
        my.own(args.tokens)[i] = column < first ? -1 : column - first;
    });
}

weir_status weir_record_tokens(weir_recorder *r, const weir_op *op, weir_error *err) {
    if (op->tokens.gives_places)
        return record_by_rows(r, places_kernel, op->tokens.rows, op->tokens.width, err, op->tokens);
    return record_over(r, tokens_kernel, op->tokens.rows, op->tokens.width, err, op->tokens);
}

KERNEL embedding_kernel(const weir_cuda_models models, const weir_embedding_args args) {
    const share my(models, args.count, args.width);
    const float *table = my.own(args.table);
    my.each([&](size_t i, int row) {
        const int32_t token = my.own(args.tokens)[row];
        const bool looks_up = table && token >= 0 && token < args.vocabulary;
        my.own(args.y)[i] = looks_up ? table[size_t(token) * args.width + my.column]
                                     : float(token == my.column && !table);
    });
}

/* So that no sum needs atomics, each thread owns every `owners`th row of the table in its column,
 * and looks through all the tokens for them. `owners` is a power of two. */
KERNEL embedding_backward_kernel(const weir_cuda_models models, const weir_embedding_args args,
                                 int owners) {
    const share my(models, owners, args.width);
    const int32_t *tokens = my.own(args.tokens);
    const float *dy = my.own(args.dy) + my.column;
    float *dtable = my.own(args.dtable) + my.column;
    my.each([&](size_t, int owner) {
        for (int64_t i = 0; i < args.count; i++) {
            const int64_t token = tokens[i];
            if ((token & (owners - 1)) == owner && token >= 0 && token < args.vocabulary)
                dtable[token * args.width] += dy[i * args.width];
        }
    });
}

weir_status weir_record_embedding(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_embedding_args &args = op->embedding;
    if (!op->backward) return record_over(r, embedding_kernel, args.count, args.width, err, args);
    const weir_copy_args zeros = {args.vocabulary,  args.width, 0, 0, args.width, 0,
                                  WEIR_COPY_WITHIN, false,      0, 0, nullptr,    args.dtable};
    if (!args.accumulates)
        WEIR_TRY(record_over(r, copy_kernel, zeros.rows, zeros.width, err, zeros));
    const int owners = weir_cuda_power_of_two(1, args.vocabulary, 256);
    return record_over(r, embedding_backward_kernel, owners, args.width, err, args, owners);
}
