/* What a study varies, and so each trial's settings, which depend only on the seed and the trial's
 * number. A trial is trained once for each fold and each repeat: those are its members. */
#ifndef WEIR_PIPELINE_STUDY_SPACE_H
#define WEIR_PIPELINE_STUDY_SPACE_H

#include "base/part.h"
#include "pipeline/fit/settings.h"
#include "pipeline/study/dimension.h"

enum {
    WEIR_MOST_DIMENSIONS = WEIR_LIST_CAPACITY + 1,
    WEIR_MOST_MEMBERS = 1000,
    WEIR_BRACKET_TRIALS = 81, /* Halving compares trials within brackets of this many. */
};

typedef struct weir_space {
    weir_train_options base;
    const weir_schema *schema;
    weir_origin *origin;
    char *models[WEIR_LIST_CAPACITY]; /* With their {NAME}s. */
    int model_count;
    weir_dimension
        dimensions[WEIR_MOST_DIMENSIONS]; /* The first is the model, if there are several. */
    int dimension_count;
    int64_t grid_size; /* 0 if a dimension is continuous, or the grid is beyond counting. */
    bool random, paired, halving;
    int trials, folds, repeats; /* `folds` is 1 without cross-validation. */
    weir_part part;             /* This process's. */
} weir_space;

/* Free the space even after a failure. The options' text must outlive it. */
weir_status weir_space_init(weir_space *space, const weir_train_options *train,
                            const weir_sweep_options *sweep, const weir_schema *schema,
                            const weir_context *context, weir_error *err);
void weir_space_free(weir_space *space);

static inline int weir_space_members(const weir_space *space) {
    return space->folds * space->repeats;
}

/* Parts take trials in turn or, under halving, whole brackets. */
static inline int weir_space_portion(const weir_space *space) {
    return space->halving ? WEIR_BRACKET_TRIALS : 1;
}

static inline bool weir_space_owns(const weir_space *space, int trial) {
    return space->part.count == 0 ||
           trial / weir_space_portion(space) % space->part.count == space->part.index;
}

bool weir_space_varies(const weir_space *space, const char *name);
/* One dimension's value in a trial, as it would be typed. */
const char *weir_space_value(const weir_space *space, int trial, int dimension, weir_phrase *room);
/* All of them, by name. */
json_t *weir_space_values_to_json(const weir_space *space, int trial);

/* Member m is fold m % folds of repeat m / folds. Free the settings even after a failure. */
weir_status weir_space_settings(const weir_space *space, int trial, int member,
                                weir_settings *settings, weir_error *err);

/* All that decides the study's trials but their number, under the names of the flags. */
weir_status weir_space_to_json(const weir_space *space, const weir_data *data, json_t **json,
                               weir_error *err);

#endif
