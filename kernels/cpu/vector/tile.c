/* The innermost loops of a product: a tile of `c` stays in registers for the whole depth. Elements
 * of `a` are broadcast from where they lie, so `a` is never packed and may lie either way. */
#include "kernels/cpu/vector/kernels.h"

/* The sums take three quarters of the registers, which leaves room for a row of `b`. */
enum { TILE_SUMS = REGISTERS * 3 / 4, TILE_MOST_ROWS = 8 };

typedef struct depth_runs {
    int count;
    int64_t run_step, column_step; /* In `a`. */
} depth_runs;

#define EACH_SUM(r, v)                                                                             \
    UNROLL for (int64_t r = 0; (r) < rows; (r)++) UNROLL for (int64_t v = 0; (v) < vectors; (v)++)

/* Hides a pointer's origin. The compiler would otherwise work out every address in a tile before
 * the sums and keep them on the stack, which costs a shallow product a seventh of its time. */
INLINE float *opaque(float *pointer) {
    __asm__ volatile("" : "+r"(pointer));
    return pointer;
}

#define EACH_ROW_OF_C(r, v, statement)                                                             \
    do {                                                                                           \
        float *c = opaque(p->c + first_row * c_row_step);                                          \
        UNROLL for (int64_t r = 0; (r) < rows; (r)++, c = opaque(c + c_row_step))                  \
            UNROLL for (int64_t v = 0; (v) < vectors; (v)++)(statement);                           \
    } while (0)

INLINE void multiply_tile(const weir_product *p, depth_runs runs, int64_t first_row, int rows,
                          int vectors) {
    const int64_t a_row_step = p->a.row_step, c_row_step = p->c_row_step;
    const int last_lanes = p->columns - (vectors - 1) * LANES;
#define LANES_OF(v) ((v) == vectors - 1 ? last_lanes : LANES)
    vec sums[TILE_MOST_ROWS][PANEL_VECTORS];
    if (p->accumulates && last_lanes == LANES)
        EACH_ROW_OF_C(r, v, sums[r][v] = vec_load(c + v * LANES, LANES));
    else if (p->accumulates)
        EACH_ROW_OF_C(r, v, sums[r][v] = vec_load(c + v * LANES, LANES_OF(v)));
    else
        EACH_SUM(r, v) sums[r][v] = (vec){0};

    const float *b = p->b.at;
    for (int run = 0; run < runs.count; run++) {
        const float *a = p->a.at + first_row * a_row_step + run * runs.run_step;
        for (int k = p->depth; k > 0; k--, a += runs.column_step, b += p->b.row_step)
            EACH_SUM(r, v) sums[r][v] += a[r * a_row_step] * vec_load(b + v * LANES, LANES);
    }

    if (p->adds_last) EACH_ROW_OF_C(r, v, sums[r][v] += vec_load(c + v * LANES, LANES_OF(v)));
    if (p->bias) EACH_SUM(r, v) sums[r][v] += vec_load(p->bias + v * LANES, LANES_OF(v));
    if (p->activation == WEIR_ACTIVATION_RELU)
        EACH_SUM(r, v) sums[r][v] = vec_at_least(sums[r][v], (vec){0});
    if (last_lanes == LANES)
        EACH_ROW_OF_C(r, v, vec_store(c + v * LANES, sums[r][v], LANES));
    else
        EACH_ROW_OF_C(r, v, vec_store(c + v * LANES, sums[r][v], LANES_OF(v)));
#undef LANES_OF
}

INLINE void multiply_rows(const weir_product *p, depth_runs runs, int vectors) {
    const int tall = WEIR_MIN(TILE_MOST_ROWS, TILE_SUMS / vectors);
    for (int64_t row = 0, left; (left = p->rows - row) > 0;) {
        /* Eight rows go faster as four and four than as six and two. */
        if (left >= tall && (left != 8 || tall == 8))
            multiply_tile(p, runs, row, tall, vectors), row += tall;
        else if (left >= 4)
            multiply_tile(p, runs, row, 4, vectors), row += 4;
        else if (left == 3)
            multiply_tile(p, runs, row, 3, vectors), row += 3;
        else if (left == 2)
            multiply_tile(p, runs, row, 2, vectors), row += 2;
        else
            multiply_tile(p, runs, row, 1, vectors), row += 1;
    }
}

INLINE void multiply_panel(const weir_product *panel, depth_runs runs) {
    int vectors = (panel->columns + LANES - 1) / LANES;
    if (vectors == 1)
        multiply_rows(panel, runs, 1);
    else if (vectors == 2 || PANEL_VECTORS == 2)
        multiply_rows(panel, runs, 2);
    else if (vectors == 3)
        multiply_rows(panel, runs, 3);
    else
        multiply_rows(panel, runs, 4);
}

void weir_panel_multiply(const weir_product *panel) {
    multiply_panel(panel, (depth_runs){1, 0, panel->a.column_step});
}

void weir_panel_multiply_runs(const weir_product *panel, int runs, int64_t run_step) {
    multiply_panel(panel, (depth_runs){runs, run_step, panel->a.column_step});
}
