/* A dataset's chunks in order, for people: with the means to show a stored value as text. */
#ifndef WEIR_STORE_CURSOR_H
#define WEIR_STORE_CURSOR_H

#include "base/text.h"
#include "store/reader.h"

typedef struct weir_dataset_cursor {
    weir_dataset *dataset;
    weir_arena arena;
    weir_chunk_buffer chunk;
    int64_t next_chunk;
    int rows; /* In `chunk`; 0 at the end. */
} weir_dataset_cursor;

size_t weir_dataset_cursor_bytes(weir_dataset *dataset); /* With the pages that it maps. */
weir_status weir_dataset_cursor_open(weir_dataset_cursor *cursor, weir_dataset *dataset,
                                     weir_error *err);
weir_status weir_dataset_cursor_next(weir_dataset_cursor *cursor, weir_error *err);
void weir_dataset_cursor_close(weir_dataset_cursor *cursor); /* Accepts a zeroed one. */

/* The value in weir_schema_column(schema, column) of a row of the current chunk. Of targets for
 * each step it is the first. */
float weir_dataset_cursor_value(const weir_dataset_cursor *cursor, int row, int column);
const char *weir_dataset_cursor_name(const weir_dataset_cursor *cursor,
                                     int row); /* NULL if rows have none. */

/* The number with the fewest digits that would have been stored so: 0.1, not 0.10000000149. */
double weir_true_value(float stored, double offset);
/* Likewise the roundest date or time of day, in milliseconds. */
int64_t weir_true_milliseconds(float stored, double offset);
weir_phrase weir_milliseconds_text(int64_t since_1970, bool has_day); /* "2024-01-31 18:00" */
/* A category's name, an ISO date or a number; empty for NaN. The text may be in `room`. */
const char *weir_column_text(const weir_column *column, float value, weir_phrase *room);

#endif
