/* Filling one slot of the ring with a pass's next rows, prepared for the model. */
#ifndef WEIR_PIPELINE_FEED_FILL_H
#define WEIR_PIPELINE_FEED_FILL_H

#include "pipeline/feed/feed.h"

/* Rows that are a chunk each, and are only scaled, need no window: the workers decode them straight
 * into the slot. */
bool weir_fill_goes_direct(const weir_feed *feed, const weir_window *window);

/* The floats that a row's plain targets take in a slot. A class is an int64_t. Where a target has
 * an offset, the slot holds all of its rows' targets as doubles, and then the same as floats. */
int weir_fill_plain_floats(const weir_schema *schema);

/* `position` counts the pass's rows, so augmentation is the same however they are batched. */
weir_status weir_fill_slot(weir_feed *feed, const weir_binding *binding, weir_pass *pass,
                           int64_t position, weir_slot *slot, weir_error *err);

#endif
