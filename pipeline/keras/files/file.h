/* The files that Keras saves: a .keras archive or folder, a legacy .h5, weights alone, or the text
 * of to_json(). The contents decide which it is. Nothing in them is run. */
#ifndef WEIR_PIPELINE_KERAS_FILES_FILE_H
#define WEIR_PIPELINE_KERAS_FILES_FILE_H

#include "pipeline/keras/files/weights.h"

enum { WEIR_LARGEST_KERAS_JSON_BYTES = 8 << 20 };

/* Whether the value of --model or --init names such a file, by its ending or its contents. */
bool weir_names_keras_file(const char *text);

typedef struct weir_keras_file {
    /* NULL if it has only weights. Otherwise an object:
     *   "model"     the model's JSON, in the form of Keras 3
     *   "version"   of the Keras that saved it, or ""
     *   "digest"    of those two, and "bytes", the size of that JSON as text
     *   "offsets"   left out, unless weir exported it to take columns less these, by their names
     *   "compiled"  true if the file also has an optimiser or a loss
     *   "dtype"     left out, unless a layer computed in something other than float32 */
    json_t *architecture;
    weir_keras_weights *weights; /* NULL if it has none, or they were not wanted. */
} weir_keras_file;

/* It refuses JSON that `budget_bytes` could not hold. Close the file even after a failure. */
weir_status weir_keras_file_open(weir_keras_file *file, const char *path, bool wants_weights,
                                 size_t budget_bytes, weir_error *err);
void weir_keras_file_close(weir_keras_file *file);

/* About the most that an architecture takes while it is imported, copied or written. */
size_t weir_keras_architecture_bytes(const json_t *architecture);

#endif
