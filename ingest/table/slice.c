#include "ingest/table/slice.h"

#include <inttypes.h>
#include <math.h>

#include "ingest/table/float.h"

enum { DAY_SECONDS = 86400 };

weir_cell weir_slice_cell(weir_cursor *cursor) {
    const weir_slice_shape shape = weir_slice_shape_of(cursor->end);
    const char *start = cursor->end - shape.length;
    ptrdiff_t index = cursor->at - start, last = (ptrdiff_t)(shape.columns - 1) * shape.stride;
    const weir_slot *slot = (const weir_slot *)(start + weir_slice_slots_at(shape)) + index;
    uint8_t type = (uint8_t)*cursor->at;
    cursor->row_ended = index >= last;
    cursor->lines += cursor->row_ended;
    cursor->at += cursor->row_ended ? 1 - last : shape.stride;
    if (type > WEIR_CELL_DECIMAL)
        return (weir_cell){(const char *)slot, sizeof *slot, .type = type};
    return (weir_cell){start + slot->text.offset, slot->text.length, .type = type};
}

bool weir_slice_find_row(weir_cursor *cursor) {
    if (cursor->at == cursor->end) return false;
    const weir_slice_shape shape = weir_slice_shape_of(cursor->end);
    cursor->row_ended = false;
    return cursor->at - (cursor->end - shape.length) < shape.rows;
}

static weir_slot slot_of(weir_cell cell) { return *(const weir_slot *)cell.text; }

static int64_t ticks_per_second(weir_cell cell) {
    static const int64_t ticks[] = {1, 1000, 1000000, 1000000000};
    return ticks[cell.type / WEIR_CELL_FINER];
}

typedef struct moment {
    int64_t day;
    int second, nanosecond;
} moment;

static moment moment_of(weir_cell cell) {
    int64_t ticks = slot_of(cell).whole, rate = ticks_per_second(cell);
    int64_t day = ticks / (DAY_SECONDS * rate), rest = ticks % (DAY_SECONDS * rate);
    if (rest < 0) day--, rest += DAY_SECONDS * rate;
    return (moment){day, (int)(rest / rate), (int)(rest % rate * (1000000000 / rate))};
}

static double days_of(moment at) {
    return (double)at.day + (at.second + at.nanosecond / 1e9) / DAY_SECONDS;
}

static weir_value fraction(double number, weir_notation notation) {
    if (isnan(number)) return (weir_value){WEIR_FORM_MISSING, NAN};
    bool is_huge = fabs(number) >= 0x1.FFFFFFp127; /* It would round to infinity. */
    return (weir_value){is_huge ? WEIR_FORM_HUGE : weir_fraction_form(notation), number};
}

weir_value weir_typed_value(weir_cell cell, weir_notation notation) {
    double number = NAN;
    switch (cell.type % WEIR_CELL_FINER) {
    case WEIR_CELL_DECIMAL:
        weir_float_read(cell.text, cell.text + cell.length, '.', &number);
        if (memchr(cell.text, '.', cell.length) || fabs(number) > 1e38)
            return fraction(number, notation);
        return (weir_value){WEIR_FORM_PLAIN, number};
    case WEIR_CELL_SIGNED: return (weir_value){WEIR_FORM_PLAIN, (double)slot_of(cell).whole};
    case WEIR_CELL_UNSIGNED:
        return (weir_value){WEIR_FORM_PLAIN, (double)(uint64_t)slot_of(cell).whole};
    case WEIR_CELL_DOUBLE:
    case WEIR_CELL_SINGLE: return fraction(slot_of(cell).real, notation);
    case WEIR_CELL_BOOLEAN: return (weir_value){WEIR_FORM_BOOLEAN, (double)slot_of(cell).whole};
    case WEIR_CELL_DAY: return (weir_value){WEIR_FORM_DATE, (double)slot_of(cell).whole};
    case WEIR_CELL_TIMESTAMP:
    case WEIR_CELL_INSTANT: return (weir_value){WEIR_FORM_DATE, days_of(moment_of(cell))};
    case WEIR_CELL_CLOCK: return (weir_value){WEIR_FORM_TIME, days_of(moment_of(cell))};
    case WEIR_CELL_DURATION:
        return fraction((double)slot_of(cell).whole / (double)ticks_per_second(cell), notation);
    default: return (weir_value){WEIR_FORM_MISSING, NAN};
    }
}

/* Ids and classes come this way in every row, and printf is slow. */
static weir_cell spell_whole(uint64_t size, bool negative, bool with_point, weir_phrase *room) {
    char *end = room->text + sizeof room->text, *at = end;
    if (with_point) *--at = '0', *--at = '.';
    do *--at = (char)('0' + size % 10);
    while (size /= 10);
    if (negative) *--at = '-';
    return (weir_cell){at, end - at};
}

static weir_cell spell_real(double number, bool single, weir_phrase *room) {
    if (isnan(number)) return (weir_cell){""};
    if (number == trunc(number) && fabs(number) < 1e16)
        return spell_whole((uint64_t)fabs(number), signbit(number), true, room);
    *room = single ? weir_float_text((float)number) : weir_double_text(number);
    return (weir_cell){room->text, strlen(room->text)};
}

/* Returns the length. */
static int spell_day(int64_t day, weir_phrase *room) {
    const weir_date date = weir_date_of(day);
    return snprintf(room->text, sizeof room->text, "%04" PRId64 "-%02d-%02d", date.year, date.month,
                    date.day);
}

static weir_cell spell_moment(weir_cell cell, weir_phrase *room) {
    const moment at = moment_of(cell);
    const int kind = cell.type % WEIR_CELL_FINER, size = sizeof room->text;
    int length = kind == WEIR_CELL_CLOCK ? 0 : spell_day(at.day, room);
    length += snprintf(room->text + length, size - length, "%s%02d:%02d:%02d", length ? " " : "",
                       at.second / 3600, at.second / 60 % 60, at.second % 60);
    bool is_fine = at.nanosecond % 1000 != 0;
    if (at.nanosecond)
        length += snprintf(room->text + length, size - length, ".%0*d", is_fine ? 9 : 6,
                           is_fine ? at.nanosecond : at.nanosecond / 1000);
    if (kind == WEIR_CELL_INSTANT) length += snprintf(room->text + length, size - length, "+00:00");
    return (weir_cell){room->text, length};
}

weir_cell weir_typed_text(weir_cell cell, weir_phrase *room) {
    if (cell.type == WEIR_CELL_DECIMAL) return (weir_cell){cell.text, cell.length};
    const weir_slot slot = slot_of(cell);
    const uint64_t bits = (uint64_t)slot.whole;
    switch (cell.type % WEIR_CELL_FINER) {
    case WEIR_CELL_SIGNED:
        return spell_whole(slot.whole < 0 ? -bits : bits, slot.whole < 0, false, room);
    case WEIR_CELL_UNSIGNED: return spell_whole(bits, false, false, room);
    case WEIR_CELL_DOUBLE: return spell_real(slot.real, false, room);
    case WEIR_CELL_SINGLE: return spell_real(slot.real, true, room);
    case WEIR_CELL_BOOLEAN: return bits ? (weir_cell){"True", 4} : (weir_cell){"False", 5};
    case WEIR_CELL_DAY: return (weir_cell){room->text, spell_day(slot.whole, room)};
    case WEIR_CELL_TIMESTAMP:
    case WEIR_CELL_INSTANT:
    case WEIR_CELL_CLOCK: return spell_moment(cell, room);
    case WEIR_CELL_DURATION:
        return spell_real(weir_typed_value(cell, (weir_notation){0}).number, false, room);
    default: return (weir_cell){""};
    }
}

weir_cell weir_typed_name(weir_cell cell, weir_phrase *room) {
    if (cell.type % WEIR_CELL_FINER != WEIR_CELL_TIMESTAMP) return weir_typed_text(cell, room);
    const moment at = moment_of(cell);
    if (at.second || at.nanosecond) return spell_moment(cell, room);
    return (weir_cell){room->text, spell_day(at.day, room)};
}

static bool is_missing(weir_cell text, const weir_list *marks) {
    return weir_value_of(text, (weir_notation){0}, marks).form == WEIR_FORM_MISSING;
}

/* Dates and times are slow to spell, so they wait for a mark that could be one. */
bool weir_typed_is_marked(weir_cell cell, const weir_list *marks) {
    const int kind = cell.type % WEIR_CELL_FINER;
    bool is_moment = kind >= WEIR_CELL_DAY && kind <= WEIR_CELL_CLOCK, may_be = false;
    for (int i = 0; i < marks->count; i++)
        may_be |= !is_moment || (weir_is_digit(*marks->items[i]) && strpbrk(marks->items[i], "-:"));
    weir_phrase room;
    return may_be && (is_missing(weir_typed_text(cell, &room), marks) ||
                      (is_moment && is_missing(weir_typed_name(cell, &room), marks)));
}
