#include "ingest/table/arrow.h"

#include <stdlib.h>

#include "base/half.h"
#include "base/json.h"
#include "ingest/table/reader.h"

enum {
    MS = WEIR_CELL_FINER,
    US = 2 * WEIR_CELL_FINER,
    NS = 3 * WEIR_CELL_FINER,
    MOST_DECIMAL_DIGITS = 77, /* Of 256 bits. */
    LONGEST_HEX_BYTES = 64,
    INLINE_VIEW_BYTES = 12,
};

/* ---- Schemas -------------------------------------------------------------------------------- */

/* "d:PRECISION,SCALE[,BITS]", after its colon. */
static weir_arrow_type decimal_of(const char *text) {
    long numbers[] = {0, 0, 128};
    int count = 0;
    for (char *end = NULL; count < 3 && (count == 0 || *text++ == ','); text = end) {
        numbers[count++] = strtol(text, &end, 10);
        if (end == text) return (weir_arrow_type){0};
    }
    long scale = numbers[1], bits = numbers[2];
    if (count < 2 || scale < -MOST_DECIMAL_DIGITS || scale > MOST_DECIMAL_DIGITS ||
        (bits != 32 && bits != 64 && bits != 128 && bits != 256))
        return (weir_arrow_type){0};
    return (weir_arrow_type){WEIR_STORAGE_DECIMAL, (int)bits / 8, WEIR_CELL_DECIMAL, (int)scale};
}

weir_arrow_type weir_arrow_type_of(const char *format) {
    static const struct {
        const char *format;
        weir_arrow_type type;
    } known[] = {
        {"n", {WEIR_STORAGE_NULLS}},
        {"b", {WEIR_STORAGE_BITS, 0, WEIR_CELL_BOOLEAN}},
        {"c", {WEIR_STORAGE_SIGNED, 1, WEIR_CELL_SIGNED}},
        {"s", {WEIR_STORAGE_SIGNED, 2, WEIR_CELL_SIGNED}},
        {"i", {WEIR_STORAGE_SIGNED, 4, WEIR_CELL_SIGNED}},
        {"l", {WEIR_STORAGE_SIGNED, 8, WEIR_CELL_SIGNED}},
        {"C", {WEIR_STORAGE_UNSIGNED, 1, WEIR_CELL_SIGNED}},
        {"S", {WEIR_STORAGE_UNSIGNED, 2, WEIR_CELL_SIGNED}},
        {"I", {WEIR_STORAGE_UNSIGNED, 4, WEIR_CELL_SIGNED}},
        {"L", {WEIR_STORAGE_UNSIGNED, 8, WEIR_CELL_SIGNED}},
        {"e", {WEIR_STORAGE_FLOAT, 2, WEIR_CELL_SINGLE}},
        {"f", {WEIR_STORAGE_FLOAT, 4, WEIR_CELL_SINGLE}},
        {"g", {WEIR_STORAGE_FLOAT, 8, WEIR_CELL_DOUBLE}},
        {"u", {WEIR_STORAGE_OFFSETS, 4}},
        {"z", {WEIR_STORAGE_OFFSETS, 4}}, /* Hive and Impala write text as bytes. */
        {"U", {WEIR_STORAGE_OFFSETS, 8}},
        {"Z", {WEIR_STORAGE_OFFSETS, 8}},
        {"vu", {WEIR_STORAGE_VIEWS, 16}},
        {"vz", {WEIR_STORAGE_VIEWS, 16}},
        {"tdD", {WEIR_STORAGE_SIGNED, 4, WEIR_CELL_DAY}},
        {"tdm", {WEIR_STORAGE_SIGNED, 8, WEIR_CELL_TIMESTAMP + MS}},
        {"tts", {WEIR_STORAGE_SIGNED, 4, WEIR_CELL_CLOCK}},
        {"ttm", {WEIR_STORAGE_SIGNED, 4, WEIR_CELL_CLOCK + MS}},
        {"ttu", {WEIR_STORAGE_SIGNED, 8, WEIR_CELL_CLOCK + US}},
        {"ttn", {WEIR_STORAGE_SIGNED, 8, WEIR_CELL_CLOCK + NS}},
        {"tDs", {WEIR_STORAGE_SIGNED, 8, WEIR_CELL_DURATION}},
        {"tDm", {WEIR_STORAGE_SIGNED, 8, WEIR_CELL_DURATION + MS}},
        {"tDu", {WEIR_STORAGE_SIGNED, 8, WEIR_CELL_DURATION + US}},
        {"tDn", {WEIR_STORAGE_SIGNED, 8, WEIR_CELL_DURATION + NS}},
        {"_pli128", {WEIR_STORAGE_DECIMAL, 16, WEIR_CELL_DECIMAL}}, /* Polars' Int128. */
    };
    static const char units[] = "smun";
    for (int i = 0; i < WEIR_COUNT(known); i++)
        if (strcmp(format, known[i].format) == 0) return known[i].type;
    if (strncmp(format, "d:", 2) == 0) return decimal_of(format + 2);
    long width = strncmp(format, "w:", 2) == 0 ? strtol(format + 2, NULL, 10) : 0;
    if (width > 0 && width <= LONGEST_HEX_BYTES)
        return (weir_arrow_type){WEIR_STORAGE_FIXED_BYTES, (int)width};
    const char *unit = strncmp(format, "ts", 2) == 0 && format[2] ? strchr(units, format[2]) : NULL;
    if (!unit || format[3] != ':') return (weir_arrow_type){0};
    int kind =
        format[4] ? WEIR_CELL_INSTANT : WEIR_CELL_TIMESTAMP; /* With a zone, ticks are UTC. */
    return (weir_arrow_type){WEIR_STORAGE_SIGNED, 8, kind + (int)(unit - units) * WEIR_CELL_FINER};
}

weir_arrow_column weir_arrow_column_of(const struct ArrowSchema *field, int child) {
    const weir_arrow_type own = weir_arrow_type_of(field->format);
    if (!field->dictionary) return (weir_arrow_column){own, .child = child};
    if (own.cell_type != WEIR_CELL_SIGNED || field->dictionary->dictionary)
        return (weir_arrow_column){.child = child};
    return (weir_arrow_column){weir_arrow_type_of(field->dictionary->format), own, .child = child};
}

/* Metadata is a count, and then keys and values that each follow their length. */
static size_t take_length(const char **at) {
    int32_t length = 0;
    memcpy(&length, *at, sizeof length);
    *at += sizeof length;
    return (size_t)WEIR_MAX(length, 0);
}

static weir_cell find_metadata(const char *at, const char *key) {
    for (size_t pairs = at ? take_length(&at) : 0; pairs > 0; pairs--) {
        weir_cell pair[2];
        for (int i = 0; i < 2; at += pair[i++].length) {
            size_t length = take_length(&at);
            pair[i] = (weir_cell){at, length};
        }
        if (weir_cell_is(pair[0], key)) return pair[1];
    }
    return (weir_cell){0};
}

weir_status weir_arrow_list_categorical(const char *metadata, weir_dictionary *names,
                                        weir_error *err) {
    const weir_cell text = find_metadata(metadata, "pandas");
    if (!text.text || !memmem(text.text, text.length, "categorical", strlen("categorical")))
        return WEIR_OK;
    json_t *json = NULL;
    weir_status status = weir_json_parse(text.text, text.length, &json, err);
    const json_t *columns = json_object_get(json, "columns");
    for (size_t i = 0; status == WEIR_OK && i < json_array_size(columns); i++) {
        const char *name = weir_json_text_at(json_array_get(columns, i), "field_name");
        const char *type = weir_json_text_at(json_array_get(columns, i), "pandas_type");
        if (name && type && strcmp(type, "categorical") == 0)
            status = weir_dictionary_add(names, name, strlen(name), NULL, err);
    }
    json_decref(json);
    return status;
}

/* ---- Values. Buffers need not be aligned. ---------------------------------------------------- */

#define LOAD(type, values, at)                                                                     \
    (*(type *)memcpy(&(type){0}, (const char *)(values) + (at) * sizeof(type), sizeof(type)))

static bool bit_at(const uint8_t *bits, int64_t at) { return bits[at / 8] >> (at % 8) & 1; }

static bool has_nulls(const struct ArrowArray *array) {
    return array->null_count != 0 && array->buffers[0];
}

static inline int64_t whole_at(weir_arrow_type type, const void *values, int64_t at) {
    bool is_signed = type.storage != WEIR_STORAGE_UNSIGNED;
    switch (type.width_bytes) {
    case 1: return is_signed ? LOAD(int8_t, values, at) : LOAD(uint8_t, values, at);
    case 2: return is_signed ? LOAD(int16_t, values, at) : LOAD(uint16_t, values, at);
    case 4: return is_signed ? LOAD(int32_t, values, at) : (int64_t)LOAD(uint32_t, values, at);
    default: return LOAD(int64_t, values, at);
    }
}

/* Of a type that takes no room in the text. Returns the cell's type. */
static inline int put_number(weir_arrow_type type, const void *values, int64_t at,
                             weir_slot *slot) {
    if (type.storage == WEIR_STORAGE_BITS)
        slot->whole = bit_at(values, at);
    else if (type.storage != WEIR_STORAGE_FLOAT || type.width_bytes == sizeof(double))
        slot->whole = whole_at(type, values, at);
    else if (type.width_bytes == sizeof(float))
        slot->real = LOAD(float, values, at);
    else
        slot->real = weir_half_value(LOAD(uint16_t, values, at));
    bool is_vast = type.storage == WEIR_STORAGE_UNSIGNED && slot->whole < 0;
    return is_vast ? WEIR_CELL_UNSIGNED : type.cell_type;
}

typedef struct spelling {
    char text[2 * MOST_DECIMAL_DIGITS + 4];
} spelling;

/* Digits are what rounds exactly to a double, and what names an id of 38 of them. */
static weir_cell spell_decimal(weir_arrow_type type, const char *value, spelling *room) {
    uint32_t limbs[8] = {0}; /* Least significant first, in two's complement. */
    int count = type.width_bytes / (int)sizeof *limbs;
    memcpy(limbs, value, type.width_bytes);
    const bool negative = limbs[count - 1] >> 31;
    for (int i = 0, carry = 1; negative && i < count; i++) {
        limbs[i] = ~limbs[i] + carry;
        carry &= limbs[i] == 0;
    }
    char *end = room->text + sizeof room->text, *at = end;
    for (int zeros = -type.scale; zeros > 0; zeros--) *--at = '0';
    for (int digits = 0; count > 0 || digits <= type.scale; digits++) {
        if (digits > 0 && digits == type.scale) *--at = '.';
        uint64_t rest = 0;
        for (int i = count - 1; i >= 0; rest %= 10, i--) {
            rest = rest << 32 | limbs[i];
            limbs[i] = (uint32_t)(rest / 10);
        }
        *--at = (char)('0' + rest);
        while (count > 0 && limbs[count - 1] == 0) count--;
    }
    if (negative) *--at = '-';
    return (weir_cell){at, end - at, .type = WEIR_CELL_DECIMAL};
}

/* Such bytes are mostly UUIDs and hashes, which may well name groups. */
static weir_cell spell_bytes(const uint8_t *bytes, size_t count, spelling *room) {
    for (size_t i = 0; i < 2 * count; i++)
        room->text[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return (weir_cell){room->text, 2 * count};
}

static weir_cell text_at(weir_arrow_type type, const struct ArrowArray *array, int64_t at,
                         spelling *room) {
    const char *values = array->buffers[1], *value = values + at * type.width_bytes;
    if (type.storage == WEIR_STORAGE_DECIMAL) return spell_decimal(type, value, room);
    if (type.storage == WEIR_STORAGE_FIXED_BYTES)
        return spell_bytes((const uint8_t *)value, type.width_bytes, room);
    if (type.storage == WEIR_STORAGE_OFFSETS) {
        int64_t start = whole_at(type, values, at), length = whole_at(type, values, at + 1) - start;
        return length > 0 ? (weir_cell){(const char *)array->buffers[2] + start, length}
                          : (weir_cell){""};
    }
    /* A view is a length, and then the text itself or its prefix, buffer and offset. */
    size_t length = LOAD(uint32_t, value, 0);
    if (length <= INLINE_VIEW_BYTES) return (weir_cell){value + sizeof(uint32_t), length};
    const char *buffer = array->buffers[2 + LOAD(int32_t, value, 2)];
    return (weir_cell){buffer + LOAD(int32_t, value, 3), length};
}

/* ---- Slices --------------------------------------------------------------------------------- */

static weir_slot *slots_of(const weir_slice *slice) {
    return (weir_slot *)(slice->bytes + weir_slice_slots_at(slice->shape));
}

/* Text that there is no room for is only counted. */
static int put_text(weir_slice *slice, weir_cell cell, weir_slot *slot) {
    if (cell.length == 0) return WEIR_CELL_TEXT;
    if (weir_text_prefix(cell.text, cell.length) < cell.length) return WEIR_CELL_OPAQUE;
    size_t offset = slice->wanted_bytes;
    slice->wanted_bytes += cell.length;
    if (slice->wanted_bytes > slice->capacity_bytes) return WEIR_CELL_TEXT;
    memcpy(slice->bytes + offset, cell.text, cell.length);
    *slot = (weir_slot){.text = {(uint32_t)offset, (uint32_t)cell.length}};
    return cell.type;
}

/* Any cell of any column. Returns its type. */
static int put_cell(weir_slice *slice, const weir_arrow_column *column, int64_t row,
                    weir_slot *slot) {
    const weir_arrow_type type = column->type;
    slot->whole = 0;
    if (column->constant)
        return put_text(slice, (weir_cell){column->constant, strlen(column->constant)}, slot);
    if (type.storage == WEIR_STORAGE_NULLS) return WEIR_CELL_TEXT;
    if (type.storage == WEIR_STORAGE_OTHER) return WEIR_CELL_OPAQUE;
    const struct ArrowArray *array = column->array;
    int64_t at = array->offset + row;
    if (column->index_type.width_bytes) {
        if (has_nulls(array) && !bit_at(array->buffers[0], at)) return WEIR_CELL_TEXT;
        int64_t index = whole_at(column->index_type, array->buffers[1], at);
        array = array->dictionary;
        if (index < 0 || index >= array->length) return WEIR_CELL_OPAQUE;
        at = array->offset + index;
    }
    if (has_nulls(array) && !bit_at(array->buffers[0], at)) return WEIR_CELL_TEXT;
    if (type.storage < WEIR_STORAGE_DECIMAL) return put_number(type, array->buffers[1], at, slot);
    spelling room;
    return put_text(slice, text_at(type, array, at, &room), slot);
}

static bool is_plain(const weir_arrow_column *column) {
    return column->type.storage >= WEIR_STORAGE_BITS &&
           column->type.storage < WEIR_STORAGE_DECIMAL && !column->index_type.width_bytes;
}

/* Most cells of most tables, a column at a time. */
static void put_plain(const weir_arrow_column *column, int64_t first, int count, char *types,
                      weir_slot *slots) {
    const weir_arrow_type type = column->type;
    const struct ArrowArray *array = column->array;
    const char *values = array->buffers[1];
    first += array->offset;
    if (type.width_bytes == sizeof *slots && type.storage != WEIR_STORAGE_UNSIGNED) {
        memset(types, type.cell_type, count);
        memcpy(slots, values + first * sizeof *slots, count * sizeof *slots);
    } else if (type.storage == WEIR_STORAGE_FLOAT && type.width_bytes == sizeof(float)) {
        memset(types, type.cell_type, count);
        for (int row = 0; row < count; row++) slots[row].real = LOAD(float, values, first + row);
    } else {
        for (int row = 0; row < count; row++)
            types[row] = (char)put_number(type, values, first + row, &slots[row]);
    }
    for (int row = 0; has_nulls(array) && row < count; row++) {
        if (bit_at(array->buffers[0], first + row)) continue;
        types[row] = WEIR_CELL_TEXT;
        slots[row].whole = 0;
    }
}

/* The columns that are not plain, of which `other` is the first. */
static int put_rows(weir_slice *slice, const weir_arrow_column *columns, int other, int64_t first,
                    int count) {
    weir_slice_shape *shape = &slice->shape;
    weir_slot *slots = slots_of(slice);
    for (int row = 0; row < count; row++) {
        slice->wanted_bytes = shape->length;
        for (int i = other; i < shape->columns; i++) {
            size_t at = (size_t)i * shape->stride + shape->rows + row;
            if (!is_plain(&columns[i]))
                slice->bytes[at] = (char)put_cell(slice, &columns[i], first + row, &slots[at]);
        }
        if (slice->wanted_bytes > slice->capacity_bytes) return row;
        shape->length = (int)slice->wanted_bytes;
    }
    return count;
}

int weir_slice_add(weir_slice *slice, const weir_arrow_column *columns, int64_t first, int count) {
    weir_slice_shape *shape = &slice->shape;
    int other = 0;
    while (other < shape->columns && is_plain(&columns[other])) other++;
    if (other < shape->columns) count = put_rows(slice, columns, other, first, count);
    for (int i = 0; count > 0 && i < shape->columns; i++) {
        size_t at = (size_t)i * shape->stride + shape->rows;
        if (is_plain(&columns[i]))
            put_plain(&columns[i], first, count, slice->bytes + at, slots_of(slice) + at);
    }
    shape->rows += count;
    return count;
}

size_t weir_slice_finish(weir_slice *slice) {
    weir_slice_shape *shape = &slice->shape;
    size_t unused = shape->stride - shape->rows, cells = (size_t)shape->columns * shape->stride;
    for (size_t at = shape->rows; unused > 0 && at < cells; at += shape->stride) {
        memset(slice->bytes + at, 0, unused);
        memset(slots_of(slice) + at, 0, unused * sizeof(weir_slot));
    }
    memset(slice->bytes + cells, 0, weir_slice_slots_at(*shape) - cells);
    char *end = slice->bytes + shape->length;
    shape->length += (int)sizeof *shape;
    memcpy(end, shape, sizeof *shape);
    return shape->length;
}
