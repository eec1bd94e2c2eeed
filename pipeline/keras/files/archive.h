/* Writing a .keras file: a zip archive of a model's JSON and an HDF5 file of its weights. */
#ifndef WEIR_PIPELINE_KERAS_FILES_ARCHIVE_H
#define WEIR_PIPELINE_KERAS_FILES_ARCHIVE_H

#include "base/json.h"

typedef struct weir_keras_archive {
    const json_t *model, *metadata;
    /* Each has a "group", an "index" and a "shape", as in weir_import. One that has no shape is a
     * count, and is written as 0. */
    const json_t *variables;
    /* Gives some of a variable's values. */
    weir_status (*read)(const void *user, const json_t *variable, int64_t first, int count,
                        float *values, weir_error *err);
    const void *user;
} weir_keras_archive;

/* The stream must be able to seek. `*size_bytes` becomes the file's. */
weir_status weir_keras_archive_write(const weir_keras_archive *archive, FILE *stream,
                                     const weir_context *context, int64_t *size_bytes,
                                     weir_error *err);

#endif
