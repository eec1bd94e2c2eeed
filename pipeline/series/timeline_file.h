/* The inside of a timeline, for the file that arranges one and the file that reads it. */
#ifndef WEIR_PIPELINE_SERIES_TIMELINE_FILE_H
#define WEIR_PIPELINE_SERIES_TIMELINE_FILE_H

#include "base/spill.h"
#include "pipeline/series/timeline.h"

enum { WEIR_COUNTED_WORDS = 8 };

typedef struct weir_timeline_file {
    weir_spill values;     /* (rows, place_floats). An empty place takes no room. */
    uint32_t *rows_before; /* For every WEIR_COUNTED_WORDS words of `has_row`. */
    weir_spill names;      /* Of weir_series_name, each at least once. */
    uint32_t *name_places; /* (series_count): where there. NULL if the series have no names. */
    weir_spill places;     /* (input_rows) of int64_t, in the order of the input; or empty. */
} weir_timeline_file;

static inline size_t weir_timeline_words(const weir_timeline *timeline) {
    return (size_t)(timeline->places / 64 + 1);
}

#endif
