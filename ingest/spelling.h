/* Text that is the same to a reader but not byte for byte. */
#ifndef WEIR_INGEST_SPELLING_H
#define WEIR_INGEST_SPELLING_H

#include "base/dictionary.h"

/* Gives valid UTF-8 one spelling, in place: accents composed (NFC), which macOS may leave apart,
 * and plain spaces for no-break ones. Returns the new length, which is never more. */
size_t weir_spelling_normalise(char *text, size_t length);

/* Finds two names that differ only in case, width or a last full stop. */
bool weir_spelling_find_twins(const weir_dictionary *names, const char *twins[2]);

#endif
