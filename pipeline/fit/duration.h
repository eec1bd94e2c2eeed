/* How long a training lasts without --epochs. It follows from the dataset's size and the batch
 * alone, so it is the same for every fold and on every machine. */
#ifndef WEIR_PIPELINE_FIT_DURATION_H
#define WEIR_PIPELINE_FIT_DURATION_H

#include "pipeline/feed/data.h"
#include "pipeline/score/tracker.h"

/* The epochs without a gain after which a training has converged. */
int weir_duration_patience(const weir_data *data, const weir_train_options *options);

/* The epochs where --epochs is not given. `needs_total` is for a cosine schedule and halving. */
int weir_duration_epochs(const weir_data *data, int batch_rows, bool validates, bool needs_total);

/* WEIR_ERR_EXISTS if a stored training has `begun` an epoch past `most_epochs`. */
weir_status weir_duration_check(int begun, int most_epochs, weir_error *err);

#endif
