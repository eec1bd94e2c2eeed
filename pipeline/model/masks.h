/* Masks through the layers of --model. A padded sequence has a mask of (steps), with 1 for a real
 * step. Such a row gives, at its real steps, what it would give alone at its own length.
 *
 * These functions add nodes that the summary does not list. Each leaves a tensor without a mask as
 * it is, and adds nothing for it. */
#ifndef WEIR_PIPELINE_MODEL_MASKS_H
#define WEIR_PIPELINE_MODEL_MASKS_H

#include "pipeline/model/model.h"

/* -1 if it has none. */
int weir_mask_of(const weir_model *model, int tensor);

/* `*x` has NaN at its padded steps, and becomes a tensor with zeros there and a mask. */
weir_status weir_masks_begin(weir_model *model, int *x, weir_error *err);
/* Makes `*x` what the layer must read, so that no padded step reaches a real one. A layer that
 * takes the mask itself needs nothing. */
weir_status weir_masks_before(weir_model *model, weir_layer layer, int *x, weir_error *err);
/* Finishes `*y`, which the layer made of `x`, and gives it its mask. */
weir_status weir_masks_after(weir_model *model, weir_layer layer, int x, int *y, weir_error *err);
/* Gives `y`, a merge of these tensors, the steps that are real in all of them. */
weir_status weir_masks_merge(weir_model *model, const int *parts, int count, int y,
                             weir_error *err);

#endif
