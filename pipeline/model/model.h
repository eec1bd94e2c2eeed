/* A model for one schema: its layers with their shapes, and its tensors. All weights lie in one
 * array, the trained ones first, so that one operation updates them and one copy saves them. */
#ifndef WEIR_PIPELINE_MODEL_MODEL_H
#define WEIR_PIPELINE_MODEL_MODEL_H

#include "pipeline/model/spec.h"
#include "store/schema.h"

/* Of one row. A vector is 1 x 1 x its length. */
typedef struct weir_shape {
    int height, width, channels;
} weir_shape;

static inline int weir_shape_values(weir_shape shape) {
    return shape.height * shape.width * shape.channels;
}

typedef struct weir_tensor {
    char name[40]; /* "dense_1.kernel" */
    int rank;
    int shape[WEIR_MAX_RANK];
    int64_t count, offset; /* In floats. */
    bool statistic;        /* A running one, and so not a parameter. */
    bool trained;          /* A parameter that is not frozen. */
    /* It starts uniform within `spread` of `fill`, or normal with that deviation. */
    float fill, spread;
    bool normal;
} weir_tensor;

/* What training does with a batch norm's running statistics. */
typedef enum weir_running_rule {
    WEIR_RUNNING_WARMED_UP, /* They forget their arbitrary start at once, and follow closely early
                               on. */
    WEIR_RUNNING_KERAS,     /* Every batch, even of one row, moves them by the momentum. */
    WEIR_RUNNING_FIXED,     /* It normalises by them, and leaves them as they are. */
} weir_running_rule;

/* A residual is its body's layers, then any that project its shortcut, then a join. */
typedef struct weir_layer {
    weir_layer_spec spec;
    int source, shortcut; /* The layers that it reads, or -1 for the input; only a join has both. */
    int depth;            /* Of the residuals that it lies within. */
    bool forks;           /* Two layers read it. */
    bool projects;
    bool flat; /* Its rows are vectors, not images. */
    weir_running_rule running;
    weir_shape in, out;
    weir_sliding sliding; /* For a convolution or a pooling; without its rows. */
    weir_tensor *tensors; /* kernel and any bias; or gamma, beta, moving_mean, moving_variance */
    int tensor_count;
} weir_layer;

static inline bool weir_layer_has_kernel(const weir_layer *layer) {
    return layer->spec.kind == WEIR_LAYER_DENSE || layer->spec.kind == WEIR_LAYER_CONV;
}

static inline bool weir_layer_is_trained(const weir_layer *layer) {
    return layer->tensor_count > 0 && layer->tensors->trained;
}

static inline bool weir_layer_moves_statistics(const weir_layer *layer) {
    return layer->spec.kind == WEIR_LAYER_BATCHNORM && layer->running != WEIR_RUNNING_FIXED;
}

typedef struct weir_model {
    char *text; /* In its one spelling. */
    weir_layer *layers;
    weir_tensor *tensors;
    int layer_count, tensor_count;
    int inputs, outputs;
    int targets;                           /* Values in a row of the loss's target. */
    int64_t trained_floats, weight_floats; /* With the padding between tensors. */
    int format;                            /* Of the run that it is for. */
    weir_activation last_activation;       /* If it works in the targets' own units. */
    /* Where the weights of a new head on trained layers begin, and how many times their rate it
     * learns at; or 0. */
    int64_t new_head_offset;
    float head_rate_ratio;
} weir_model;

/* Free the model even after a failure. */
weir_status weir_model_init(weir_model *model, const char *spec, const weir_schema *schema,
                            weir_error *err);
/* The same, for a run of this format. In format 1, batch norm follows Keras, and a last activation
 * is a layer like any other. */
weir_status weir_model_init_as(weir_model *model, const char *spec, const weir_schema *schema,
                               int format, weir_error *err);
void weir_model_free(weir_model *model);

/* The last layer with a kernel. Whatever follows it belongs with it. */
const weir_layer *weir_model_head(const weir_model *model);
/* Leaves only the head to be trained. Batch norm before it then keeps its statistics. */
void weir_model_freeze(weir_model *model);
/* For a head that starts anew on trained layers, and learns `rate_ratio` times as fast as they do.
 */
void weir_model_renew_head(weir_model *model, double rate_ratio);
/* For a model whose layers before `end` start from trained weights: batch norm among them keeps its
 * statistics, unless it follows Keras. */
void weir_model_keep_statistics(weir_model *model, const weir_layer *end);

bool weir_model_has(const weir_model *model, weir_layer_kind kind);
/* The fewest rows that batch norm should take its statistics from; 0 if none takes any. */
int weir_model_normalised_rows(const weir_model *model);
/* Where the running statistics that training moves begin. They end where the weights do. */
int64_t weir_model_moving_offset(const weir_model *model);
/* The most values that a row has, before or after any layer. */
int weir_model_widest(const weir_model *model);
/* Multiplications in one row's forward pass. */
double weir_layer_work(const weir_layer *layer);
double weir_model_work(const weir_model *model);
/* Adds "parameters", "trained_parameters" and "layers". */
void weir_model_describe(const weir_model *model, json_t **summary);

#endif
