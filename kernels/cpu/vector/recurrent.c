/* The recurrent operation. Rows do not depend on each other, so each thread takes a block of them
 * through all the steps, and waits for no other. The weights are packed into panels once for all.
 *
 * Only the products with U must go step by step. Those with x, and those for the weights'
 * gradients, take a chunk of steps at once, which is small enough to stay in the cache. Each part
 * sums the weights' gradients over its own rows, and a last task adds the parts up. */
#include "kernels/cpu/vector/cells.h"
#include "kernels/cpu/vector/kernels.h"

enum {
    BLOCK_ROWS = 64,
    LEAST_PART_ROWS = 4,   /* With fewer, a thread only waits for the weights. */
    CHUNK_ROWS = 128,      /* Steps times rows. A panel of so many fits the first cache. */
    BAND_ROWS = 6,         /* Of the widest tile. */
    FORESEEN_FLOATS = 128, /* From here on, the processor fetches a run by itself. */
    SLICE_DEPTH = LANES == 16 ? CHUNK_ROWS : 2 * CHUNK_ROWS,
};

/* The rooms are taken as one piece: first what all parts share, and then each part's own. */
typedef struct layout {
    weir_terms terms;
    int64_t panels[WEIR_MOST_TERMS], transposed_panels[WEIR_MOST_TERMS], shared_floats;

    int64_t sums, sums_step;       /* (CHUNK_ROWS, sums) */
    int64_t operand, operand_step; /* (CHUNK_ROWS, inputs or units), or its gradient. */
    int64_t tape;                  /* Of one step going forward, and of a segment going back. */
    int64_t dstates;
    int64_t gradients[WEIR_MOST_TERMS]; /* As panels, with a last row for the bias. */
    int64_t all_gradients, own_floats;  /* The gradients come last. */
} layout;

static bool takes_steps(const weir_op *op) { return !op->backward || op->recurrent.recomputes; }

static bool goes_back_through(const weir_op *op, const weir_term *term) {
    return op->backward && (term->source != WEIR_TERM_INPUT || op->recurrent.dx);
}

static float *dweights_of(const weir_recurrent_args *a, const weir_term *term) {
    return term->source == WEIR_TERM_INPUT ? a->dkernel : a->drecurrent_kernel;
}

static bool has_dbias(const weir_recurrent_args *a, const weir_term *term) {
    return a->dbias && term->bias_column >= 0;
}

/* An odd number of lines, so that the rows spread over the cache's sets, with a vector to spare. */
static int64_t padded(int floats) {
    return weir_whole_lines(floats + LANES - 1) | WEIR_LINE_FLOATS;
}

static layout layout_of(const weir_op *op, int parts) {
    const weir_recurrent_args *a = &op->recurrent;
    const int64_t rows = WEIR_MIN(BLOCK_ROWS, weir_divide_up(a->rows, parts));
    const int64_t chunk_rows = WEIR_MIN(CHUNK_ROWS, rows * a->steps);
    layout l = {weir_recurrent_terms(a), .sums_step = padded(weir_recurrent_sums(a)),
                .operand_step = padded(WEIR_MAX(a->inputs, a->units))};
    l.sums = weir_room_take(&l.own_floats, chunk_rows * l.sums_step);
    l.operand = weir_room_take(&l.own_floats, chunk_rows * l.operand_step);
    l.dstates = weir_room_take(&l.own_floats, rows * weir_recurrent_states(a));
    const int taped = op->backward && a->recomputes ? weir_recurrent_segment(a) : 1;
    l.tape = weir_room_take(&l.own_floats, rows * weir_recurrent_tape_floats(a, taped));
    l.all_gradients = l.own_floats;
    for (int i = 0; i < l.terms.count; i++) {
        const weir_term *term = &l.terms.at[i];
        const int64_t width = whole_vectors(term->columns);
        if (takes_steps(op)) l.panels[i] = weir_room_take(&l.shared_floats, term->depth * width);
        if (goes_back_through(op, term))
            l.transposed_panels[i] =
                weir_room_take(&l.shared_floats, term->columns * whole_vectors(term->depth));
        if (dweights_of(a, term) || has_dbias(a, term))
            l.gradients[i] = weir_room_take(&l.own_floats, (term->depth + 1) * width);
    }
    return l;
}

static float *first_room(weir_task_part part) { return part.room - part.index * part.room_floats; }

/* Packed weights. A panel holds all the rows of PANEL_COLUMNS columns, and the next follows it. */

static int panel_width(int columns, int64_t column) {
    return (int)WEIR_MIN(PANEL_COLUMNS, columns - column);
}

static void pack(weir_matrix from, int depth, int columns, weir_span share, float *panels) {
    for (int64_t column = share.first; column < share.end; column += PANEL_COLUMNS) {
        weir_product panel = {.columns = panel_width(columns, column),
                              .depth = depth,
                              .b = weir_matrix_from(from, 0, column)};
        weir_panel_pack(&panel, panels + column * depth);
    }
}

static bool run_packing(const weir_cpu_task *task, weir_task_part part) {
    const weir_recurrent_args *a = &task->op.recurrent;
    const layout l = layout_of(&task->op, task->row_parts);
    for (int i = 0; i < l.terms.count; i++) {
        const weir_term *term = &l.terms.at[i];
        const float *all = term->source == WEIR_TERM_INPUT ? a->kernel : a->recurrent_kernel;
        const weir_matrix weights = {all + term->column,
                                     (int64_t)weir_cell_gates(a->cell) * a->units, 1};
        if (takes_steps(&task->op))
            pack(weights, term->depth, term->columns,
                 weir_share(term->columns, PANEL_COLUMNS, part.index, task->parts),
                 first_room(part) + l.panels[i]);
        if (goes_back_through(&task->op, term))
            pack(weir_matrix_transposed(weights), term->columns, term->depth,
                 weir_share(term->depth, PANEL_COLUMNS, part.index, task->parts),
                 first_room(part) + l.transposed_panels[i]);
    }
    return true;
}

/* The tape of the next step. A whole tape outgrows the caches, and the cells would wait for it, so
 * the product before them fetches it, a little for each tile. */
typedef struct next_tape {
    const float *at[2]; /* Its gates and its states. */
    int64_t lines[2];
} next_tape;

static void fetch_share(next_tape *next, int64_t shares_left) {
    for (int i = 0; i < WEIR_COUNT(next->at); i++)
        for (int64_t lines = next->lines[i] / shares_left; lines > 0; lines--, next->lines[i]--) {
            __builtin_prefetch(next->at[i], 0, 2);
            next->at[i] += WEIR_LINE_FLOATS;
        }
}

static void multiply_packed(weir_product whole, const float *panels, next_tape next) {
    const int64_t slices = weir_divide_up(whole.depth, SLICE_DEPTH);
    const int slice_depth = (int)weir_divide_up(whole.depth, slices);
    const int bands = next.lines[0] > 0 ? WEIR_MAX(1, whole.rows / BAND_ROWS) : 1;
    int64_t calls_left = weir_divide_up(whole.columns, PANEL_COLUMNS) * slices * bands;
    for (int64_t column = 0; column < whole.columns; column += PANEL_COLUMNS) {
        weir_product panel = whole;
        panel.columns = panel_width(whole.columns, column);
        if (whole.bias) panel.bias += column;
        const int64_t width = whole_vectors(panel.columns);
        for (int done = 0; done < whole.depth; done += slice_depth) {
            panel.depth = WEIR_MIN(slice_depth, whole.depth - done);
            panel.b = (weir_matrix){panels + column * whole.depth + done * width, width, 1};
            for (int64_t band = 0; band < bands; band++) {
                const int64_t row = band * BAND_ROWS;
                panel.rows = band + 1 < bands ? BAND_ROWS : (int)(whole.rows - row);
                panel.a.at = whole.a.at + row * whole.a.row_step + done;
                panel.c = whole.c + row * whole.c_row_step + column;
                if (next.lines[0] > 0) fetch_share(&next, calls_left--);
                weir_panel_multiply(&panel);
            }
            panel.accumulates = true, panel.bias = NULL;
        }
    }
}

/* A block of rows on its way through the steps. Its matrices hold all its rows of one step, and
 * then those of the next. */
typedef struct block {
    const weir_recurrent_args *a;
    const layout *l;
    const float *shared;
    float *own;
    int64_t first_row;
    int rows;
    int64_t state_floats, sum_floats; /* Of a row. */
    int first_real_step[BLOCK_ROWS];

    /* The tape. If it does not advance, each step overwrites the one before. */
    float *states, *gates;
    int first_taped_step;
    bool advances;
} block;

static void use_tape(block *b, float *tape, int first_step, int steps, bool advances) {
    b->gates = tape;
    b->states = tape + b->sum_floats * steps * b->rows;
    b->first_taped_step = first_step;
    b->advances = advances;
}

static int64_t taped_row(const block *b, int step) {
    return b->advances ? (int64_t)(step - b->first_taped_step) * b->rows : 0;
}

static float *states_before(const block *b, int step) {
    return b->states + taped_row(b, step) * b->state_floats;
}

static float *gates_of(const block *b, int step) {
    return b->gates + taped_row(b, step) * b->sum_floats;
}

/* A step's gates, and the states before `states_step`. Nothing, if the tape is in the caches. */
static next_tape tape_to_fetch(const block *b, int step, int states_step) {
    const bool is_far = b->a->kept && !b->a->recomputes && b->rows >= BAND_ROWS;
    if (!is_far || step < 0) return (next_tape){0};
    return (next_tape){
        {gates_of(b, step), states_before(b, states_step)},
        {b->rows * b->sum_floats / WEIR_LINE_FLOATS, b->rows * b->state_floats / WEIR_LINE_FLOATS}};
}

static float *sums_of(const block *b, weir_span chunk, int step) {
    return b->own + b->l->sums + (step - chunk.first) * b->rows * b->l->sums_step;
}

INLINE bool is_masked(const block *b, int step, int row) {
    return b->a->mask && b->a->mask[weir_recurrent_read_at(b->a, b->first_row + row, step)] == 0;
}

/* Whether the step's output is h, and not zeros. */
static bool shows_state(const block *b, int step, int row) {
    return b->a->zeroes_masked ? !is_masked(b, step, row) : step >= b->first_real_step[row];
}

static float *kept_by(const block *b) {
    return b->a->kept + b->first_row * weir_recurrent_kept_floats(b->a);
}

/* From the block's rows of all the rows' states, or from zeros. */
static void load_states(const block *b, float *to, const float *all) {
    if (all)
        copy_floats(to, all + b->first_row * b->state_floats, b->rows * b->state_floats);
    else
        fill_floats(to, 0, b->rows * b->state_floats);
}

static void store_states(const block *b, float *all, const float *from) {
    if (all) copy_floats(all + b->first_row * b->state_floats, from, b->rows * b->state_floats);
}

/* A segment's chunks are even, and the same whether it is taken for the first time or again. */
static int count_chunks(const block *b, weir_span segment) {
    return (int)weir_divide_up(segment.end - segment.first, CHUNK_ROWS / b->rows);
}

static weir_span chunk_of(const block *b, weir_span segment, int index) {
    const weir_span steps =
        weir_share(segment.end - segment.first, 1, index, count_chunks(b, segment));
    return (weir_span){segment.first + steps.first, segment.first + steps.end};
}

static weir_span segment_of(const weir_recurrent_args *a, int64_t index) {
    const int steps = weir_recurrent_segment(a);
    return (weir_span){index * steps, WEIR_MIN((index + 1) * steps, a->steps)};
}

static weir_span one_step(int step) { return (weir_span){step, step + 1}; }
static int rows_in(const block *b, weir_span steps) {
    return (int)(steps.end - steps.first) * b->rows;
}

/* A term's operand. */

INLINE const float *factors_of(const block *b, const weir_term *term, int row) {
    const float *all = term->source == WEIR_TERM_INPUT ? b->a->input_factors : b->a->state_factors;
    return all ? all + ((b->first_row + row) * b->a->draws + term->draw) * term->depth : NULL;
}

INLINE const float *source_of(const block *b, const weir_term *term, int step, int row) {
    const weir_recurrent_args *a = b->a;
    if (term->source == WEIR_TERM_INPUT)
        return a->x + weir_recurrent_read_at(a, b->first_row + row, step) * a->inputs;
    if (term->source == WEIR_TERM_STATE) return states_before(b, step) + row * b->state_floats;
    return gates_of(b, step) + row * b->sum_floats + (int64_t)3 * a->units;
}

INLINE vec load_scaled(const float *from, const float *factors, int64_t at, int lanes) {
    const vec value = vec_load(from + at, lanes);
    return factors ? value * vec_load(factors + at, lanes) : value;
}

/* Each row's steps lie far from the next row's, in runs too short for the processor to foresee.
 * It must be inlined, or GCC takes it for a function with no effect and drops the call. */
INLINE void fetch_inputs(const block *b, weir_span steps) {
    const weir_recurrent_args *a = b->a;
    const int64_t floats = (steps.end - steps.first) * a->inputs;
    const int lowest = (int)(a->reads_backwards ? steps.end - 1 : steps.first);
    for (int row = 0; floats > 0 && row < b->rows; row++) {
        const float *x = a->x + weir_recurrent_read_at(a, b->first_row + row, lowest) * a->inputs;
        for (int64_t at = 0; at < WEIR_MIN(floats + WEIR_LINE_FLOATS, FORESEEN_FLOATS);
             at += WEIR_LINE_FLOATS)
            __builtin_prefetch(x + at, 0, 2);
    }
}

/* After dropout, and with zeros for masked steps. */
static weir_matrix gather(const block *b, const weir_term *term, weir_span steps) {
    const weir_matrix operand = {b->own + b->l->operand, b->l->operand_step, 1};
    float *to = b->own + b->l->operand;
    for (int step = (int)steps.first; step < steps.end; step++)
        for (int row = 0; row < b->rows; row++, to += operand.row_step) {
            const float *from = source_of(b, term, step, row), *factors = factors_of(b, term, row);
            if (is_masked(b, step, row))
                fill_floats(to, 0, term->depth);
            else
                EACH_VECTOR(0, term->depth,
                            vec_store(to + at, load_scaled(from, factors, at, lanes), LANES));
        }
    return operand;
}

/* Cells. */

typedef enum cell_phase { RESET, UPDATE, UPDATE_BACKWARD, RESET_BACKWARD } cell_phase;

#define EACH_UNIT(function) EACH_VECTOR(0, r.units, function(r, at, lanes))

/* A pass holds only a short chain of operations for each vector, so that many overlap. */
INLINE void update_row(weir_cell cell, cell_row r) {
    if (cell == WEIR_CELL_SIMPLE) {
        EACH_UNIT(simple_forward);
    } else if (cell == WEIR_CELL_LSTM) {
        EACH_UNIT(lstm_carry);
        EACH_UNIT(lstm_output);
    } else {
        if (cell == WEIR_CELL_GRU) EACH_UNIT(gru_reset_after);
        EACH_UNIT(gru_update);
    }
}

INLINE void update_row_backward(weir_cell cell, cell_row r) {
    if (cell == WEIR_CELL_SIMPLE) {
        EACH_UNIT(simple_backward);
    } else if (cell == WEIR_CELL_LSTM) {
        EACH_UNIT(lstm_backward);
    } else {
        EACH_UNIT(gru_update_backward);
        if (cell == WEIR_CELL_GRU) EACH_UNIT(gru_reset_after_backward);
    }
}

INLINE void take_rows(const block *b, cell_phase phase, int step, cell_row r) {
    const weir_cell cell = b->a->cell;
    for (int row = 0; row < b->rows; row++) {
        if (is_masked(b, step, row)) {
            if (phase == UPDATE && b->advances) copy_floats(r.after, r.before, b->state_floats);
            if (phase == UPDATE_BACKWARD) fill_floats(r.sums, 0, b->sum_floats);
        } else if (phase == UPDATE) {
            update_row(cell, r);
        } else if (phase == UPDATE_BACKWARD) {
            update_row_backward(cell, r);
        } else if (phase == RESET) {
            EACH_UNIT(gru_reset_before);
        } else {
            EACH_UNIT(gru_reset_before_backward);
        }
        r.sums += b->l->sums_step, r.gates += b->sum_floats;
        r.before += b->state_floats, r.after += b->state_floats, r.dstates += b->state_floats;
    }
}

/* Never inlined, so that a step that is taken again runs the same instructions. */
static __attribute__((noinline)) void take_cells(const block *b, cell_phase phase, int step,
                                                 float *sums) {
    const weir_recurrent_args *a = b->a;
    cell_row r = {a->units,
                  WEIR_ACTIVATION_TANH,
                  WEIR_ACTIVATION_SIGMOID,
                  sums,
                  gates_of(b, step),
                  states_before(b, step),
                  states_before(b, step + 1),
                  b->own + b->l->dstates};
    if (a->activation == r.activation && a->gate_activation == r.gate_activation) {
        take_rows(b, phase, step, r);
    } else {
        r.activation = a->activation, r.gate_activation = a->gate_activation;
        take_rows(b, phase, step, r);
    }
}

/* Going forward. */

static void add_terms(const block *b, weir_term_source source, weir_span steps, float *sums) {
    const weir_recurrent_args *a = b->a;
    const int step = (int)steps.first;
    for (int i = 0; i < b->l->terms.count; i++) {
        const weir_term *term = &b->l->terms.at[i];
        if (term->source != source) continue;
        const weir_matrix operand = source == WEIR_TERM_STATE && !a->state_factors
                                        ? (weir_matrix){states_before(b, step), b->state_floats, 1}
                                        : gather(b, term, steps);
        const float *bias = a->bias && term->bias_column >= 0 ? a->bias + term->bias_column : NULL;
        multiply_packed((weir_product){rows_in(b, steps), term->columns, term->depth, .a = operand,
                                       .bias = bias, .c = sums + term->sum_column,
                                       .c_row_step = b->l->sums_step, .accumulates = term->adds},
                        b->shared + b->l->panels[i],
                        source == WEIR_TERM_STATE && term->column == 0
                            ? tape_to_fetch(b, step, step + 1)
                            : (next_tape){0});
    }
}

static void write_outputs(const block *b, int step) {
    const weir_recurrent_args *a = b->a;
    const float *states = states_before(b, step + 1);
    for (int row = 0; row < b->rows; row++) {
        float *y = a->y + weir_recurrent_write_at(a, b->first_row + row, step) * a->units;
        if (shows_state(b, step, row))
            copy_floats(y, states + row * b->state_floats, a->units);
        else
            fill_floats(y, 0, a->units);
    }
}

static void take_segment(const block *b, weir_span segment) {
    for (int i = 0; i < count_chunks(b, segment); i++) {
        const weir_span chunk = chunk_of(b, segment, i);
        add_terms(b, WEIR_TERM_INPUT, chunk, sums_of(b, chunk, (int)chunk.first));
        fetch_inputs(b, (weir_span){chunk.end, WEIR_MIN(2 * chunk.end - chunk.first, b->a->steps)});
        for (int step = (int)chunk.first; step < chunk.end; step++) {
            float *sums = sums_of(b, chunk, step);
            add_terms(b, WEIR_TERM_STATE, one_step(step), sums);
            if (b->a->cell == WEIR_CELL_GRU_RESET_BEFORE) {
                take_cells(b, RESET, step, sums);
                add_terms(b, WEIR_TERM_RESET_STATE, one_step(step), sums);
            }
            take_cells(b, UPDATE, step, sums);
            if (b->a->y && weir_recurrent_writes(b->a, step)) write_outputs(b, step);
        }
    }
}

static void go_forward(block *b) {
    const weir_recurrent_args *a = b->a;
    const int64_t checkpoint_floats = b->rows * b->state_floats;
    if (a->kept && !a->recomputes)
        use_tape(b, kept_by(b), 0, a->steps, true);
    else
        use_tape(b, b->own + b->l->tape, 0, 1, false);
    load_states(b, b->states, a->first_states);
    for (int i = 0, segments = weir_recurrent_segments(a); i < segments; i++) {
        if (a->recomputes)
            copy_floats(kept_by(b) + i * checkpoint_floats, b->states, checkpoint_floats);
        take_segment(b, segment_of(a, i));
    }
    store_states(b, a->last_states, states_before(b, a->steps));
}

/* Going back. */

INLINE void add_scaled(float *to, bool adds, const float *from, const float *factors, int count) {
    EACH_VECTOR(0, count,
                vec_store(to + at,
                          (adds ? vec_load(to + at, lanes) : (vec){0}) +
                              load_scaled(from, factors, at, lanes),
                          lanes));
}

static void add_dy(const block *b, int step) {
    const weir_recurrent_args *a = b->a;
    for (int row = 0; row < b->rows; row++)
        if (shows_state(b, step, row))
            add_scaled(b->own + b->l->dstates + row * b->state_floats, true,
                       a->dy + weir_recurrent_write_at(a, b->first_row + row, step) * a->units,
                       NULL, a->units);
}

/* The opposite of `gather`. */
static void scatter(const block *b, const weir_term *term, weir_span steps, float *dsums) {
    const weir_recurrent_args *a = b->a;
    const float *from = b->own + b->l->operand;
    for (int step = (int)steps.first; step < steps.end; step++)
        for (int row = 0; row < b->rows; row++, from += b->l->operand_step) {
            const float *factors = factors_of(b, term, row);
            if (term->source == WEIR_TERM_INPUT)
                add_scaled(a->dx + weir_recurrent_read_at(a, b->first_row + row, step) * a->inputs,
                           term->draw > 0, from, factors, term->depth);
            else if (term->source == WEIR_TERM_STATE)
                add_scaled(b->own + b->l->dstates + row * b->state_floats, true, from, factors,
                           term->depth);
            else
                add_scaled(dsums + row * b->l->sums_step + (int64_t)3 * a->units, false, from,
                           factors, term->depth);
        }
}

static void take_terms_back(const block *b, weir_term_source source, weir_span steps,
                            float *dsums) {
    const layout *l = b->l;
    const int next = (int)steps.first - 1;
    const bool is_direct = source == WEIR_TERM_STATE && !b->a->state_factors;
    for (int i = 0; i < l->terms.count; i++) {
        const weir_term *term = &l->terms.at[i];
        if (term->source != source) continue;
        multiply_packed((weir_product){rows_in(b, steps), term->depth, term->columns,
                                       .a = {dsums + term->sum_column, l->sums_step, 1},
                                       .c = b->own + (is_direct ? l->dstates : l->operand),
                                       .c_row_step = is_direct ? b->state_floats : l->operand_step,
                                       .accumulates = is_direct},
                        b->shared + l->transposed_panels[i],
                        source == WEIR_TERM_STATE && term->column == 0
                            ? tape_to_fetch(b, next, next)
                            : (next_tape){0});
        if (!is_direct) scatter(b, term, steps, dsums);
    }
}

/* A bias is a weight whose operand is always 1. */
static void add_weight_gradients(const block *b, int index, weir_span chunk, const float *dsums) {
    static const float one = 1;
    const weir_term *term = &b->l->terms.at[index];
    const bool has_dweights = dweights_of(b->a, term) != NULL;
    const weir_matrix operand = has_dweights ? gather(b, term, chunk) : (weir_matrix){0};
    for (int64_t column = 0; column < term->columns; column += PANEL_COLUMNS) {
        const int width = (int)whole_vectors(panel_width(term->columns, column));
        weir_product panel = {term->depth,
                              panel_width(term->columns, column),
                              rows_in(b, chunk),
                              .a = weir_matrix_transposed(operand),
                              .b = {dsums + term->sum_column + column, b->l->sums_step, 1},
                              .c = b->own + b->l->gradients[index] + column * (term->depth + 1),
                              .c_row_step = width,
                              .adds_last = true};
        if (has_dweights) weir_panel_multiply(&panel);
        panel.rows = 1, panel.a = (weir_matrix){&one}, panel.c += (int64_t)term->depth * width;
        if (has_dbias(b->a, term)) weir_panel_multiply(&panel);
    }
}

static void take_chunk_back(const block *b, weir_span chunk) {
    const weir_recurrent_args *a = b->a;
    if (a->dkernel) fetch_inputs(b, chunk);
    for (int step = (int)chunk.end - 1; step >= chunk.first; step--) {
        float *dsums = sums_of(b, chunk, step);
        if (a->dy && weir_recurrent_writes(a, step)) add_dy(b, step);
        take_cells(b, UPDATE_BACKWARD, step, dsums);
        if (a->cell == WEIR_CELL_GRU_RESET_BEFORE) {
            take_terms_back(b, WEIR_TERM_RESET_STATE, one_step(step), dsums);
            take_cells(b, RESET_BACKWARD, step, dsums);
        }
        take_terms_back(b, WEIR_TERM_STATE, one_step(step), dsums);
    }
    float *dsums = sums_of(b, chunk, (int)chunk.first);
    if (a->dx) take_terms_back(b, WEIR_TERM_INPUT, chunk, dsums);
    for (int i = 0; i < b->l->terms.count; i++) add_weight_gradients(b, i, chunk, dsums);
}

static void go_back(block *b) {
    const weir_recurrent_args *a = b->a;
    const int64_t checkpoint_floats = b->rows * b->state_floats;
    load_states(b, b->own + b->l->dstates, a->dlast_states);
    if (!a->recomputes) use_tape(b, kept_by(b), 0, a->steps, true);
    for (int i = weir_recurrent_segments(a) - 1; i >= 0; i--) {
        const weir_span segment = segment_of(a, i);
        if (a->recomputes) {
            use_tape(b, b->own + b->l->tape, (int)segment.first, weir_recurrent_segment(a), true);
            copy_floats(b->states, kept_by(b) + i * checkpoint_floats, checkpoint_floats);
            take_segment(b, segment);
        }
        for (int j = count_chunks(b, segment) - 1; j >= 0; j--)
            take_chunk_back(b, chunk_of(b, segment, j));
    }
    store_states(b, a->dfirst_states, b->own + b->l->dstates);
}

static bool run_steps(const weir_cpu_task *task, weir_task_part part) {
    const weir_recurrent_args *a = &task->op.recurrent;
    const layout l = layout_of(&task->op, task->parts);
    block b = {a,
               &l,
               first_room(part),
               first_room(part) + l.shared_floats + part.index * l.own_floats,
               .state_floats = weir_recurrent_states(a),
               .sum_floats = weir_recurrent_sums(a)};
    fill_floats(b.own + l.all_gradients, 0, l.own_floats - l.all_gradients);
    const weir_span share = part_rows(task, part, a->rows);
    const int blocks = (int)weir_divide_up(share.end - share.first, BLOCK_ROWS);
    for (int i = 0; i < blocks; i++) {
        const weir_span rows = weir_share(share.end - share.first, 1, i, blocks);
        b.first_row = share.first + rows.first;
        b.rows = (int)(rows.end - rows.first);
        for (int row = 0; row < b.rows; row++) {
            int step = 0;
            while (step < a->steps && is_masked(&b, step, row)) step++;
            b.first_real_step[row] = step;
        }
        (task->op.backward ? go_back : go_forward)(&b);
    }
    return true;
}

/* Adding the parts' gradients up, always in the same order. */

INLINE void sum_vector(const weir_cpu_task *task, const layout *l, float *to, const float *from,
                       int lanes) {
    vec total = task->op.recurrent.accumulates ? vec_load(to, lanes) : (vec){0};
    for (int i = 0; i < task->row_parts; i++) total += vec_load(from + i * l->own_floats, LANES);
    vec_store(to, total, lanes);
}

static bool run_summing(const weir_cpu_task *task, weir_task_part part) {
    const weir_recurrent_args *a = &task->op.recurrent;
    const layout l = layout_of(&task->op, task->row_parts);
    const int64_t row_step = (int64_t)weir_cell_gates(a->cell) * a->units;
    for (int i = 0; i < l.terms.count; i++) {
        const weir_term *term = &l.terms.at[i];
        const float *panels = first_room(part) + l.shared_floats + l.gradients[i];
        const weir_span rows = part_rows(task, part, term->depth + 1);
        for (int64_t row = rows.first; row < rows.end; row++) {
            if (row == term->depth ? !has_dbias(a, term) : !dweights_of(a, term)) continue;
            float *to = row == term->depth ? a->dbias + term->bias_column
                                           : dweights_of(a, term) + row * row_step + term->column;
            for (int64_t column = 0; column < term->columns; column += PANEL_COLUMNS) {
                const int width = panel_width(term->columns, column);
                const float *from =
                    panels + column * (term->depth + 1) + row * whole_vectors(width);
                EACH_VECTOR(0, width, sum_vector(task, &l, to + column + at, from + at, lanes));
            }
        }
    }
    return true;
}

void PLAN(recurrent)(weir_cpu_planner *p, const weir_op *op) {
    const weir_recurrent_args *a = &op->recurrent;
    const double weights = ((double)a->inputs + a->units) * weir_cell_gates(a->cell) * a->units;
    /* A small cell's time is that of its activations, which cost about this many products. */
    const double work = (weights + 64.0 * weir_recurrent_sums(a)) * a->rows * a->steps;
    const int parts = (int)WEIR_MIN(parts_for(p, work, PART_MULTIPLICATIONS),
                                    weir_divide_up(a->rows, LEAST_PART_ROWS));
    const layout l = layout_of(op, parts);
    reserve_room(p, weir_divide_up(l.shared_floats, parts) + l.own_floats);
    weir_cpu_task task = {run_packing, .parts = parts_for(p, weights, PART_ELEMENTS),
                          .row_parts = parts, .op = *op};
    add_task(p, task);
    add_task(p, (weir_cpu_task){run_steps, .parts = parts, .op = *op});
    task.kernel = run_summing;
    if (a->dkernel || a->drecurrent_kernel || a->dbias) add_task(p, task);
}
