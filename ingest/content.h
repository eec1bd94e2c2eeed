/* Telling from its first bytes what an input holds. */
#ifndef WEIR_INGEST_CONTENT_H
#define WEIR_INGEST_CONTENT_H

#include "ingest/input.h"

typedef enum weir_content {
    WEIR_CONTENT_TABLE,
    WEIR_CONTENT_ARRAY,
    WEIR_CONTENT_IMAGES
} weir_content;

/* Starts `input` to look at it. A format that weir knows of but does not read is named. */
weir_status weir_content_of(weir_input *input, weir_content *content, weir_error *err);
/* `input` has been started. */
bool weir_image_recognise(const weir_input *input);

#endif
