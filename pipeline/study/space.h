/* A study's search space: its flags, checked, which say what varies and over how many trials. */
#ifndef WEIR_PIPELINE_STUDY_SPACE_H
#define WEIR_PIPELINE_STUDY_SPACE_H

#include "base/part.h"
#include "pipeline/fit/settings.h"
#include "pipeline/study/dimension.h"

enum {
    WEIR_MOST_DIMENSIONS = WEIR_LIST_CAPACITY + 1,
    WEIR_MOST_TRIALS = 1000000,
    WEIR_MOST_TRAININGS = 1000,
    WEIR_BRACKET_TRIALS = 81, /* Halving compares trials within brackets of this many. */
    /* Trials are scheduled a block at a time, so the bookkeeping does not grow with them. */
    WEIR_BLOCK_TRIALS = 3 * WEIR_BRACKET_TRIALS,
};

/* The last columns of trials.csv, whose names nothing that varies may have. */
#define WEIR_TRIAL_FIGURES                                                                         \
    "trained_epochs", "best_epoch", "train_seconds", "data_wait_seconds", "rss_bytes"

/* What --effort best varies: the number of the recipe's variant. */
#define WEIR_RECIPE_DIMENSION "recipe"

typedef struct weir_space {
    weir_train_options base;
    const weir_data *data;
    const weir_origin *origin;
    char *models[WEIR_LIST_CAPACITY]; /* With their {NAME}s. */
    int model_count;                  /* 0 leaves the model to a table's recipe. */
    /* The first is the model, if there are several. */
    weir_dimension dimensions[WEIR_MOST_DIMENSIONS];
    int dimension_count;
    int64_t grid_size; /* 0 if a dimension is continuous, or the grid is beyond counting. */
    bool random, paired, halving, ensemble;
    int trials, folds, repeats; /* `folds` is 1 without cross-validation. */
    weir_phrase variants;       /* The text of that dimension. */
    weir_part part;             /* This process's. */
} weir_space;

/* Free the space even after a failure. The options' text must outlive it. */
weir_status weir_space_init(weir_space *space, const weir_train_options *train,
                            const weir_sweep_options *sweep, const weir_data *data,
                            const weir_origin *origin, const weir_context *context,
                            weir_error *err);
void weir_space_free(weir_space *space);

/* A trial is trained once for each fold of each repeat. */
static inline int weir_space_trainings(const weir_space *space) {
    return space->folds * space->repeats;
}

/* How many trials in a row go to one --part: one or, under halving, a whole bracket. */
static inline int weir_space_portion(const weir_space *space) {
    return space->halving ? WEIR_BRACKET_TRIALS : 1;
}

static inline bool weir_space_owns(const weir_space *space, int trial) {
    return space->part.count == 0 ||
           trial / weir_space_portion(space) % space->part.count == space->part.index;
}

/* The place of the dimension with this name, or -1. */
int weir_space_find(const weir_space *space, const char *name, size_t length);
bool weir_space_varies(const weir_space *space, const char *name);

#endif
