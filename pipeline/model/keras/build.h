/* The front end for a Keras model that `weir train` is given: the importer's graph, between nodes
 * that make its inputs of a dataset's row and nodes that give what the loss needs. So prediction
 * and export treat it as any other stored graph. docs/keras-files.md has the rules. */
#ifndef WEIR_PIPELINE_MODEL_KERAS_BUILD_H
#define WEIR_PIPELINE_MODEL_KERAS_BUILD_H

#include "pipeline/model/model.h"
#include "store/schema.h"

typedef struct weir_keras_choice {
    const char *name;           /* Of its file. */
    const json_t *architecture; /* As a weir_keras_file has it, or a model's `keras`. */
    weir_feeding feeding;
    bool is_trained;      /* It starts from --init, so it may get a new head. */
    bool never_trains;    /* Its rate is 0, so no statistic moves and no constraint acts. */
    const json_t *inputs; /* NULL, or those in the `keras` of the run that --init names. */

    const weir_schema *schema; /* As the model sees it. */
    bool standardises;         /* The feed does, unless it is told otherwise. */
    int white;                 /* Of pixels as they are stored; otherwise 0. */
    const char *channels;      /* Of a forecast: those of its past, in words. */
} weir_keras_choice;

/* Free the model even after a failure. */
weir_status weir_model_init_keras(weir_model *model, const weir_keras_choice *choice,
                                  weir_model_task task, weir_error *err);

#endif
