/* The training, validation and test sets that a source came divided into. A set's rows lie together
 * in each source, so a dataset keeps only where each range of them ends. */
#ifndef WEIR_STORE_SETS_H
#define WEIR_STORE_SETS_H

#include "base/json.h"

typedef enum weir_set { WEIR_SET_TRAIN, WEIR_SET_VAL, WEIR_SET_TEST, WEIR_SETS } weir_set;

typedef struct weir_set_range {
    weir_set set;
    int64_t end_row;
} weir_set_range;

/* A zeroed one may be freed. Rows after the last range are for training, so a dataset that was
 * never divided has none. */
typedef struct weir_sets {
    int count;
    weir_set_range *ranges;
} weir_sets;

const char *weir_set_name(weir_set set); /* "train", "val" or "test" */

/* Puts the rows [first_row, end_row), which come after all earlier ones, in `set`. */
weir_status weir_sets_add(weir_sets *sets, weir_set set, int64_t first_row, int64_t end_row,
                          weir_error *err);
/* Fills the empty `slice` with the sets of some rows, numbered from 0. */
weir_status weir_sets_slice(weir_sets *slice, const weir_sets *sets, int64_t first_row,
                            int64_t rows, weir_error *err);
void weir_sets_free(weir_sets *sets);

weir_set weir_sets_at(const weir_sets *sets, int64_t row);
/* How many of the first `rows` rows are in `set`. */
int64_t weir_sets_count(const weir_sets *sets, weir_set set, int64_t rows);
/* The set that a finished model is scored on: the last that has rows. */
weir_set weir_sets_scored(const weir_sets *sets);

json_t *weir_sets_to_json(const weir_sets *sets); /* NULL if memory runs out. */
/* `json` may be NULL. The caller frees the sets even after a failure. */
weir_status weir_sets_from_json(weir_sets *sets, const json_t *json, int64_t rows, weir_error *err);
/* The rows of each set by its name. */
json_t *weir_sets_describe(const weir_sets *sets, int64_t rows);

#endif
