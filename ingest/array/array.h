/* Arrays of numbers as a kind of source: a header, then rows, which are streamed and narrowed to
 * float32. A format has only to describe its header; idx.c and npy.c are two. */
#ifndef WEIR_INGEST_ARRAY_ARRAY_H
#define WEIR_INGEST_ARRAY_ARRAY_H

#include "ingest/element.h"
#include "ingest/sink.h"

/* A zeroed one may be opened or closed. */
typedef struct weir_array_file {
    weir_sink *sink;             /* NULL, or who hears of progress while no rows come. */
    const weir_sentinels *given; /* NULL, or the numbers of --na. Opening keeps it, and `sink`. */
    weir_input *input;
    /* From the header. */
    weir_sentinels missing; /* Those, and any _FillValue. They are read as NaN. */
    weir_element element;
    bool fortran_order;
    int64_t rows;
    int rank; /* Of a row, as the file has it: 0 for single numbers. */
    int64_t shape[WEIR_MAX_RANK];
    /* What follows from it. */
    bool channels_first; /* Rows are given with that axis moved last. */
    int row_values;
    size_t row_bytes;
    int batch_rows; /* The most that one read may ask for. */
    /* Of this reading. */
    int64_t done_rows, done_bytes;
    int64_t rounded; /* Values that float32 did not hold exactly. */
    void *batch;     /* (batch_rows, row_bytes) */
    struct weir_band *band;
} weir_array_file;

/* idx.c and npy.c: each reads its header with the two functions that follow them. */
bool weir_idx_recognise(const weir_input *input);
weir_status weir_idx_read_header(weir_array_file *array, weir_error *err);
bool weir_npy_recognise(const weir_input *input);
weir_status weir_npy_read_header(weir_array_file *array, weir_error *err);
weir_status weir_array_read_header_bytes(weir_array_file *array, void *bytes, size_t size_bytes,
                                         weir_error *err);
/* `sizes` need hold no more than WEIR_MAX_RANK + 1 of the dimensions. */
weir_status weir_array_set_shape(weir_array_file *array, int dimensions, const int64_t *sizes,
                                 weir_error *err);

/* array.c */
bool weir_array_recognise(const weir_input *input);
/* Starts the input and reads its header. */
weir_status weir_array_open(weir_array_file *array, weir_input *input, weir_error *err);
void weir_array_close(weir_array_file *array);
/* The memory that reading takes. */
size_t weir_array_bytes(const weir_array_file *array);
/* The next bytes as the file has them. With the last it checks that the file ends there. */
weir_status weir_array_take(weir_array_file *array, void *bytes, size_t size_bytes,
                            weir_error *err);
/* Fills `batch` with the next rows, in C order and this machine's byte order. */
weir_status weir_array_next(weir_array_file *array, int rows, weir_error *err);
/* The same, narrowed into values (rows, row_values), less any `offsets` (row_values). */
weir_status weir_array_read(weir_array_file *array, const double *offsets, float *values, int rows,
                            weir_error *err);

static inline int weir_array_rows_left(const weir_array_file *array, int most_rows) {
    return (int)WEIR_MIN(most_rows, array->rows - array->done_rows);
}

/* Of the batch: a value exactly, and whether it is one of those that are `missing`. */
long double weir_array_value(const weir_array_file *array, int row, int column);
bool weir_array_is_marked(const weir_array_file *array, int row, int column);

/* Sets the kind, rank and shape that the array's rows are stored with. */
void weir_array_describe(const weir_array_file *array, weir_schema *schema);
/* Fails unless it holds numbers in rows like the schema's. `whose` ends the sentence "..., but
 * WHOSE are 28x28x1". */
weir_status weir_array_check_rows(const weir_array_file *array, const weir_schema *schema,
                                  const char *whose, weir_error *err);
/* A notice, if its axes are or may be other than height, width and channels. */
void weir_array_tell_axes(const weir_array_file *array, const weir_context *context);

/* signal.c: reads a first batch into `values` (batch_rows, row_values) to tell. If they
 * `may_be_padded`, a step of NaN makes them signals. */
weir_status weir_array_holds_signals(weir_array_file *array, float *values, int batch_rows,
                                     bool may_be_padded, bool *signals, weir_error *err);

/* reorder.c: weir_array_next, for Fortran order and for channels first. */
bool weir_reorder_is_needed(const weir_array_file *array);
size_t weir_reorder_bytes(const weir_array_file *array);
weir_status weir_reorder_next(weir_array_file *array, int rows, weir_error *err);
void weir_reorder_close(weir_array_file *array);

/* store.c and rows.c: the two ways in. */
weir_status weir_array_store(weir_sink *sink, weir_error *err);
weir_status weir_array_rows_open(weir_rows **rows, weir_input *input,
                                 const weir_rows_request *request,
                                 const weir_source_options *reading, const weir_context *context,
                                 weir_error *err);

/* npz.c: the arrays of an archive. */
bool weir_npz_recognise(const weir_input *input);

/* Turns an archive into its array of rows. `labels` is NULL if none are wanted. Otherwise it comes
 * as the value of --labels, and changes only if the labels turn out to be in this same archive. */
weir_status weir_npz_choose_rows(weir_npz_chooser *chooser, weir_input *source, const char **labels,
                                 weir_error *err);
/* Turns an archive that --labels names into its array of labels. */
weir_status weir_npz_choose_labels(weir_npz_chooser *chooser, weir_input *labels, weir_error *err);

#endif
