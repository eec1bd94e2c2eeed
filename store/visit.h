/* A pass over all rows of a dataset, with their keys, that reports progress and can be stopped. */
#ifndef WEIR_STORE_VISIT_H
#define WEIR_STORE_VISIT_H

#include "store/reader.h"

typedef struct weir_row_view {
    int64_t number;
    const float *x, *y; /* `x` is NULL where the keys have its fingerprint. */
    weir_row_keys keys;
    const char *name;               /* NULL if rows have none. */
    const weir_series_name *series; /* Likewise. */
} weir_row_view;

/* Shows every row of a dataset to `visit`, in order. It reports the stage "survey", and takes
 * the memory of a weir_dataset_cursor. */
typedef weir_status weir_row_visitor(void *user, const weir_row_view *row, weir_error *err);
weir_status weir_rows_visit(weir_dataset *dataset, weir_row_visitor *visit, void *user,
                            const weir_context *context, weir_error *err);
/* The same for the rows of one set, which keep their numbers, and a look that cannot fail. */
typedef void weir_row_observer(void *user, const weir_row_view *row);
weir_status weir_set_visit(weir_dataset *dataset, weir_set set, weir_row_observer *visit,
                           void *user, const weir_context *context, weir_error *err);

#endif
