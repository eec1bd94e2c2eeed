#include "kernels/cpu/vector/kernels.h"

/* Fills four rows by LANES columns. The loads place each four floats in their final lanes, which
 * leaves only the cheap shuffles that stay within four lanes. */
INLINE void transpose_block(float *to, int64_t to_step, const float *from, int64_t from_step) {
    vec in[4];
    UNROLL for (int i = 0; i < 4; i++) in[i] = vec_load_quads(from + i * from_step, 4 * from_step);
    vec even_low = vec_zip_low(in[0], in[2]), even_high = vec_zip_high(in[0], in[2]);
    vec odd_low = vec_zip_low(in[1], in[3]), odd_high = vec_zip_high(in[1], in[3]);
    vec_store(to, vec_zip_low(even_low, odd_low), LANES);
    vec_store(to + to_step, vec_zip_high(even_low, odd_low), LANES);
    vec_store(to + 2 * to_step, vec_zip_low(even_high, odd_high), LANES);
    vec_store(to + 3 * to_step, vec_zip_high(even_high, odd_high), LANES);
}

/* Four rows by four columns, for a matrix that is narrower than a vector. */
INLINE void transpose_square(float *to, int64_t to_step, const float *from, int64_t from_step) {
    vec in[4];
    UNROLL for (int i = 0; i < 4; i++) in[i] = vec_repeat_quad(from + i * from_step);
    vec even_low = vec_zip_low(in[0], in[2]), even_high = vec_zip_high(in[0], in[2]);
    vec odd_low = vec_zip_low(in[1], in[3]), odd_high = vec_zip_high(in[1], in[3]);
    const vec out[] = {vec_zip_low(even_low, odd_low), vec_zip_high(even_low, odd_low),
                       vec_zip_low(even_high, odd_high), vec_zip_high(even_high, odd_high)};
    UNROLL for (int i = 0; i < 4; i++) memcpy(to + i * to_step, &out[i], 4 * sizeof *to);
}

void weir_transpose(float *to, int64_t to_step, const float *from, int64_t from_step, int rows,
                    int columns) {
    if (rows < 4 || columns < 4) {
        for (int64_t row = 0; row < rows; row++)
            for (int64_t column = 0; column < columns; column++)
                to[row * to_step + column] = from[column * from_step + row];
        return;
    }
    const int width = columns < LANES ? 4 : LANES;
    /* The last block in each direction steps back to overlap the one before it. */
    for (int64_t across = 0; across < columns; across += width) {
        int64_t column = WEIR_MIN(across, columns - width);
        for (int64_t down = 0; down < rows; down += 4) {
            int64_t row = WEIR_MIN(down, rows - 4);
            float *corner = to + row * to_step + column;
            if (width == LANES)
                transpose_block(corner, to_step, from + column * from_step + row, from_step);
            else
                transpose_square(corner, to_step, from + column * from_step + row, from_step);
        }
    }
}
