/* Copying a run, or a study's best, to a folder of its own. */
#ifndef WEIR_PIPELINE_RUN_COPY_H
#define WEIR_PIPELINE_RUN_COPY_H

#include "base/error.h"

/* weir_run_copy. */
weir_status weir_best_copy(const char *path, const char *output, bool overwrite, weir_error *err);

#endif
