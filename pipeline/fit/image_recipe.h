/* The default flags for images: for a new head on frozen weights, for fine-tuning, and for a small
 * network from scratch. An autoencoder of any rows gets the last too. docs/fine-tuning.md has the
 * experiments behind them. */
#ifndef WEIR_PIPELINE_FIT_IMAGE_RECIPE_H
#define WEIR_PIPELINE_FIT_IMAGE_RECIPE_H

#include "pipeline/origin/origin.h"

/* Fills in each flag that was not given. False, and changes nothing, if no recipe is called for. */
bool weir_image_recipe_apply(weir_train_options *options, const weir_data *data,
                             const weir_origin *origin);
/* Says that pretrained weights would do better, if a recipe has given photos none. */
void weir_image_recipe_advise(const weir_train_options *options, const weir_model *model,
                              const weir_context *context);

#endif
