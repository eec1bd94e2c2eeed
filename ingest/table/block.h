/* A stretch of text to rows of floats: the job that runs on every core. It reads the table and
 * writes only to itself, so a category that the table does not know yet is left as a placeholder
 * for the thread that owns the table. */
#ifndef WEIR_INGEST_TABLE_BLOCK_H
#define WEIR_INGEST_TABLE_BLOCK_H

#include "ingest/table/table.h"

/* Where one column of a file goes. */
typedef struct weir_mapped_column {
    int field; /* -1 if the column is not read. */
    int at, stride;
    char decimal;        /* Set if a plain number can go straight to its place. */
    char marked_decimal; /* Set instead if it must first be compared with the numbers in --na. */
    bool hashes_plainly; /* The hash of a plain number can go straight there. */
    double offset;
} weir_mapped_column;

/* The same for all of a file's columns. */
typedef struct weir_column_map {
    const weir_table *table;
    char delimiter;
    int count;
    weir_mapped_column *columns;
    int group_column;    /* -1 if there is none. */
    int time_field;      /* The one whose values go into the keys, or -1. */
    int histogram_field; /* The target whose values tell the task, or -1. */
    const weir_layout *layout;
    weir_sentinels marks; /* The numbers in --na. */
    bool has_more_marks;  /* Than those can hold. */
} weir_column_map;

/* Where a field's first cell of a form worth quoting starts. */
typedef struct weir_note {
    int offset, line, column;
    weir_form form;
} weir_note;

typedef enum weir_fault {
    WEIR_FAULT_NONE,
    WEIR_FAULT_RAGGED, /* These two can be skipped, but this one not in prediction. */
    WEIR_FAULT_TOTAL,
    WEIR_FAULT_BYTES,
    WEIR_FAULT_QUOTE,
    WEIR_FAULT_LENGTH,
    WEIR_FAULT_TYPE, /* Of a slice. `fault_cells` is its column. */
} weir_fault;

static inline bool weir_fault_is_skipped(const weir_table *table, weir_fault fault) {
    return table->reading->skip_bad &&
           (fault == WEIR_FAULT_TOTAL || (fault == WEIR_FAULT_RAGGED && !table->predicting));
}

typedef struct weir_block {
    weir_job job;
    const weir_column_map *map;
    weir_stretch stretch;
    char *text;          /* (WEIR_STRETCH_BYTES): room for the stretch, unless it is a long row. */
    float *values;       /* Laid out by the fields' `at` and `stride`. */
    weir_tally *tallies; /* (fields) */
    uint32_t *groups;    /* (rows), if there is a column of groups. */
    int *group_cells;    /* (rows), if the table is timed too: where each one's cell starts. */
    double *times;       /* (rows): the values of `time_field`, unrounded. */
    int *places;         /* (rows): where each was among `source_rows`. */
    int source_rows;     /* All but blank lines, whether they are kept or not. */
    double *samples;     /* (sample_count, fields): the tallies' `last` after evenly spaced rows. */
    int sample_count, sample_capacity;
    double *labels; /* (rows): the values of `histogram_field`, as they were written. */
    weir_note *notes;
    int note_count;
    int lines, rows, spoilt_rows, ragged_rows, total_rows, untargeted_rows, empty_rows, ruling_rows;
    int comment_rows, comment_line; /* Footnotes count too. The line is the first one's. */
    bool has_placeholders;
    weir_fault fault; /* The one that ended the block, or else the first that was skipped. */
    int fault_line, fault_cells;
} weir_block;

size_t weir_block_bytes(int fields);
size_t weir_block_time_bytes(int fields); /* What a timed table's takes on top of that. */
weir_status weir_block_init(weir_block *block, const weir_column_map *map, weir_error *err);
void weir_block_free(weir_block *block);

/* (rows, target_count), or NULL without targets. The features start at `values`. */
float *weir_block_targets(const weir_block *block);

/* What reading text shares with reading a slice. The first is false if the cell spoils its row, and
 * the second if the block can go no further. */
bool weir_block_read_cell(weir_block *block, weir_cursor *cursor, int column, float *value_place);
bool weir_block_meet_fault(weir_block *block, weir_fault fault, int line, int cells);
bool weir_block_has_targets(const weir_block *block, int row);
/* Notes the time of a row whose cell has just been read, into a tally whose `last` was NaN. */
void weir_block_note_time(weir_block *block, int row);
/* Whether a row of text is a comment. In a timed table, that takes no place among the rows. */
bool weir_block_is_comment(const weir_block *block, weir_cursor row);
/* Whether the cell is a word for "total" that no training row had. */
bool weir_block_says_total(const weir_block *block, int column, weir_cell cell);
/* A hash of a group's name under its one spelling, or 0 if that is missing. */
uint32_t weir_group_of(const weir_table *table, weir_cell cell);
/* Fills `names` (count) for the rows from `first` on, of a timed table that has groups. */
void weir_block_name_series(const weir_block *block, int first, int count, weir_series_name *names);

static inline bool weir_block_keeps_row(const weir_block *block, bool sound, bool targeted) {
    const weir_table *table = block->map->table;
    return table->predicting || (sound && (targeted || table->has_time));
}

static inline weir_cursor weir_block_cursor(const weir_block *block, int offset) {
    const weir_stretch *stretch = &block->stretch;
    return (weir_cursor){
        stretch->text + offset, stretch->text + stretch->length, block->map->delimiter,
        .counts_blank_lines = block->map->count == 1 && block->map->table->has_time};
}

/* Codes are never negative, so a placeholder is: it says where its cell starts. */
static inline float weir_placeholder_of(int offset) { return (float)(-1 - offset); }
static inline int weir_placeholder_offset(float value) { return -1 - (int)value; }

/* A category's name: its text, but one spelling for TRUE and true, and for 3.0 and 3. Returns the
 * length, which is above WEIR_LONGEST_CATEGORY_BYTES if the name was cut. */
enum { WEIR_CATEGORY_CAPACITY = WEIR_LONGEST_CATEGORY_BYTES + 2 };
size_t weir_category_name(const weir_field *field, weir_cell cell, weir_value value,
                          char name[WEIR_CATEGORY_CAPACITY]);

#endif
