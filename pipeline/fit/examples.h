/* The validation images that a run got most wrong, as small pictures for its report. They are kept
 * in the run, since its dataset may be gone by then. */
#ifndef WEIR_PIPELINE_FIT_EXAMPLES_H
#define WEIR_PIPELINE_FIT_EXAMPLES_H

#include "pipeline/feed/feed.h"
#include "pipeline/prepare/link.h"

typedef struct weir_examples weir_examples;

/* The most memory that they take; 0 for data that has no pictures. */
size_t weir_examples_bytes(const weir_data *data);
/* `*examples` is NULL for such data. The other calls accept that. */
weir_status weir_examples_open(weir_examples **examples, const weir_feed *feed,
                               const weir_link *link, weir_error *err);
/* The validation rows, in order. */
void weir_examples_add(weir_examples *self, const float *outputs, const float *targets);
weir_status weir_examples_save(weir_examples *self, const char *folder, weir_error *err);
void weir_examples_close(weir_examples *examples);

#endif
