/* out-of-fold.csv: for every row or window, the prediction of the fold that validated on it. */
#ifndef WEIR_PIPELINE_STUDY_OUT_OF_FOLD_H
#define WEIR_PIPELINE_STUDY_OUT_OF_FOLD_H

#include "pipeline/fit/result.h"

/* Has each fold's validation rows visited with `saving`, one fold after another. */
typedef weir_status weir_fold_visitor(void *user, weir_result_saving saving, weir_error *err);

weir_status weir_out_of_fold_write(const weir_data *data, const char *folder,
                                   weir_fold_visitor *visit_folds, void *user,
                                   const weir_context *context, weir_error *err);

#endif
