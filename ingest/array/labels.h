/* The labels of an array's rows, from other arrays: one for all the sources, or one for each.
 * Text and one-hot rows are classes, whole numbers may be, and anything else is amounts. The same
 * holds of each step, where every step has labels. */
#ifndef WEIR_INGEST_ARRAY_LABELS_H
#define WEIR_INGEST_ARRAY_LABELS_H

#include "ingest/array/marks.h"

/* A zeroed one may be closed. */
typedef struct weir_labels {
    weir_array_file array;
    weir_schema *schema;    /* Its task and its classes say what the labels become. */
    bool fixed;             /* The classes are another dataset's, and any other is NaN. */
    weir_budget *budget;    /* Pays for new classes; needed unless they are fixed. */
    double *offsets;        /* (target values) */
    float *y;               /* (array.batch_rows, target values) */
    weir_array_tails tails; /* Of amounts. */
} weir_labels;

/* Reads the inputs once, to give the schema its task and its targets. `real` are the marks of
 * --not-na. */
weir_status weir_labels_survey(weir_labels *labels, weir_input *inputs, int input_count,
                               const weir_ingest_job *job, const weir_list *real, weir_error *err);
/* Begins to read an input, which must suit the schema's targets and have `rows` labels. */
weir_status weir_labels_start(weir_labels *labels, weir_input *input, int64_t rows,
                              weir_error *err);
/* The memory that reading that input takes. */
size_t weir_labels_bytes(const weir_labels *labels);
/* Fills `y` with the next rows; NaN stands for a label that is missing or not allowed. At a step,
 * where a label may well be missing, one that is not allowed is infinity. */
weir_status weir_labels_read(weir_labels *labels, int rows, weir_error *err);
/* Whether a row that was read last has a label that is marked as missing. */
bool weir_labels_are_marked(const weir_labels *labels, int row);
/* Fails for a sentinel among the amounts read so far. `known` are those of the features. */
weir_status weir_labels_check(const weir_labels *labels, const weir_list *real,
                              const weir_sentinels *known, weir_error *err);
void weir_labels_close(weir_labels *labels);

#endif
