/* A model's schema: its dataset's, with each column's derived inputs chosen. The plan needs the
 * number of inputs, so they are chosen before the split, from all rows. Nothing is learnt by that:
 * an input that does not vary in the training rows is fed as 0. */
#ifndef WEIR_PIPELINE_PREPARE_MODEL_SCHEMA_H
#define WEIR_PIPELINE_PREPARE_MODEL_SCHEMA_H

#include "store/dataset.h"

/* It borrows from the dataset, and has no derived inputs yet. Free it even after a failure. */
weir_status weir_model_schema_init(weir_schema *model, const weir_dataset *dataset,
                                   weir_error *err);
void weir_model_schema_free(weir_schema *model);
/* Gives it an autoencoder's one target, in place of the dataset's. */
void weir_model_schema_reconstruct(weir_schema *model);

/* Chooses the derived inputs to suit the dataset's gaps and dates. */
weir_status weir_model_schema_derive(weir_schema *model, weir_dataset *dataset,
                                     const weir_context *context, weir_error *err);
/* Has the feed give codes for the categories that have too many names to be one-hot. */
void weir_model_schema_code(weir_schema *model);
/* Takes the targets of a dataset that is weir_schema_may_be_per_step as one target at each step:
 * `as_classes`, which run from the least to the largest value, or else as numbers. */
weir_status weir_model_schema_take_by_steps(weir_schema *model, const weir_dataset *dataset,
                                            bool as_classes, weir_error *err);
/* Takes the derived inputs and the codes that an earlier run's weights expect. */
weir_status weir_model_schema_follow(weir_schema *model, const weir_schema *earlier,
                                     weir_error *err);

#endif
