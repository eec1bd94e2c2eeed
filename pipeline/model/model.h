/* A graph that suits one dataset: it takes that dataset's rows as its one input, and gives what the
 * loss needs as its one output. */
#ifndef WEIR_PIPELINE_MODEL_MODEL_H
#define WEIR_PIPELINE_MODEL_MODEL_H

#include "pipeline/augment.h"
#include "pipeline/graph/graph.h"
#include "store/schema.h"

/* Which steps of a sequence are padding: those whose channels are all NaN, or all `value`. */
typedef struct weir_padding {
    int steps, channels; /* No steps for no padding. */
    float value;         /* May be NaN. */
    float fed;           /* What the model gets in their place. May be NaN. */
} weir_padding;

/* Whether all of a step's values, which are stored less `offset`, are `value`, or NaN if that is.
 */
static inline bool weir_step_holds(const float *step, int channels, double offset, float value) {
    const float stored = (float)(value - offset);
    for (int i = 0; i < channels; i++)
        if (isnan(value) ? !isnan(step[i]) : step[i] != stored) return false;
    return true;
}

/* What a dataset's rows are as sequences. */
typedef struct weir_sequence_shape {
    int steps;            /* As weir_schema_steps. */
    int target_steps;     /* 0, or `steps` if each has its share of the outputs. */
    bool is_signal;       /* Its channels are no image's columns. */
    bool is_sequence;     /* Whatever the layers. */
    bool may_be_padded;   /* With zeros, which occur among the real steps too. */
    weir_padding padding; /* That the rows leave no doubt of. */
    double most_value;    /* For an embedding's vocabulary. */
} weir_sequence_shape;

/* What a forecast asks of a model, besides its past; see forecast.h. A horizon of 0 is none. */
typedef struct weir_forecast_shape {
    int horizon, targets, width;
    int future_channels, known_channels; /* The second leaves out the calendar. */
    int median;                          /* Among the `width` outputs. */
} weir_forecast_shape;

enum { WEIR_LEVEL_INPUTS = 2 }; /* For each target. */

/* What a dataset asks of a model. */
typedef struct weir_model_task {
    weir_shape input; /* An image, or a vector. */
    int outputs;
    bool classifies;
    /* Of the run that it is for. In format 1 statistics follow Keras, and a last activation is a
     * layer like any other. */
    int format;
    weir_sequence_shape sequence;
    weir_forecast_shape forecast;
    const weir_schema *table;    /* Where the inputs are its columns; otherwise NULL. Borrowed. */
    int members;                 /* As --members; 0 is 1. */
    bool has_labels;             /* Each output is the logit of one. */
    int quantiles;               /* Outputs for each target, unless it is a forecast; 0 is 1. */
    int mask_height, mask_width; /* 0, unless its target steps are a mask's pixels. */
    bool reconstructs; /* The layers give the input again, and the one output is their error. */
} weir_model_task;

static inline bool weir_task_has_masks(weir_model_task task) { return task.mask_height > 0; }

static inline void weir_task_add_quantiles(weir_model_task *task, int quantiles) {
    task->quantiles = quantiles;
    task->outputs *= WEIR_MAX(quantiles, 1);
}

/* The values in a row of all its inputs. */
static inline double weir_task_inputs(weir_model_task task) {
    const weir_forecast_shape shape = task.forecast;
    return weir_shape_count(task.input) + (double)shape.horizon * shape.future_channels +
           (WEIR_LEVEL_INPUTS + 3.0) * shape.targets;
}

/* How --model wrote a node. */
typedef struct weir_model_layer {
    weir_layer_phrase text; /* Empty for one that the summary leaves out. */
    int depth;              /* Of the brackets that it lies within. */
    bool projects;          /* It takes a residual's shortcut to the shape of its body. */
    int mask;               /* The tensor that masks its output, or 0. */
    bool ends_block;        /* Of a network whose front end knows its blocks. */
} weir_model_layer;

/* What the feed does to one of a table's values, or to all of any other row that it standardises.
 * A later kind overrides an earlier. */
enum {
    WEIR_INPUT_STANDARDISED,
    WEIR_INPUT_WITH_GAPS, /* Unscaled, and a missing value stays NaN. */
    WEIR_INPUT_UNSCALED,  /* A missing value becomes the training rows' mean. */
    WEIR_INPUT_CODE,      /* Unscaled too, but a missing value becomes 0. */
};

typedef struct weir_model {
    weir_graph graph;
    char *text;               /* In its one spelling. */
    weir_model_layer *layers; /* (graph.node_count); NULL for a graph that was stored. */
    int inputs, outputs;
    int targets;      /* Values in a row of the loss's target. */
    int target_steps; /* 0, or how many steps share the outputs and the targets equally. */
    /* The graph gives `outputs` for each of these, side by side, and the model their mean. Each is
     * trained on its own loss. 0 is 1. */
    int members;
    struct {
        int count;           /* That `embed` cuts each number into; 0 without it. */
        int middles, slopes; /* The weights that weir_scaler_bins fills. */
    } bins;
    int format;
    weir_padding padding; /* That the feed must mark. A stored model has it in its scaling. */
    bool shares_scale;  /* Its inputs are the steps of one channel, so one scale suits them all. */
    bool is_forecaster; /* It is a forecast's default, which is trained in its own way. */
    int calibration; /* Its weight that multiplies the quantiles' distances from the median; or 0.
                      */
    /* NULL, or the last activation if it works in the targets' own units. */
    const struct weir_op_def *last_activation;
    /* Where the weights of a new head on trained layers begin, and how many times their rate it
     * learns at; or 0. */
    int64_t new_head_offset;
    float head_rate_ratio;

    /* Where a head of several layers begins: its first node, and the first tensor that it added. */
    int head_node, head_tensor;
    weir_shape patches; /* The grid that a vision transformer cuts its image into. */
    bool reconstructs;  /* As in weir_model_task. */

    json_t *notes; /* NULL, or sentences for the user. */

    /* Of a model from a Keras file; otherwise 0. A stored one has only `keras`. */
    json_t *keras;      /* As docs/runs.md describes it. */
    json_t *variables;  /* As the importer lists them. */
    json_t *layer_list; /* In place of `layers`. */
    uint8_t *input_kinds;
    double *input_offsets;          /* What is subtracted from each, if it is unscaled. */
    int input_kind_count;           /* `inputs`, or 1 for all of them. */
    weir_augmentation augmentation; /* What its Random layers ask of the feed. */
    bool has_new_head;              /* Its file's was for other outputs. */
    bool keeps_target_units;
} weir_model;

/* From the text of --model, or from the graph that a run stored beside that. Free the model even
 * after a failure. */
weir_status weir_model_init(weir_model *model, const char *text, weir_model_task task,
                            weir_error *err);
weir_status weir_model_load(weir_model *model, const char *text, const json_t *graph,
                            weir_model_task task, weir_error *err);
void weir_model_free(weir_model *model);
/* For a front end: from the tensor `*y`, which is to be the input again, to the root of the mean of
 * its squared errors. A mean squared error from a target of 0 then trains it as an autoencoder. */
weir_status weir_add_reconstruction_error(weir_graph *graph, int *y, weir_error *err);
/* For a front end, once the graph is whole. */
weir_status weir_model_check(weir_model *model, weir_model_task task, weir_error *err);

static inline weir_shape weir_model_input(const weir_model *model) {
    return model->graph.tensors->shape;
}
static inline int weir_model_members(const weir_model *model) {
    return WEIR_MAX(model->members, 1);
}
/* The outputs that go with one set of targets: those of a step, or else all. */
static inline int weir_model_step_outputs(const weir_model *model) {
    return model->outputs / WEIR_MAX(model->target_steps, 1);
}
/* How many different tokens it knows, if it takes its inputs as tokens; otherwise 0. */
int weir_model_vocabulary(const weir_model *model);

/* The last node with a kernel, or a decoder's first. Whatever follows it belongs with it. */
const weir_node *weir_model_head(const weir_model *model);
/* Weights are added in order, so the head's are those from this tensor on. */
int weir_model_head_tensor(const weir_model *model);
static inline bool weir_model_has_decoder(const weir_model *model) {
    return model->head_tensor > 0 && !model->variables;
}
/* Leaves only the head to be trained. */
void weir_model_freeze(weir_model *model);
/* Whether training leaves every weight before the head as it is. */
bool weir_model_trains_only_head(const weir_model *model);
/* For a head that starts anew on trained layers, and learns `rate_ratio` times as fast as they. */
void weir_model_renew_head(weir_model *model, double rate_ratio);
/* For one whose weights will be loaded, with or without its head's, so need not be drawn. */
void weir_model_skip_draws(weir_model *model, bool of_head);
/* For a model that starts from trained weights, with or without its head. Their statistics stay as
 * they are, except in layers that follow Keras. */
void weir_model_keep_statistics(weir_model *model, bool of_head);

/* Adds "parameters", "trained_parameters", "layers" and, for a Keras model, "fed". */
void weir_model_describe(const weir_model *model, json_t **summary);

/* A last activation works in the targets' own units, which limits what may be done to them. */
typedef enum weir_target_scaling {
    WEIR_TARGETS_STANDARDISED,
    WEIR_TARGETS_DIVIDED,  /* By a positive number, with zero left at zero, as suits a ReLU. */
    WEIR_TARGETS_UNSCALED, /* As the source has them. */
} weir_target_scaling;

weir_target_scaling weir_model_target_scaling(const weir_model *model);
/* Refuses a target whose values, from `least` to `most`, the model cannot give. */
weir_status weir_model_check_target(const weir_model *model, const char *name, double least,
                                    double most, weir_error *err);
/* Fills `weights` (weight_floats). Before a last activation the head begins at the targets'
 * `means`, (outputs) as the model gives them: from a random start a ReLU may be flat for every row.
 */
void weir_model_draw_weights(const weir_model *model, uint64_t seed, const float *means,
                             float *weights);

#endif
