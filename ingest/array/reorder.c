/* Rows whose values lie in another order than C's, with channels last. They are gathered from a
 * band: as many whole rows as fit a fixed buffer, in the file's order.
 *
 * In Fortran order the file is (row values, rows), so each row is spread over all of it, and a
 * compressed file cannot be read by jumps. Unless it fits one band, it is read once and dealt out
 * into a temporary file in which each band is contiguous. */
#include <stdlib.h>
#include <string.h>

#include "base/fork.h"
#include "ingest/array/array.h"

enum { BAND_BYTES = 8 << 20, SPILL_BUFFER_BYTES = 64 << 10 };

typedef struct weir_band {
    unsigned char *bytes;
    int64_t first_row, rows;
    FILE *spill;
    char spill_buffer[SPILL_BUFFER_BYTES];
} weir_band;

/* The axes of a row as it is given, padded in front, and where a band has them, in elements. */
typedef struct axes {
    size_t lengths[WEIR_MAX_RANK], strides[WEIR_MAX_RANK];
    size_t row_stride;
} axes;

bool weir_reorder_is_needed(const weir_array_file *array) {
    return array->channels_first || (array->fortran_order && array->row_values > 1);
}

static int64_t full_band_rows(const weir_array_file *array) {
    int64_t rows =
        array->fortran_order ? (int64_t)(BAND_BYTES / array->row_bytes) : array->batch_rows;
    return WEIR_MIN(WEIR_MAX(rows, 1), array->rows);
}

static int64_t rows_of_band_at(const weir_array_file *array, int64_t first_row) {
    return WEIR_MIN(full_band_rows(array), array->rows - first_row);
}

static size_t band_bytes(const weir_array_file *array) {
    return full_band_rows(array) * array->row_bytes;
}

size_t weir_reorder_bytes(const weir_array_file *array) {
    return weir_reorder_is_needed(array) ? sizeof(weir_band) + band_bytes(array) : 0;
}

/* A part of the file that is contiguous there: several whole columns, or whole bands of one. */
typedef struct tile {
    int64_t first_column, columns, first_row, rows;
} tile;

static weir_status deal_tile(weir_array_file *array, tile part, weir_error *err) {
    weir_band *band = array->band;
    int64_t size = array->element.bytes;
    WEIR_TRY(weir_array_take(array, band->bytes, part.columns * part.rows * size, err));
    for (int64_t row = 0, rows = 0; row < part.rows; row += rows) {
        rows = rows_of_band_at(array, part.first_row + row);
        int64_t place = (part.first_row + row) * array->row_values + part.first_column * rows;
        bool written = fseeko(band->spill, place * size, SEEK_SET) == 0;
        for (int64_t column = 0; written && column < part.columns; column++)
            written = fwrite_unlocked(band->bytes + (column * part.rows + row) * size, rows * size,
                                      1, band->spill) == 1;
        if (!written || fflush(band->spill) != 0)
            return weir_fail_errno(err, "cannot write a temporary file in %s, to reorder %s",
                                   weir_input_scratch_folder(array->input), array->input->name);
    }
    return array->sink ? weir_sink_append(array->sink, (weir_sink_rows){0}, err) : WEIR_OK;
}

static weir_status spill(weir_array_file *array, weir_error *err) {
    weir_band *band = array->band;
    WEIR_TRY(weir_input_open_scratch(array->input, &band->spill, err));
    setvbuf(band->spill, band->spill_buffer, _IOFBF, sizeof band->spill_buffer);
    int64_t room = full_band_rows(array) * array->row_values;
    int64_t columns = WEIR_MAX(room / array->rows, 1);
    for (int64_t column = 0; column < array->row_values; column += columns)
        for (int64_t row = 0; row < array->rows; row += room) {
            tile part = {column, WEIR_MIN(columns, array->row_values - column), row,
                         WEIR_MIN(room, array->rows - row)};
            WEIR_TRY(deal_tile(array, part, err));
        }
    rewind(band->spill);
    return WEIR_OK;
}

static weir_status open_band(weir_array_file *array, weir_error *err) {
    array->band = calloc(1, sizeof *array->band);
    if (array->band) array->band->bytes = malloc(band_bytes(array));
    if (!array->band || !array->band->bytes) return weir_fail_memory(err);
    bool spills = array->fortran_order && full_band_rows(array) < array->rows;
    return spills ? spill(array, err) : WEIR_OK;
}

static weir_status next_band(weir_array_file *array, weir_error *err) {
    weir_band *band = array->band;
    band->first_row += band->rows;
    band->rows = rows_of_band_at(array, band->first_row);
    size_t size_bytes = band->rows * array->row_bytes;
    if (!band->spill) return weir_array_take(array, band->bytes, size_bytes, err);
    if (fread(band->bytes, size_bytes, 1, band->spill) == 1) return WEIR_OK;
    return weir_fail_errno(err, "cannot read a temporary file in %s",
                           weir_input_scratch_folder(array->input));
}

static axes axes_of(const weir_array_file *array) {
    int rank = array->rank;
    axes found = {{1, 1, 1, 1}, .row_stride = array->fortran_order ? 1 : array->row_values};
    size_t stride = array->fortran_order ? array->band->rows : 1;
    for (int i = 0; i < rank; i++) {
        int stored = array->fortran_order ? i : rank - 1 - i;
        int given = WEIR_MAX_RANK - rank + (stored + rank - array->channels_first) % rank;
        found.lengths[given] = array->shape[stored];
        found.strides[given] = stride;
        stride *= array->shape[stored];
    }
    return found;
}

static inline void gather_sized(unsigned char *restrict row, const unsigned char *from,
                                const axes *by, size_t size) {
    const size_t *lengths = by->lengths, *strides = by->strides;
    for (size_t a = 0; a < lengths[0]; a++)
        for (size_t b = 0; b < lengths[1]; b++)
            for (size_t c = 0; c < lengths[2]; c++) {
                size_t line = a * strides[0] + b * strides[1] + c * strides[2];
                for (size_t d = 0; d < lengths[3]; d++, row += size)
                    memcpy(row, from + (line + d * strides[3]) * size, size);
            }
}

/* A size that the compiler knows turns memcpy into a move. */
static void gather(unsigned char *row, const unsigned char *from, const axes *by, size_t size) {
    switch (size) {
    case 1: gather_sized(row, from, by, 1); break;
    case 4: gather_sized(row, from, by, 4); break;
    case 8: gather_sized(row, from, by, 8); break;
    default: gather_sized(row, from, by, size);
    }
}

weir_status weir_reorder_next(weir_array_file *array, int rows, weir_error *err) {
    if (!array->band) WEIR_TRY(open_band(array, err));
    const weir_band *band = array->band;
    size_t size = array->element.bytes;
    for (int row = 0; row < rows;) {
        if (array->done_rows + row == band->first_row + band->rows) WEIR_TRY(next_band(array, err));
        const axes by = axes_of(array);
        for (int64_t at = array->done_rows + row - band->first_row; at < band->rows && row < rows;
             at++, row++)
            gather((unsigned char *)array->batch + row * array->row_bytes,
                   band->bytes + at * by.row_stride * size, &by, size);
    }
    return WEIR_OK;
}

void weir_reorder_close(weir_array_file *array) {
    if (!array->band) return;
    if (array->band->spill) weir_stream_close(array->band->spill);
    free(array->band->bytes);
    free(array->band);
    array->band = NULL;
}
