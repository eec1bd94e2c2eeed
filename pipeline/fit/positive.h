/* Of two classes, the positive one: the one that F1 is of. */
#ifndef WEIR_PIPELINE_FIT_POSITIVE_H
#define WEIR_PIPELINE_FIT_POSITIVE_H

#include "pipeline/feed/data.h"

typedef struct weir_positive {
    const char *name; /* The schema's; NULL unless there are two classes. */
    int place;        /* Among the sorted classes. */
} weir_positive;

/* The class that `given` names or, if that is NULL, the one that sorts last. */
weir_status weir_positive_named(weir_positive *positive, const weir_schema *schema,
                                const char *given, weir_error *err);
/* The same, but by default the rarer in the whole dataset, so that all folds agree. */
weir_status weir_positive_choose(weir_positive *positive, const weir_data *data, const char *given,
                                 weir_error *err);

/* Adds the key "positive", if there is such a class. */
void weir_positive_describe(weir_positive positive, json_t **json);

#endif
