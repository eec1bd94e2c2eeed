/* Whether a dataset's order shows in its chunks, so that a few of them make a poor batch. */
#ifndef WEIR_PIPELINE_FEED_SORTED_H
#define WEIR_PIPELINE_FEED_SORTED_H

#include "pipeline/feed/window.h"

/* Makes a narrow window shuffle in slices if two rows of one chunk are more alike than rows of two:
 * in their targets or, without any, in their values. The window must be open and idle. The verdict
 * depends on the dataset alone. */
weir_status weir_window_slice_if_sorted(weir_window *window, weir_error *err);

#endif
