/* The HDF5 file that holds a Keras model's weights. libhdf5 is asked once where each array lies.
 * The values are then read straight from the file, by any thread and a piece at a time. */
#ifndef WEIR_PIPELINE_KERAS_FILES_WEIGHTS_H
#define WEIR_PIPELINE_KERAS_FILES_WEIGHTS_H

#include <sys/stat.h>

#include "base/json.h"
#include "base/text.h"

typedef struct weir_keras_weights {
    const char *path; /* Borrowed, for messages. */
    FILE *stream;
    int64_t first_byte, size_bytes; /* Of the HDF5 file, within that one. */
    struct stat facts;              /* When it was opened. */

    /* The survey fills these in. */
    uint64_t digest;
    json_t *arrays; /* By path. Each has a "shape", and else what only this file's code reads. */
    /* NULL, or in a legacy file the layers that have weights, in order. Each has a "name", and the
     * paths of its "arrays". */
    json_t *layers;
} weir_keras_weights;

/* Takes `stream` over. A negative size stands for all of it. */
weir_status weir_keras_weights_open(weir_keras_weights **weights, const char *path, FILE *stream,
                                    int64_t first_byte, int64_t size_bytes, weir_error *err);
void weir_keras_weights_close(weir_keras_weights *weights);

/* Finds the arrays, if it `lists` them. Unless `legacy` is NULL, it gets an object of a legacy
 * file's "model_config", "keras_version" and "training_config", as far as there are any. The caller
 * releases that even after a failure. */
weir_status weir_keras_weights_survey(weir_keras_weights *weights, bool lists, json_t **legacy,
                                      weir_error *err);

/* Fills `values` with all `count` of one of the `arrays`. */
weir_status weir_keras_weights_read(const weir_keras_weights *weights, const json_t *array,
                                    int64_t count, float *values, weir_error *err);

#endif
