/* A frozen backbone gives the same features for a row in every epoch, fold and trial. So they are
 * computed once, into a temporary file, and only the head is trained, on those. */
#ifndef WEIR_PIPELINE_FIT_FEATURES_H
#define WEIR_PIPELINE_FIT_FEATURES_H

#include "pipeline/fit/settings.h"

/* Tells the data what these settings will read: its rows, features or both. Call it for each model
 * before any session is made, and begin with `data->is_unread` set. `*most` covers what computing
 * the features takes on `backend`, beyond the memory that the training has anyway. */
weir_status weir_features_want(weir_data *data, const weir_settings *settings,
                               weir_backend *backend, weir_footprint *most, weir_error *err);
void weir_features_allow(weir_plan *plan, weir_footprint most);

/* Fills the files that these settings read, unless that is done. It has a plan of its own, so call
 * it before the training's is opened. */
weir_status weir_features_compute(weir_data *data, const weir_settings *settings,
                                  const weir_context *context, weir_error *err);

#endif
