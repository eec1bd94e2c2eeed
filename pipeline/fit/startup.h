/* What a training must follow: the run that --init names, and the format of what is at -o. A run or
 * a study keeps the format that it was begun in until it is replaced. */
#ifndef WEIR_PIPELINE_FIT_STARTUP_H
#define WEIR_PIPELINE_FIT_STARTUP_H

#include "pipeline/feed/data.h"
#include "pipeline/origin/origin.h"

typedef struct weir_request {
    weir_dataset *dataset;
    const char *output; /* May be NULL. */
    const weir_train_options *training;
    const weir_sweep_options *sweep; /* NULL for a single training. */
    weir_origin *origin;
    const weir_context *context;
} weir_request;

weir_status weir_precedent_find(weir_precedent *precedent, const weir_request *request,
                                weir_error *err);

#endif
