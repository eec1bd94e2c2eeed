/* A net is one or more models of the same shape on a back end: their memory, and the programs that
 * run a slot of the ring through all of them at once. Each model has its own block of memory, and
 * all blocks have the same layout. The session and the trainer use it. */
#ifndef WEIR_PIPELINE_FIT_NET_H
#define WEIR_PIPELINE_FIT_NET_H

#include "kernels/ranks/ranks.h"
#include "pipeline/feed/ring.h"
#include "pipeline/fit/batch.h"
#include "pipeline/graph/update.h"
#include "pipeline/model/model.h"
#include "pipeline/run/safetensors.h"

enum { WEIR_MOST_SLOT_BATCHES = 256 };

typedef struct weir_net_config {
    const weir_model *model;
    weir_backend *backend;
    int models;
    int batch_rows;
    int slice_rows;    /* Of a micro-batch; 0 to have them chosen. */
    int64_t pass_rows; /* Training rows in an epoch; 0 for a net that only infers. */
    weir_loss loss;
    weir_optimizer_config optimizer; /* Fused models differ at most in its rule's numbers. */
    bool takes_rates;                /* The owner writes each slot's to WEIR_REGION_RATES. */
    int loss_constants;              /* How many the owner writes to WEIR_REGION_LOSS_CONSTANTS. */
    bool averages;    /* It keeps a moving average of the weights, and infers with that. */
    bool is_weighted; /* The ring has each row's weight. */
    int bags;         /* As in weir_split_rule. */
    weir_recomputation recomputation;
    bool frugal;             /* Use the smallest workspace, even if it is slower. */
    const weir_ranks *ranks; /* NULL unless it is distributed, which needs `models` to be 1. */
} weir_net_config;

static inline weir_batching weir_net_batching(const weir_net_config *config) {
    return (weir_batching){config->batch_rows, config->ranks ? config->ranks->world.count : 1,
                           config->slice_rows};
}

typedef enum weir_net_program {
    WEIR_NET_INFER,
    WEIR_NET_TRAIN,
    WEIR_NET_TRAIN_TAIL, /* An epoch's last batch, if that is short. */
    WEIR_NET_UPDATE,     /* These two only with ranks. */
    WEIR_NET_VALIDATE,
    WEIR_NET_PENALIZE, /* Only if the graph has its own losses, and a weight with a penalty. */
    WEIR_NET_PROGRAMS,
} weir_net_program;

typedef struct weir_net {
    weir_net_config config;
    int slot_rows;          /* What it asks of the ring: a whole number of batches. */
    double recomputed_work; /* In a training step, as a share of its work without recomputation. */
    weir_step steps[WEIR_NET_PROGRAMS];
    weir_program *programs[WEIR_NET_PROGRAMS];
    /* Model 0's, in the back end's memory. A region that is not needed is NULL. */
    weir_step_state *state;
    float *regions[WEIR_REGION_COUNT];
    size_t stride_bytes;
    void *workspace;
    float *outputs; /* On the host: (slot_rows, members, outputs). */
    bool checks_tokens;
    bool outputs_are_shared; /* Each rank has inferred only its own rows. */
} weir_net;

/* Free the net even after a failure. */
weir_status weir_net_init(weir_net *net, weir_net_config config, weir_error *err);
void weir_net_free(weir_net *net);
void weir_net_layout(weir_net *net, weir_plan *plan);
weir_status weir_net_open(weir_net *net, const weir_ring *ring, weir_error *err);

/* These only queue the work. Every rank must train and validate, but one may infer alone. */
weir_status weir_net_train(weir_net *net, const weir_slot *slot, weir_error *err);
weir_status weir_net_infer(weir_net *net, const weir_slot *slot, weir_error *err);
weir_status weir_net_validate(weir_net *net, const weir_slot *slot, weir_error *err);
/* Adds the weights' penalty to loss_sum. */
weir_status weir_net_penalize(weir_net *net, weir_error *err);
/* Waits for all that is queued. */
weir_status weir_net_wait(weir_net *net, weir_error *err);
/* Fails if a layer of that model has met a value that is none of its tokens since the last check.
 */
weir_status weir_net_check_tokens(weir_net *net, int model, weir_error *err);
/* Waits for one model's inference or validation, and puts its results in `net->outputs`. */
weir_status weir_net_read_outputs(weir_net *net, int model, int rows, weir_error *err);

/* Then leaves each row one set of outputs: the mean of its members' or, if there are bags, of those
 * that left it out. `fed` is the slot's targets, in rows of `fed_columns`. */
void weir_net_average_members(weir_net *net, int rows, const float *fed, int fed_columns);

/* The region whose weights it infers and validates with. */
static inline weir_region weir_net_inferring_region(const weir_net *net) {
    return net->regions[WEIR_REGION_AVERAGES] ? WEIR_REGION_AVERAGES : WEIR_REGION_WEIGHTS;
}

/* One model's weights or moments, to save or load. */
weir_tensor_group weir_net_tensors(const weir_net *net, int model, weir_region region);
/* Each weir_graph_setting, from that model's own graph. A net that only infers has none. */
weir_status weir_net_write_settings(weir_net *net, int model, const weir_graph *graph,
                                    weir_error *err);
/* `at` is an address in model 0's block, and stands for the same place in `model`'s. */
weir_status weir_net_write(weir_net *net, int model, void *at, const void *from, size_t bytes,
                           weir_error *err);
/* Sets `count` floats to one value. */
weir_status weir_net_fill(weir_net *net, int model, float *at, int64_t count, float value,
                          weir_error *err);
/* Gives the moments, which must be zero, their first values. */
weir_status weir_net_start_moments(weir_net *net, int model, weir_error *err);
weir_status weir_net_read(weir_net *net, int model, void *to, const void *at, size_t bytes,
                          weir_error *err);

#endif
