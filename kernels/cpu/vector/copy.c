/* The operations that only move things: the start of a step, copies, tokens and embeddings. */
#include "kernels/cpu/vector/kernels.h"

static bool run_begin(const weir_cpu_task *task, weir_task_part part) {
    (void)part;
    weir_step_begin(task->state, task->op.begin.rows, task->op.begin.training,
                    task->op.begin.rates);
    return true;
}

void PLAN(begin)(weir_cpu_planner *p, const weir_op *op) { add_op(p, run_begin, op, 0); }

INLINE void copy_run(float *to, const float *from, int64_t count, float fill, bool to_integers) {
    if (!from)
        fill_floats(to, fill, count);
    else if (!to_integers)
        copy_floats(to, from, count);
    else
        for (int64_t i = 0; i < count; i++) ((int32_t *)to)[i] = weir_integer_of(from[i]);
}

static bool run_copy(const weir_cpu_task *task, weir_task_part part) {
    const weir_copy_args a = task->op.copy;
    const weir_step_state *state = task->state;
    const int from_row =
        a.route == WEIR_COPY_FETCH ? state->position.slot_row + state->batch_row : 0;
    const int to_row = a.route == WEIR_COPY_EMIT ? state->batch_row : 0;
    const weir_span rows = part_rows(task, part, a.rows);
    const bool is_one_run = a.from_width == a.width && a.to_width == a.width;
    const int64_t run_rows = is_one_run ? rows.end - rows.first : 1;
    for (int64_t row = rows.first; row < rows.end; row += run_rows)
        copy_run(a.to + (to_row + row) * a.to_width + a.to_column,
                 a.from ? a.from + (from_row + row) * a.from_width + a.from_column : NULL,
                 run_rows * a.width, a.fill, a.to_integers);
    return true;
}

void PLAN(copy)(weir_cpu_planner *p, const weir_op *op) {
    add_op(p, run_copy, op, (double)op->copy.rows * op->copy.width);
}

static bool run_tokens(const weir_cpu_task *task, weir_task_part part) {
    (void)part;
    const weir_tokens_args a = task->op.tokens;
    const int count = a.rows * a.width;
    int32_t all_bits = 0;
    for (int i = 0; i < count; i++) all_bits |= a.tokens[i] = weir_token_of(a.x[i], a.vocabulary);
    for (int i = 0; all_bits < 0 && a.layer && i < count; i++)
        if (a.tokens[i] < 0) weir_note_stray(&a, task->state, i / a.width, a.x[i]);
    return true;
}

static bool run_places(const weir_cpu_task *task, weir_task_part part) {
    (void)part;
    const weir_tokens_args a = task->op.tokens;
    for (int64_t first = 0; first < (int64_t)a.rows * a.width; first += a.width)
        for (int32_t i = 0, place = -1; i < a.width; i++)
            a.tokens[first + i] = place += place >= 0 || a.x[first + i] != 0;
    return true;
}

/* In one part, so that the stray that is noted is the first. */
void PLAN(tokens)(weir_cpu_planner *p, const weir_op *op) {
    add_op(p, op->tokens.gives_places ? run_places : run_tokens, op, 0);
}

static bool run_one_hot(const weir_cpu_task *task, weir_task_part part) {
    const weir_embedding_args a = task->op.embedding;
    const weir_span share = part_rows(task, part, a.count);
    fill_floats(a.y + share.first * a.width, 0, (share.end - share.first) * a.width);
    for (int64_t i = share.first; i < share.end; i++)
        if (a.tokens[i] >= 0 && a.tokens[i] < a.vocabulary) a.y[i * a.width + a.tokens[i]] = 1;
    return true;
}

static bool run_embedding(const weir_cpu_task *task, weir_task_part part) {
    const weir_embedding_args a = task->op.embedding;
    const weir_span share = part_rows(task, part, a.count);
    for (int64_t i = share.first; i < share.end; i++) {
        const int64_t token = a.tokens[i];
        const bool known = token >= 0 && token < a.vocabulary;
        copy_run(a.y + i * a.width, known ? a.table + token * a.width : NULL, a.width, 0, false);
    }
    return true;
}

/* Each part owns some rows of the table, so the order of a sum is that of the tokens. */
static bool run_embedding_backward(const weir_cpu_task *task, weir_task_part part) {
    const weir_embedding_args a = task->op.embedding;
    const weir_span own = part_rows(task, part, a.vocabulary);
    if (!a.accumulates)
        copy_run(a.dtable + own.first * a.width, NULL, (own.end - own.first) * a.width, 0, false);
    for (int64_t i = 0; i < a.count; i++) {
        const int64_t token = a.tokens[i];
        if (token < own.first || token >= own.end) continue;
        const float *dy = a.dy + i * a.width;
        float *sum = a.dtable + token * a.width;
        EACH_VECTOR(
            0, a.width,
            vec_store(sum + at, vec_load(sum + at, lanes) + vec_load(dy + at, lanes), lanes));
    }
    return true;
}

void PLAN(embedding)(weir_cpu_planner *p, const weir_op *op) {
    const weir_embedding_args *a = &op->embedding;
    const double rows = (double)a->count + (op->backward ? a->vocabulary : 0);
    weir_cpu_kernel *forward = a->table ? run_embedding : run_one_hot;
    add_op(p, op->backward ? run_embedding_backward : forward, op, rows * a->width);
}
