/* Out-of-fold predictions: for every row, that of the fold which validated on it, if any did. Folds
 * report their rows in turn into a scratch file, so no memory grows with the rows. */
#ifndef WEIR_PIPELINE_STUDY_OUT_OF_FOLD_H
#define WEIR_PIPELINE_STUDY_OUT_OF_FOLD_H

#include "base/file.h"
#include "pipeline/fit/review.h"

typedef struct weir_out_of_fold {
    weir_listener listener; /* For the review of the fold that `feed` serves. */
    const weir_feed *feed;
    int64_t next_row;
    const weir_data *data;
    const weir_context *context;
    double reported_seconds;
    weir_path scratch_path;
    FILE *scratch; /* (rows, 1 + outputs) doubles: the fold from 1, then logits or targets. */
    double *record;
} weir_out_of_fold;

/* It reports to `context` as it goes, and stops if that asks it to. Close it even after a failure.
 */
weir_status weir_out_of_fold_open(weir_out_of_fold *self, const weir_data *data, const char *folder,
                                  const weir_context *context, weir_error *err);
weir_listener *weir_out_of_fold_listen(weir_out_of_fold *self, const weir_feed *feed);
weir_status weir_out_of_fold_write(weir_out_of_fold *self, const char *path, weir_error *err);
void weir_out_of_fold_close(weir_out_of_fold *self);

#endif
