/* The recurrent operation, which takes a cell over all the steps of some sequences, and the way in
 * which every back end divides its work. With g the gates' activation and f the other, as in Keras:
 *
 *   simple   h = f(x W + h U + b)
 *   LSTM     (i, k, n, o) = x W + h U + b     c = g(k) c + g(i) f(n)     h = g(o) f(c)
 *   GRU      (z, r, n) = x W + b[0]           (z', r', n') = h U + b[1]
 *            h = g(z + z') h + (1 - g(z + z')) f(n + g(r + r') n')
 *
 * A GRU that resets before its product has no b[1], and has (g(r + r') h) U in place of g(r + r')
 * n'. A step is always counted in the order of reading. */
#ifndef WEIR_KERNELS_RECURRENT_H
#define WEIR_KERNELS_RECURRENT_H

#include <string.h>

#include "kernels/activation.h"

typedef enum weir_cell {
    WEIR_CELL_SIMPLE,
    WEIR_CELL_LSTM,
    WEIR_CELL_GRU,
    WEIR_CELL_GRU_RESET_BEFORE,
} weir_cell;

/* A masked step leaves the states as they are, whatever x holds there. It gives the last output
 * again, or zeros if there has been none. Going back, it has all the inputs that it had going
 * forward, and neither y nor last_states. */
typedef struct weir_recurrent_args {
    int rows, steps, inputs, units;
    weir_cell cell;
    weir_activation activation, gate_activation; /* Before WEIR_ACTIVATION_AFFINE. */
    int draws;                                   /* Of dropout: 1, or one for each gate. */
    bool reads_backwards, writes_backwards;      /* From the end of x and the mask, and of y. */
    bool gives_sequence;                         /* Otherwise only the last step's output. */
    bool zeroes_masked;                          /* A masked step always gives zeros. */
    /* `kept` holds only the states before each segment, from which going back takes that segment's
     * steps again. The results have the same bits. */
    bool recomputes;
    bool accumulates;
    bool unused[2];
    const float *x;                /* (rows, steps, inputs) */
    const float *mask;             /* (rows, steps), with 0 for a masked step; or NULL. */
    const float *input_factors;    /* (rows, draws, inputs): dropout, for all steps; or NULL. */
    const float *state_factors;    /* (rows, draws, units): likewise for the h that meets U. */
    const float *kernel;           /* W: (inputs, gates * units) */
    const float *recurrent_kernel; /* U: (units, gates * units) */
    const float *bias;             /* (gates * units), twice over for WEIR_CELL_GRU; or NULL. */
    const float *first_states;     /* (rows, states): h and then any c; NULL for zeros. */
    float *kept;        /* From forward to backward, in the back end's own order; or NULL. */
    float *y;           /* (rows, steps, units) or (rows, units) */
    float *last_states; /* (rows, states), or NULL. */
    const float *dy, *dlast_states; /* Either may be NULL. */
    float *dx, *dfirst_states, *dkernel, *drecurrent_kernel, *dbias;
} weir_recurrent_args;

WEIR_EVERYWHERE int weir_cell_gates(weir_cell cell) {
    return cell == WEIR_CELL_SIMPLE ? 1 : cell == WEIR_CELL_LSTM ? 4 : 3;
}

/* The floats of one row's states. */
WEIR_EVERYWHERE int weir_recurrent_states(const weir_recurrent_args *a) {
    return a->cell == WEIR_CELL_LSTM ? 2 * a->units : a->units;
}

/* The floats of one row's sums in one step, and of its gates. A GRU's fourth run of units holds n',
 * or else the h that has been reset. */
WEIR_EVERYWHERE int weir_recurrent_sums(const weir_recurrent_args *a) {
    return a->cell == WEIR_CELL_SIMPLE ? a->units : 4 * a->units;
}

/* Where a step lies in x and the mask, and in y. */
WEIR_EVERYWHERE int64_t weir_recurrent_read_at(const weir_recurrent_args *a, int64_t row,
                                               int step) {
    return row * a->steps + (a->reads_backwards ? a->steps - 1 - step : step);
}

WEIR_EVERYWHERE int64_t weir_recurrent_write_at(const weir_recurrent_args *a, int64_t row,
                                                int step) {
    if (!a->gives_sequence) return row;
    return row * a->steps + (a->writes_backwards ? a->steps - 1 - step : step);
}

WEIR_EVERYWHERE bool weir_recurrent_writes(const weir_recurrent_args *a, int step) {
    return a->gives_sequence || step == a->steps - 1;
}

/* The steps in a segment. Near the root of all the steps, recomputing needs the least memory. With
 * few rows it takes more, so that a product over a whole segment is not thin. */
WEIR_EVERYWHERE int weir_recurrent_segment(const weir_recurrent_args *a) {
    const int64_t least_product_rows = 128;
    int64_t steps = 4;
    while (steps * steps < a->steps || steps * a->rows < least_product_rows) steps += 4;
    return steps < a->steps ? (int)steps : a->steps;
}

WEIR_EVERYWHERE int weir_recurrent_segments(const weir_recurrent_args *a) {
    return 1 + (a->steps - 1) / weir_recurrent_segment(a);
}

/* A tape is what going back needs of a run of steps: the gates of each, and the states before and
 * after each. These are the floats for one row. */
WEIR_EVERYWHERE int64_t weir_recurrent_tape_floats(const weir_recurrent_args *a, int64_t steps) {
    return steps * weir_recurrent_sums(a) + (steps + 1) * weir_recurrent_states(a);
}

WEIR_EVERYWHERE int64_t weir_recurrent_kept_floats(const weir_recurrent_args *a) {
    return a->recomputes ? (int64_t)weir_recurrent_segments(a) * weir_recurrent_states(a)
                         : weir_recurrent_tape_floats(a, a->steps);
}

typedef enum weir_term_source {
    WEIR_TERM_INPUT,
    WEIR_TERM_STATE,
    WEIR_TERM_RESET_STATE, /* It must wait for the reset gate. */
} weir_term_source;

/* One of the products that make up a step's sums: x or h, after dropout, times some columns of W or
 * U. Gates share a term unless their dropout differs, or the cell keeps their sums apart. */
typedef struct weir_term {
    weir_term_source source;
    int depth;
    int column, columns; /* In W or U. */
    int sum_column;
    int draw;
    int bias_column; /* -1 if it adds no bias. */
    bool adds;       /* To what an earlier term has left in the sums. */
} weir_term;

enum { WEIR_MOST_TERMS = 8 };

/* In the order of their sources. */
typedef struct weir_terms {
    int count;
    weir_term at[WEIR_MOST_TERMS];
} weir_terms;

static inline weir_terms weir_recurrent_terms(const weir_recurrent_args *a) {
    const int gates = weir_cell_gates(a->cell), units = a->units, all = gates * units;
    const int input_draws = a->input_factors ? a->draws : 1;
    const int state_draws = a->state_factors ? a->draws : 1;
    const bool is_gru = a->cell >= WEIR_CELL_GRU;
    weir_terms terms;
    memset(&terms, 0, sizeof terms);
    for (int draw = 0; draw < input_draws; draw++) {
        const int at = draw * units;
        const weir_term term = {
            WEIR_TERM_INPUT, a->inputs, at, all / input_draws, at, draw, at, false};
        terms.at[terms.count++] = term;
    }
    for (int gate = 0, end = 0; gate < gates; gate = end) {
        end = state_draws > 1 ? gate + 1 : is_gru && gate == 0 ? 2 : gates;
        const int at = gate * units;
        weir_term term = {WEIR_TERM_STATE, units, at, (end - gate) * units, at, 0, -1, true};
        if (state_draws > 1) term.draw = gate;
        if (a->cell == WEIR_CELL_GRU) term.bias_column = all + at;
        if (a->cell == WEIR_CELL_GRU && gate == 2) term.sum_column = all, term.adds = false;
        if (a->cell == WEIR_CELL_GRU_RESET_BEFORE && gate == 2) term.source = WEIR_TERM_RESET_STATE;
        terms.at[terms.count++] = term;
    }
    return terms;
}

#endif
