/* What follows the gradients in a training step, in Keras' order: the weights' penalties add to
 * them, they are clipped, the optimiser takes its step, the constraints are applied, and the
 * weights' moving average follows. All of it comes after the sums over slices and ranks. */
#ifndef WEIR_PIPELINE_GRAPH_UPDATE_H
#define WEIR_PIPELINE_GRAPH_UPDATE_H

#include "pipeline/graph/passes.h"

enum { WEIR_MOST_MOMENTS = 3 };
#define WEIR_ADAMW_DECAY 0.004

typedef struct weir_optimizer_config {
    weir_update_rule rule;
    bool keeps_third_moment; /* For AMSGrad, or a centred RMSprop. */
    float first_moment_start;
    weir_clipping clipping;
} weir_optimizer_config;

/* Keras 3's. */
weir_optimizer_config weir_optimizer_defaults(weir_optimizer optimizer);
/* Whether it has this moment, from 0, of those in weir_update_args. */
bool weir_optimizer_keeps(const weir_optimizer_config *config, int moment);
int weir_optimizer_moments(const weir_optimizer_config *config);

bool weir_graph_has_penalty(const weir_graph *graph);
/* The sizes and bounds for a weight's WEIR_BOUNDED_NORM. False if the operation cannot take it. */
bool weir_renorm_for(const weir_tensor *weight, weir_renorm_args *args);

/* A weight with no gradient and no penalty is left alone: it does not even decay. */
void weir_add_update(weir_sequence *sequence, const weir_graph *graph, const weir_step_form *form,
                     bool (*has_gradient)(const void *user, int tensor), const void *user);
/* These only add each weight's penalty to loss_sum. */
void weir_add_penalties(weir_sequence *sequence, const weir_graph *graph);

#endif
