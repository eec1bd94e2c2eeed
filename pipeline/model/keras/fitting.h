/* What the files of this folder share. A model is imported once by itself, to see what it takes and
 * gives, and again with all that fits it to the dataset. */
#ifndef WEIR_PIPELINE_MODEL_KERAS_FITTING_H
#define WEIR_PIPELINE_MODEL_KERAS_FITTING_H

#include <fnmatch.h>

#include "pipeline/keras/call.h"
#include "pipeline/model/keras/build.h"

/* How an input takes a table's columns. */
typedef enum weir_column_form {
    WEIR_WHOLE_ROW, /* With the inputs that the feed derives. Other kinds of rows always do. */
    WEIR_ONE_HOT,   /* A category is one value for each of its names. */
    WEIR_CODED,     /* A category is one value. */
} weir_column_form;

typedef struct weir_keras_input {
    const json_t *config; /* NULL if a Sequential names none. */
    const char *name;
    weir_shape shape;    /* With every size filled in. */
    bool channels_first; /* Unlike the stored images. */
    int group;           /* It takes the columns that have this in `groups`. */
    weir_column_form form;
    unsigned uses; /* What the layers that first read it do. */
    weir_feeding feeding;
} weir_keras_input;

typedef struct weir_fitting {
    const weir_keras_choice *choice;
    weir_model_task task;
    weir_model *model;
    weir_error *err;
    json_t *json; /* The model's, which is a copy once it is given a new head. */
    weir_import import;

    weir_keras_input inputs[WEIR_MOST_CALL_TENSORS];
    int input_count;
    int *groups; /* (columns), if the rows have columns; otherwise NULL. */
    /* For each of the model's outputs, the first of the targets that it predicts. */
    int first_targets[WEIR_MOST_CALL_TENSORS];
    const char *gives; /* For classes: "logits", "probabilities" or "sigmoids". */
    json_t *outputs;   /* As docs/runs.md describes them. */
    int gain;          /* A forecast's input of that name. */
} weir_fitting;

/* build.c */

/* Imports `json` by itself, in place of the earlier import. */
weir_status weir_fitting_import_alone(weir_fitting *self);
/* Adds a sentence to those that the training gives as notices. */
WEIR_PRINTF(2) void weir_fitting_note(weir_fitting *self, const char *format, ...);

/* inputs.c */

/* Gives each input its shape and its columns, or says why the rows do not suit the model. */
weir_status weir_fitting_match_inputs(weir_fitting *self);
/* From the import alone. */
weir_status weir_fitting_choose_feeding(weir_fitting *self);
/* Adds the graph's one input, and makes the call's inputs of it. */
void weir_fitting_add_inputs(const weir_fitting *self, weir_call *call);
/* Adds "inputs" and "fed". */
void weir_fitting_describe_inputs(const weir_fitting *self, json_t **keras);

/* outputs.c */

/* From the import alone. A trained model may get a new head, and is then imported again. */
weir_status weir_fitting_match_outputs(weir_fitting *self);
/* Makes the graph's one output of the call's. */
void weir_fitting_add_output(weir_fitting *self, weir_call *call);

/* The node that decides which values a tensor can have, or NULL for an input. */
const weir_node *weir_fitting_bounding_node(const weir_graph *graph, int tensor);

/* forecast.c: a forecast's counterparts of those. */

weir_status weir_fitting_match_windows(weir_fitting *self);
weir_status weir_fitting_match_horizon(const weir_fitting *self);
void weir_fitting_add_windows(weir_fitting *self, weir_call *call);
/* The graph's output, of the model's `y`. */
int weir_fitting_forecast_of(const weir_fitting *self, weir_call *call, int y);
void weir_fitting_describe_windows(weir_fitting *self, json_t **keras);

static inline bool weir_fitting_forecasts(const weir_fitting *self) {
    return self->task.forecast.horizon > 0;
}

static inline bool weir_call_is_a(const weir_imported_call *call, const char *pattern) {
    return fnmatch(pattern, call->class_name, FNM_EXTMATCH) == 0;
}

static inline json_t *weir_layer_config(const json_t *layer) {
    return json_object_get(layer, "config");
}

/* A Normalization that has its statistics as weights. */
static inline bool weir_call_adapts(const weir_imported_call *call) {
    return weir_call_is_a(call, "Normalization") && call->end_variable > call->first_variable;
}

#endif
