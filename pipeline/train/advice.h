/* Advice for a training that does not fit its budget. Each suggestion has been planned, and fits.
 */
#ifndef WEIR_PIPELINE_TRAIN_ADVICE_H
#define WEIR_PIPELINE_TRAIN_ADVICE_H

#include "pipeline/fit/budget.h"

typedef struct weir_advice {
    char text[512];
} weir_advice;

/* Text for weir_plan_refuse, such as ", or with --batch 4". `refused` is the training at the
 * economy that came closest, and `given` are the options that its settings were made from. */
weir_advice weir_advice_for(weir_budget budget, const weir_session_state *refused,
                            const weir_train_options *given);

#endif
