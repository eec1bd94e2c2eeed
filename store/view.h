/* A table's dataset as one kind of reader needs it. A view is a weir_dataset to all who decode it,
 * with the same chunks and digest, and is closed as one. It cannot be staged, verified or viewed.
 */
#ifndef WEIR_STORE_VIEW_H
#define WEIR_STORE_VIEW_H

#include "store/reader.h"

typedef enum weir_view_kind {
    /* Only the rows that have all their targets, as if ingest had left the others out. A chunk may
     * then be short or empty. It holds a bit for each row. */
    WEIR_VIEW_TARGETED,
    /* All rows, with classes as the numbers that they are named by. Ingest takes small counts for
     * classes, and a forecast needs them as amounts. */
    WEIR_VIEW_AMOUNTS,
} weir_view_kind;

/* `*view` is NULL if the dataset is like that already. Otherwise close it before the dataset, even
 * after a failure. `context` may be NULL. */
weir_status weir_dataset_open_view(weir_dataset **view, weir_dataset *dataset, weir_view_kind kind,
                                   const weir_context *context, weir_error *err);
/* The same, but the view takes the place of the dataset, and closes that with itself. */
weir_status weir_dataset_take_view(weir_dataset **dataset, weir_view_kind kind,
                                   const weir_context *context, weir_error *err);
weir_dataset *weir_dataset_whole(weir_dataset *dataset); /* What a view shows, or else itself. */

/* For the store's own files. */
typedef struct weir_view weir_view;
void weir_view_close(weir_view *view);
weir_chunk_extent weir_view_extent(const weir_view *view, int64_t chunk);
/* Turns a decoded chunk of the whole dataset into the view's. */
void weir_view_show(const weir_view *view, int64_t chunk, const weir_chunk_buffer *buffer);

#endif
