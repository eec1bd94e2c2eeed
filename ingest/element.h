/* The types of an array's values, and their way to float32. */
#ifndef WEIR_INGEST_ELEMENT_H
#define WEIR_INGEST_ELEMENT_H

#include "base/text.h"

typedef enum weir_element_kind {
    WEIR_ELEMENT_BOOL,
    WEIR_ELEMENT_UNSIGNED,
    WEIR_ELEMENT_SIGNED,
    WEIR_ELEMENT_FLOAT,
    WEIR_ELEMENT_BYTES, /* These two are text, padded with NULs. */
    WEIR_ELEMENT_UTF32,
} weir_element_kind;

typedef struct weir_element {
    weir_element_kind kind;
    int bytes;
    bool big_endian;
} weir_element;

static inline bool weir_element_is_text(weir_element element) {
    return element.kind >= WEIR_ELEMENT_BYTES;
}

bool weir_element_is_known(weir_element element);
weir_phrase weir_element_name(weir_element element); /* "float64" */

/* Brings elements into this machine's byte order, which the functions below expect. */
void weir_elements_swap(weir_element element, void *elements, size_t count);
/* Returns how many of them float32 does not hold exactly. */
int64_t weir_elements_narrow(weir_element element, const void *elements, size_t count,
                             float *values);
/* The same, for rows of `width` from which `offsets` (width) are taken first. */
int64_t weir_elements_narrow_less(weir_element element, const void *elements, size_t count,
                                  const double *offsets, size_t width, float *values);
/* One number, exactly: as float32, two large labels could become one. */
long double weir_element_value(weir_element element, const void *elements, size_t index);

#endif
