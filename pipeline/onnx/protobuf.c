#include "pipeline/onnx/protobuf.h"

#include <stdlib.h>
#include <string.h>

typedef enum wire_type { VARINT = 0, SIZED = 2, FOUR_BYTES = 5 } wire_type;

enum { MOST_VARINT_BYTES = 10 };

void weir_protobuf_free(weir_protobuf *buffer) {
    free(buffer->bytes);
    *buffer = (weir_protobuf){0};
}

static void insert(weir_protobuf *buffer, size_t at, const void *bytes, size_t size_bytes) {
    if (buffer->failed) return;
    size_t needed_bytes = buffer->used_bytes + size_bytes;
    if (needed_bytes >= buffer->capacity_bytes) {
        unsigned char *grown = realloc(buffer->bytes, 2 * needed_bytes + 1);
        buffer->failed = !grown;
        if (!grown) return;
        buffer->bytes = grown;
        buffer->capacity_bytes = 2 * needed_bytes + 1;
    }
    memmove(buffer->bytes + at + size_bytes, buffer->bytes + at, buffer->used_bytes - at);
    memcpy(buffer->bytes + at, bytes, size_bytes);
    buffer->used_bytes = needed_bytes;
}

static void insert_varint(weir_protobuf *buffer, size_t at, uint64_t value) {
    unsigned char bytes[MOST_VARINT_BYTES];
    size_t count = 0;
    for (; value >= 0x80; value >>= 7) bytes[count++] = (unsigned char)(value | 0x80);
    bytes[count++] = (unsigned char)value;
    insert(buffer, at, bytes, count);
}

static void insert_tag(weir_protobuf *buffer, size_t at, int field, wire_type type) {
    insert_varint(buffer, at, (uint64_t)field << 3 | type);
}

void weir_protobuf_integer(weir_protobuf *buffer, int field, int64_t value) {
    insert_tag(buffer, buffer->used_bytes, field, VARINT);
    insert_varint(buffer, buffer->used_bytes, (uint64_t)value);
}

void weir_protobuf_float(weir_protobuf *buffer, int field, float value) {
    insert_tag(buffer, buffer->used_bytes, field, FOUR_BYTES);
    insert(buffer, buffer->used_bytes, &value, sizeof value);
}

void weir_protobuf_text(weir_protobuf *buffer, int field, const char *text) {
    weir_protobuf_announce(buffer, field, strlen(text));
    insert(buffer, buffer->used_bytes, text, strlen(text));
}

void weir_protobuf_announce(weir_protobuf *buffer, int field, size_t size_bytes) {
    weir_protobuf_wrap(buffer, buffer->used_bytes, field, size_bytes);
}

void weir_protobuf_wrap(weir_protobuf *buffer, size_t start, int field, size_t later_bytes) {
    insert_varint(buffer, start, buffer->used_bytes - start + later_bytes);
    insert_tag(buffer, start, field, SIZED);
}
