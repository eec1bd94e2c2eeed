/* A model in pieces: its blocks, which fine-tuning treats one by one, and its two parts on either
 * side of a cut. A cut is a tensor that all later nodes need nothing before. */
#ifndef WEIR_PIPELINE_MODEL_PARTS_H
#define WEIR_PIPELINE_MODEL_PARTS_H

#include "pipeline/model/model.h"

/* Of the layers before the head. A front end may name them. Otherwise a block is a residual, or
 * outside one a layer with a kernel and what follows it. */
int weir_model_blocks(const weir_model *model);
/* Freezes all but the last `count` blocks and the head. */
void weir_model_unfreeze(weir_model *model, int count);
/* Each block learns at `factor` times the rate of the one after it. */
void weir_model_decay_rates(weir_model *model, double factor);

/* The last cut that training can never change, if computing it once would pay; otherwise 0. */
int weir_model_frozen_cut(const weir_model *model);
/* What the last layer with a kernel reads or, in an autoencoder, the narrowest layer gives. */
int weir_model_features(const weir_model *model);
bool weir_model_is_cut(const weir_model *model, int tensor);

/* The nodes up to a tensor, which they give as their output; and those after a cut, which they take
 * as their input. Tensors keep their numbers and their names, and those of the other part become
 * empty activations. A part borrows from the model. Free it even after a failure. */
weir_status weir_model_backbone(const weir_model *model, int tensor, weir_model *part,
                                weir_error *err);
weir_status weir_model_head_part(const weir_model *model, int cut, weir_model *part,
                                 weir_error *err);
void weir_model_free_part(weir_model *part);

#endif
