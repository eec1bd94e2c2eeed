/* One input of a model that is exported to Keras, and the layers that do to it what the feed does.
 * None of those has weights, and none is added that would change nothing. */
#ifndef WEIR_PIPELINE_EXPORT_KERAS_INPUTS_H
#define WEIR_PIPELINE_EXPORT_KERAS_INPUTS_H

#include "pipeline/keras/writer.h"
#include "pipeline/run/run.h"

typedef struct weir_exported_input {
    const weir_run *run;
    const weir_run *first; /* Of a study's folds, which must all take their values in one form. */
    /* Of a model from a Keras file: the run's record of what this input is fed, and the config of
     * its InputLayer if it has one. */
    const json_t *fed, *config;

    /* weir_export_keras_input gives these. The caller releases the last. */
    json_t *taken, *prepared; /* Tensors. */
    json_t *about;            /* docs/export.md has the keys. */
} weir_exported_input;

void weir_export_keras_input(weir_writer *writer, weir_exported_input *input);

#endif
