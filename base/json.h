/* JSON documents that weir stores. Each is sealed with a checksum of its own text, so that a
 * flipped bit in a mean or a name is an error and not a wrong number. */
#ifndef WEIR_BASE_JSON_H
#define WEIR_BASE_JSON_H

#include <jansson.h>

#include "base/error.h"

enum { WEIR_LARGEST_JSON_BYTES = 256 << 20 };

json_t *weir_json_number(double value);            /* null unless finite */
double weir_json_number_value(const json_t *json); /* NaN unless a number */
json_t *weir_json_text(const char *text); /* null for NULL; bytes that are not UTF-8 become '?' */
json_t *weir_json_texts(const char *const *texts, int count); /* An array of those. */
json_t *weir_json_checksum(uint64_t checksum);                /* 16 hexadecimal digits */
bool weir_json_checksum_value(const json_t *json, uint64_t *checksum);

static inline double weir_json_number_at(const json_t *object, const char *key) {
    return weir_json_number_value(json_object_get(object, key));
}

/* NULL unless a string. Unlike json_unpack, it needs no memory. */
static inline const char *weir_json_text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

/* 0 unless an integer. */
static inline int weir_json_int_at(const json_t *object, const char *key) {
    return (int)json_integer_value(json_object_get(object, key));
}

/* Each takes `value` over; if it or the container is NULL, or memory runs out, the container is
 * released and set to NULL. So a document can be built without checks and tested once. */
void weir_json_put(json_t **object, const char *key, json_t *value);
void weir_json_push(json_t **array, json_t *value);

/* In place of json_dumps and json_loadb, which may lose a part of the text if memory runs out. */
char *weir_json_dump(const json_t *json, size_t flags); /* NULL if it does. */
/* Malformed text gives a NULL `*json`, and no failure. */
weir_status weir_json_parse(const char *text, size_t size_bytes, json_t **json, weir_error *err);

/* Writes `object` atomically, sealed, unless it is too large to be loaded again. NULL stands for a
 * document that memory ran out for. */
weir_status weir_json_save(const char *path, const json_t *object, weir_error *err);
/* Loads a sealed object whose "format" this release can read. */
weir_status weir_json_load(const char *path, int newest_format, json_t **object, weir_error *err);
/* That check alone, on an object read from `path`, or on NULL if it failed its checksum. */
weir_status weir_json_check_format(const json_t *object, const char *path, int newest_format,
                                   weir_error *err);
/* Whether there is a file that starts as a sealed one does, but for one byte at most: it is then
 * weir's, even if damaged. */
bool weir_json_looks_sealed(const char *path);

#endif
