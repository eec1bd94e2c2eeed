/* From the flags and what the data calls for to the rule that splits it. */
#ifndef WEIR_PIPELINE_FEED_SPLIT_RULE_H
#define WEIR_PIPELINE_FEED_SPLIT_RULE_H

#include "pipeline/feed/data.h"
#include "pipeline/feed/split.h"

/* It also fills in the defaults of the options that concern validation. */
weir_status weir_split_rule_resolve(weir_train_options *options, const weir_data *data,
                                    weir_split_rule *split, weir_error *err);

#endif
