/* Protocol Buffers' wire format, written into memory. Running out of that is remembered, so that a
 * message can be built without checks and tested once. A zeroed buffer is empty. */
#ifndef WEIR_PIPELINE_ONNX_PROTOBUF_H
#define WEIR_PIPELINE_ONNX_PROTOBUF_H

#include "base/error.h"

typedef struct weir_protobuf {
    unsigned char *bytes;
    size_t used_bytes, capacity_bytes;
    bool failed;
} weir_protobuf;

void weir_protobuf_free(weir_protobuf *buffer);

void weir_protobuf_integer(weir_protobuf *buffer, int field, int64_t value);
void weir_protobuf_float(weir_protobuf *buffer, int field, float value);
void weir_protobuf_text(weir_protobuf *buffer, int field, const char *text);
/* The head of a field whose `size_bytes` of contents follow. */
void weir_protobuf_announce(weir_protobuf *buffer, int field, size_t size_bytes);
/* Makes all from offset `start` on into one field, together with `later_bytes` that are to follow
 * outside the buffer. */
void weir_protobuf_wrap(weir_protobuf *buffer, size_t start, int field, size_t later_bytes);

#endif
