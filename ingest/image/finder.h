/* The file that a cell of a table names. A name may lack its extension or its first folders, or
 * have more folders than the album's own paths; so paths are compared from their ends. */
#ifndef WEIR_INGEST_IMAGE_FINDER_H
#define WEIR_INGEST_IMAGE_FINDER_H

#include "ingest/image/album.h"
#include "ingest/table/cursor.h"

/* How a name such as train/1.jpg fits a file, from worst to best. */
typedef enum weir_likeness {
    WEIR_LIKENESS_NONE,
    WEIR_LIKENESS_ELSEWHERE, /* The file is 1.jpg, in a source that is not called train. */
    WEIR_LIKENESS_ENDING,    /* It is old/train/1.jpg. */
    WEIR_LIKENESS_SOURCE,    /* It is 1.jpg, in the source train. */
    WEIR_LIKENESS_WHOLE,
} weir_likeness;

typedef struct weir_match {
    weir_likeness likeness;
    const weir_image_file *file;  /* NULL if there is none. */
    const weir_image_file *rival; /* NULL, or another that fits as well. */
    bool has_extension;
} weir_match;

typedef struct weir_finder {
    const weir_album *album;
    struct weir_stem *stems; /* (files), sorted from their ends. */
    char **folders;          /* (sources): the real path of each, or its root in an archive. */
} weir_finder;

weir_status weir_finder_open(weir_finder *finder, const weir_album *album, weir_error *err);
weir_match weir_finder_find(const weir_finder *finder, weir_cell name);
void weir_finder_close(weir_finder *finder);

#endif
