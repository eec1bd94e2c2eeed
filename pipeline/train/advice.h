/* Refusing a training that cannot fit, with ways out that have each been planned and do fit. */
#ifndef WEIR_PIPELINE_TRAIN_ADVICE_H
#define WEIR_PIPELINE_TRAIN_ADVICE_H

#include "pipeline/budget/outfit.h"

/* Always fails. `given` are the options that the outfit's settings were made from. */
weir_status weir_remedy_refuse(weir_outfit *outfit, const weir_train_options *given,
                               weir_error *err);

#endif
