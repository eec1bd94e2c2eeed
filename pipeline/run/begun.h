/* The format that a run or a study was begun in, which it keeps until it is replaced. */
#ifndef WEIR_PIPELINE_RUN_BEGUN_H
#define WEIR_PIPELINE_RUN_BEGUN_H

#include "base/error.h"

/* That of the run or study at `output`, finished or not. It is the newest if `output` is NULL,
 * holds neither or is to be overwritten. */
weir_status weir_begun_format(const char *output, const weir_train_options *options, int *format,
                              weir_error *err);

#endif
