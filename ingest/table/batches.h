/* The Arrow batches of one source, from its first row to its last: a caller's stream, or one file
 * after another. Later files are matched to the first by the names of their columns. */
#ifndef WEIR_INGEST_TABLE_BATCHES_H
#define WEIR_INGEST_TABLE_BATCHES_H

#include "ingest/table/arrow.h"
#include "ingest/table/columnar_files.h"

typedef struct weir_batches {
    int column_count;
    char **names;               /* (column_count), as the source has them. */
    bool *categorical;          /* (column_count): its type says that it holds categories. */
    weir_arrow_column *columns; /* (column_count), of the current batch. */
    int64_t row, end_row;       /* The rows of that batch that are still unread. */
    weir_file_list files;
    size_t most_held_bytes; /* By the library that reads the files. */

    const char *name; /* Of the table or the current file, for messages. */
    const weir_file_reader *reader;
    size_t root_length;
    int next_file;
    weir_path partitions; /* Of the current file. Its constant columns point into this. */
    struct ArrowArrayStream stream;
    struct ArrowArray batch;
    int64_t child_count, held_bytes;
} weir_batches;

/* For a columnar input that was started. Close them even after a failure. */
weir_status weir_batches_open(weir_batches *batches, const weir_input *input, weir_error *err);
/* Moves on unless rows are still unread. After it, there are none only at the source's end. */
weir_status weir_batches_advance(weir_batches *batches, weir_error *err);
void weir_batches_close(weir_batches *batches);

#endif
