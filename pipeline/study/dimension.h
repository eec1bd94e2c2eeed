/* One --vary: a name, and the values that it takes. */
#ifndef WEIR_PIPELINE_STUDY_DIMENSION_H
#define WEIR_PIPELINE_STUDY_DIMENSION_H

#include "base/error.h"
#include "base/text.h"

typedef struct weir_dimension {
    const char *typed; /* Borrowed. */
    char *name;        /* Its block holds the listed values too. */
    bool is_flag;      /* Otherwise it is a {NAME} in the model. */
    char **listed;     /* NULL for a range. */
    int64_t count;     /* Of its values; 0 if they are drawn from a continuum. */
    double low, high;
    bool logarithmic, whole;
} weir_dimension;

/* Free the dimension even after a failure. */
weir_status weir_dimension_parse(weir_dimension *dimension, const char *typed, weir_error *err);
void weir_dimension_free(weir_dimension *dimension);
/* For a flag: whether `options` give it a plain value other than its default. */
bool weir_dimension_replaces(const weir_dimension *dimension, const weir_train_options *options);

/* Value `index` of `count`. */
const char *weir_dimension_at(const weir_dimension *dimension, int64_t index, weir_phrase *room);
const char *weir_dimension_draw(const weir_dimension *dimension, uint64_t key, weir_phrase *room);

#endif
