#include "ingest/element.h"

#include "base/error.h"
#include "base/half.h"

/* `exact` is a type that holds every value of `stored`, and `read` leads from one to the other. */
#define DEFINE_NUMBER(name, stored, exact, read)                                                   \
    static int64_t narrow_##name(const void *elements, size_t count, float *restrict values) {     \
        int64_t rounded = 0;                                                                       \
        for (size_t i = 0; i < count; i++) {                                                       \
            exact value = read(((const stored *)elements)[i]);                                     \
            values[i] = (float)value;                                                              \
            rounded += (values[i] != value) & (value == value);                                    \
        }                                                                                          \
        return rounded;                                                                            \
    }                                                                                              \
    static long double value_##name(const void *elements, size_t index) {                          \
        return read(((const stored *)elements)[index]);                                            \
    }

DEFINE_NUMBER(boolean, uint8_t, float, (bool))
DEFINE_NUMBER(uint8, uint8_t, float, )
DEFINE_NUMBER(uint16, uint16_t, float, )
DEFINE_NUMBER(uint32, uint32_t, double, )
DEFINE_NUMBER(uint64, uint64_t, long double, )
DEFINE_NUMBER(int8, int8_t, float, )
DEFINE_NUMBER(int16, int16_t, float, )
DEFINE_NUMBER(int32, int32_t, double, )
DEFINE_NUMBER(int64, int64_t, long double, )
DEFINE_NUMBER(float16, uint16_t, float, weir_half_value)
DEFINE_NUMBER(float32, float, float, )
DEFINE_NUMBER(float64, double, double, )
DEFINE_NUMBER(longdouble, long double, long double, )

typedef struct number_type {
    weir_element_kind kind;
    int bytes;
    int64_t (*narrow)(const void *elements, size_t count, float *values);
    long double (*value)(const void *elements, size_t index);
} number_type;

#define NUMBER(kind, bytes, name)                                                                  \
    { WEIR_ELEMENT_##kind, bytes, narrow_##name, value_##name }

static const number_type number_types[] = {
    NUMBER(BOOL, 1, boolean),
    NUMBER(UNSIGNED, 1, uint8),
    NUMBER(UNSIGNED, 2, uint16),
    NUMBER(UNSIGNED, 4, uint32),
    NUMBER(UNSIGNED, 8, uint64),
    NUMBER(SIGNED, 1, int8),
    NUMBER(SIGNED, 2, int16),
    NUMBER(SIGNED, 4, int32),
    NUMBER(SIGNED, 8, int64),
    NUMBER(FLOAT, 2, float16),
    NUMBER(FLOAT, 4, float32),
    NUMBER(FLOAT, 8, float64),
    NUMBER(FLOAT, sizeof(long double), longdouble),
};

static const number_type *type_of(weir_element element) {
    for (int i = 0; i < WEIR_COUNT(number_types); i++)
        if (number_types[i].kind == element.kind && number_types[i].bytes == element.bytes)
            return &number_types[i];
    return NULL;
}

bool weir_element_is_known(weir_element element) {
    return weir_element_is_text(element) || type_of(element);
}

weir_phrase weir_element_name(weir_element element) {
    static const char *const kinds[] = {"bool", "uint", "int", "float", "text", "text"};
    bool is_sized = element.kind != WEIR_ELEMENT_BOOL && !weir_element_is_text(element);
    return weir_phrase_of(is_sized ? "%s%d" : "%s", kinds[element.kind], 8 * element.bytes);
}

void weir_elements_swap(weir_element element, void *elements, size_t count) {
    if (!element.big_endian || element.kind == WEIR_ELEMENT_BYTES) return;
    size_t word_bytes = element.kind == WEIR_ELEMENT_UTF32 ? 4 : element.bytes;
    size_t words = count * element.bytes / word_bytes;
    uint16_t *two = elements;
    uint32_t *four = elements;
    uint64_t *eight = elements;
    for (size_t i = 0; word_bytes == 2 && i < words; i++) two[i] = __builtin_bswap16(two[i]);
    for (size_t i = 0; word_bytes == 4 && i < words; i++) four[i] = __builtin_bswap32(four[i]);
    for (size_t i = 0; word_bytes == 8 && i < words; i++) eight[i] = __builtin_bswap64(eight[i]);
    for (size_t i = 0; word_bytes == 16 && i < 2 * words; i += 2) {
        uint64_t first = eight[i];
        eight[i] = __builtin_bswap64(eight[i + 1]);
        eight[i + 1] = __builtin_bswap64(first);
    }
}

int64_t weir_elements_narrow(weir_element element, const void *elements, size_t count,
                             float *values) {
    return type_of(element)->narrow(elements, count, values);
}

int64_t weir_elements_narrow_less(weir_element element, const void *elements, size_t count,
                                  const double *offsets, size_t width, float *values) {
    const number_type *type = type_of(element);
    int64_t rounded = type->narrow(elements, count, values);
    for (size_t column = 0; column < width; column++)
        for (size_t i = column; offsets[column] != 0 && i < count; i += width) {
            long double value = type->value(elements, i), rest = value - offsets[column];
            rounded -= values[i] != value;
            values[i] = (float)rest;
            rounded += values[i] != rest;
        }
    return rounded;
}

long double weir_element_value(weir_element element, const void *elements, size_t index) {
    return type_of(element)->value(elements, index);
}
