/* Telling whether a dataset's rows are sequences that were padded to one length. */
#ifndef WEIR_PIPELINE_PREPARE_PADDING_H
#define WEIR_PIPELINE_PREPARE_PADDING_H

#include "pipeline/model/model.h"
#include "store/dataset.h"

/* Sets `padding`, `may_be_padded` and `most_value`. It reads an even sample of the chunks, and none
 * if the rows cannot be sequences. */
weir_status weir_padding_find(weir_sequence_shape *found, weir_dataset *dataset, weir_error *err);

#endif
