/* Models of one shape on a back end: their memory, and the programs that run a slot of the ring
 * through all of them at once. Each model has a block of its own, and the blocks are alike. */
#ifndef WEIR_PIPELINE_FIT_NET_H
#define WEIR_PIPELINE_FIT_NET_H

#include "kernels/ranks/ranks.h"
#include "pipeline/feed/ring.h"
#include "pipeline/model/lower.h"

typedef struct weir_net_config {
    const weir_model *model;
    weir_backend *backend;
    int models;
    int batch_rows;
    int slice_rows;    /* Of a micro-batch; 0 to have them chosen. */
    int64_t pass_rows; /* Training rows in an epoch; 0 for a net that only infers. */
    weir_loss loss;
    weir_optimizer optimizer;
    bool momentum, class_weights;
    weir_recomputation recomputation;
    bool frugal;             /* With its workspace. */
    const weir_ranks *ranks; /* NULL, or those that share each batch; there is then one model. */
} weir_net_config;

/* The most rows of a batch that go to one rank. */
static inline int weir_net_share_rows(const weir_net_config *config) {
    return (int)weir_divide_up(config->batch_rows, config->ranks ? config->ranks->world.count : 1);
}

typedef enum weir_net_program {
    WEIR_NET_INFER,
    WEIR_NET_TRAIN,
    WEIR_NET_TRAIN_TAIL, /* An epoch's last batch, if that is short. */
    WEIR_NET_UPDATE,     /* These two only with ranks. */
    WEIR_NET_VALIDATE,
    WEIR_NET_PROGRAMS,
} weir_net_program;

typedef struct weir_net {
    weir_net_config config;
    int slot_rows; /* What it asks of the ring: a whole number of batches. */
    weir_graph graphs[WEIR_NET_PROGRAMS];
    weir_program *programs[WEIR_NET_PROGRAMS];
    /* Model 0's, in the back end's memory. A region that is not needed is NULL. */
    weir_step_state *state;
    float *regions[WEIR_REGION_COUNT];
    size_t stride_bytes;
    void *workspace;
    float *outputs;          /* On the host: (slot_rows, outputs). */
    bool outputs_are_shared; /* Each rank has inferred only its own rows. */
} weir_net;

/* Free the net even after a failure. */
weir_status weir_net_init(weir_net *net, weir_net_config config, weir_error *err);
void weir_net_free(weir_net *net);
/* The rows of a slice, at most `most_rows` where a program can hold that many slices. */
int weir_net_even_slice(int batch_rows, int64_t most_rows);
void weir_net_layout(weir_net *net, weir_plan *plan);
weir_status weir_net_open(weir_net *net, const weir_ring *ring, weir_error *err);

/* These only queue the work. Every rank must train and validate, but one may infer alone. */
weir_status weir_net_train(weir_net *net, const weir_slot *slot, weir_error *err);
weir_status weir_net_infer(weir_net *net, const weir_slot *slot, weir_error *err);
weir_status weir_net_validate(weir_net *net, const weir_slot *slot, weir_error *err);
/* Waits for one model's results of the last two, and puts them in `net->outputs`. */
weir_status weir_net_read_outputs(weir_net *net, int model, int rows, weir_error *err);

/* `at` is an address in model 0's block. */
weir_status weir_net_write(weir_net *net, int model, void *at, const void *from, size_t bytes,
                           weir_error *err);
weir_status weir_net_read(weir_net *net, int model, void *to, const void *at, size_t bytes,
                          weir_error *err);

#endif
