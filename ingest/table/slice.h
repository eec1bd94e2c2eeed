/* A slice is some rows of a columnar source, laid out as a table's stretch. Its cells keep their
 * types, and a cursor whose delimiter is WEIR_SLICED walks them as it would walk text.
 *
 *     types (columns, stride) bytes | slots (columns, stride) | text | weir_slice_shape
 *
 * A slice holds no pointers and no byte that is unset, so it can be copied, spooled and hashed. */
#ifndef WEIR_INGEST_TABLE_SLICE_H
#define WEIR_INGEST_TABLE_SLICE_H

#include <string.h>

#include "base/text.h"
#include "ingest/table/form.h"

/* A cell's `type` is one of these, plus WEIR_CELL_FINER for each step from seconds to ms, us, ns.
 */
typedef enum weir_cell_kind {
    WEIR_CELL_TEXT,    /* A null is text of no length. */
    WEIR_CELL_DECIMAL, /* Its digits, in the text. */
    WEIR_CELL_SIGNED,
    WEIR_CELL_UNSIGNED, /* Only above INT64_MAX. */
    WEIR_CELL_DOUBLE,
    WEIR_CELL_SINGLE, /* Held as a double. */
    WEIR_CELL_BOOLEAN,
    WEIR_CELL_DAY,       /* Days since 1970. */
    WEIR_CELL_TIMESTAMP, /* Ticks since 1970, with no zone. */
    WEIR_CELL_INSTANT,   /* Likewise, in UTC. */
    WEIR_CELL_CLOCK,     /* Ticks since midnight. */
    WEIR_CELL_DURATION,
    WEIR_CELL_OPAQUE, /* A list, a struct, or bytes that are not text. */
    WEIR_CELL_FINER = 16
} weir_cell_kind;

typedef union weir_slot {
    double real;
    int64_t whole;
    struct {
        uint32_t offset, length; /* From the start of the slice. */
    } text;
} weir_slot;

typedef struct weir_slice_shape {
    int rows, stride, columns;
    int length;   /* Of the whole slice, in bytes. */
    int is_first; /* Of its source. A bool would leave bytes unset. */
} weir_slice_shape;

static inline size_t weir_slice_slots_at(weir_slice_shape shape) {
    size_t cells = (size_t)shape.columns * shape.stride;
    return (cells + sizeof(weir_slot) - 1) / sizeof(weir_slot) * sizeof(weir_slot);
}

static inline size_t weir_slice_text_at(weir_slice_shape shape) {
    return weir_slice_slots_at(shape) + (size_t)shape.columns * shape.stride * sizeof(weir_slot);
}

/* Of the slice that ends at `end`. */
static inline weir_slice_shape weir_slice_shape_of(const char *end) {
    weir_slice_shape shape;
    memcpy(&shape, end - sizeof shape, sizeof shape);
    return shape;
}

/* weir_cursor_raw_cell and weir_cursor_find_row, for a cursor that is at a cell's type. */
weir_cell weir_slice_cell(weir_cursor *cursor);
bool weir_slice_find_row(weir_cursor *cursor);

/* These are for a cell whose type is not text. */
weir_value weir_typed_value(weir_cell cell, weir_notation notation);
/* The cell as a CSV file would have it, which may lie in `room`. */
weir_cell weir_typed_text(weir_cell cell, weir_phrase *room);
/* The same, but a midnight is its day, since pandas has no other way to hold a date. */
weir_cell weir_typed_name(weir_cell cell, weir_phrase *room);
/* Whether its text would be one of these marks of a missing cell. */
bool weir_typed_is_marked(weir_cell cell, const weir_list *marks);

/* The form of a float or a decimal. It says that the table's decimal mark is a point, as its text
 * would, unless the mark is settled as a comma. */
static inline weir_form weir_fraction_form(weir_notation notation) {
    return notation.decimal_comma ? WEIR_FORM_PLAIN : WEIR_FORM_POINT;
}

#endif
