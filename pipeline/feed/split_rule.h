/* From the flags, the dataset and the run of --init to the rule that splits the rows. */
#ifndef WEIR_PIPELINE_FEED_SPLIT_RULE_H
#define WEIR_PIPELINE_FEED_SPLIT_RULE_H

#include "pipeline/feed/data.h"
#include "pipeline/split/split.h"

/* Takes the data's census, if the options call for one. */
weir_status weir_split_examine(weir_data *data, const weir_train_options *given,
                               const weir_context *context, weir_error *err);

/* Fills in the defaults of the options that concern validation, and makes the rule. */
weir_status weir_split_rule_resolve(weir_train_options *options, const weir_data *data,
                                    weir_split_rule *split, weir_error *err);
/* Whether the validation rows are the set that the dataset came with. */
bool weir_split_is_given(const weir_train_options *options, const weir_dataset *dataset);
/* Whether --seed would decide the split, or a study's folds, if --split-seed were not given. */
bool weir_split_follows_seed(const weir_train_options *options, bool has_folds,
                             const weir_data *data);
/* Whether the same dataset and flags would give this split again without --init. */
bool weir_split_is_repeatable(const weir_data *data);
/* The name of its kind, or null if it holds no rows out. */
json_t *weir_split_describe(const weir_split *split);

#endif
