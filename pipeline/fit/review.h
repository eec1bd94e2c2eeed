/* One more pass over the validation rows, with the best weights. It keeps what a report draws: a
 * confusion matrix, or an even sample of predictions beside the truth. */
#ifndef WEIR_PIPELINE_FIT_REVIEW_H
#define WEIR_PIPELINE_FIT_REVIEW_H

#include "pipeline/fit/session.h"

enum { WEIR_REVIEW_BYTES = 512 << 10 }; /* The most that it takes from the heap. */

/* Hears of each validation row, in order. An implementation embeds this first. */
typedef struct weir_listener {
    weir_status (*hear)(struct weir_listener *self, const float *outputs, weir_error *err);
} weir_listener;

/* For a lone learner that is done. It overwrites the net's weights, so save the checkpoint first.
 * `listener` may be NULL. The caller releases `*review`, which is null without validation. */
weir_status weir_review(weir_trainer *trainer, weir_listener *listener, json_t **review,
                        weir_error *err);

#endif
