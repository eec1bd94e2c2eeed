/* The seal is the object's first key, "checksum": XXH3-64 of all the text after its line. */
#include "base/json.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/fork.h"
#include "base/text.h"

#define SEAL_START "{\"checksum\": \""
#define SEAL_FORMAT SEAL_START "%016" PRIx64 "\",\n"
enum { SEAL_BYTES = 33 };

json_t *weir_json_number(double value) { return isfinite(value) ? json_real(value) : json_null(); }

double weir_json_number_value(const json_t *json) {
    return json_is_number(json) ? json_number_value(json) : NAN;
}

json_t *weir_json_text(const char *text) {
    if (!text) return json_null();
    size_t length = strlen(text);
    if (weir_utf8_prefix(text, length) == length) return json_string(text);
    char *copy = strdup(text);
    if (copy) weir_utf8_repair(copy);
    json_t *json = json_string(copy);
    free(copy);
    return json;
}

json_t *weir_json_texts(const char *const *texts, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++) weir_json_push(&list, weir_json_text(texts[i]));
    return list;
}

json_t *weir_json_checksum(uint64_t checksum) { return json_sprintf("%016" PRIx64, checksum); }

bool weir_json_checksum_value(const json_t *json, uint64_t *checksum) {
    const char *text = json_string_value(json);
    if (!text || strlen(text) != 16 || strspn(text, "0123456789abcdef") != 16) return false;
    *checksum = strtoull(text, NULL, 16);
    return true;
}

void weir_json_put(json_t **object, const char *key, json_t *value) {
    if (json_object_set_new(*object, key, value) == 0) return;
    json_decref(*object);
    *object = NULL;
}

void weir_json_push(json_t **array, json_t *value) {
    if (json_array_append_new(*array, value) == 0) return;
    json_decref(*array);
    *array = NULL;
}

typedef struct growing_text {
    char *text;
    size_t length, capacity;
    bool failed;
} growing_text;

static int add_text(const char *piece, size_t size_bytes, void *argument) {
    growing_text *self = argument;
    if (!self->failed && self->length + size_bytes >= self->capacity) {
        self->capacity = WEIR_MAX(2 * (self->length + size_bytes), 1024);
        char *grown = realloc(self->text, self->capacity);
        if (grown) self->text = grown;
        self->failed = !grown;
    }
    if (self->failed) return -1;
    memcpy(self->text + self->length, piece, size_bytes);
    self->length += size_bytes;
    self->text[self->length] = '\0';
    return 0;
}

char *weir_json_dump(const json_t *json, size_t flags) {
    growing_text self = {0};
    if (json_dump_callback(json, add_text, &self, flags) == 0 && !self.failed) return self.text;
    free(self.text);
    return NULL;
}

typedef struct unread_text {
    const char *at, *end;
    bool failed;
} unread_text;

/* A byte at a time, since Jansson's lexer ignores a failure to keep one and later clears errno. */
static size_t give_byte(void *into, size_t room_bytes, void *argument) {
    (void)room_bytes;
    unread_text *self = argument;
    self->failed |= weir_errno_shows_no_memory();
    if (self->failed || self->at == self->end) return 0;
    *(char *)into = *self->at++;
    return 1;
}

weir_status weir_json_parse(const char *text, size_t size_bytes, json_t **json, weir_error *err) {
    unread_text self = {text, text + size_bytes};
    errno = 0;
    *json = json_load_callback(give_byte, &self, 0, NULL);
    if (!self.failed && (*json || errno != ENOMEM)) return WEIR_OK;
    json_decref(*json);
    *json = NULL;
    return weir_fail_memory(err);
}

weir_status weir_json_save(const char *path, const json_t *object, weir_error *err) {
    char *text = weir_json_dump(object, JSON_INDENT(1));
    if (!text) return weir_fail_memory(err);
    size_t body_bytes = strlen(text) - 1;
    if (SEAL_BYTES + body_bytes > WEIR_LARGEST_JSON_BYTES) {
        free(text);
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "%s would take %s, and the limit is %s; use fewer columns, categories or sources", path,
            weir_size_text(body_bytes).text, weir_size_text(WEIR_LARGEST_JSON_BYTES).text);
    }
    char *body = text + 2; /* After the opening brace's line; the NUL becomes a last line feed. */
    body[body_bytes - 1] = '\n';
    weir_draft draft;
    weir_status status = weir_draft_open(&draft, path, err);
    if (status == WEIR_OK) {
        fprintf(draft.stream, SEAL_FORMAT, (uint64_t)XXH3_64bits(body, body_bytes));
        fwrite(body, 1, body_bytes, draft.stream);
    }
    free(text);
    return weir_draft_close(&draft, status, err);
}

static bool is_sealed(const char *text, size_t size_bytes) {
    if (size_bytes < SEAL_BYTES) return false;
    char seal[SEAL_BYTES + 1];
    snprintf(seal, sizeof seal, SEAL_FORMAT,
             (uint64_t)XXH3_64bits(text + SEAL_BYTES, size_bytes - SEAL_BYTES));
    return memcmp(text, seal, SEAL_BYTES) == 0;
}

bool weir_json_looks_sealed(const char *path) {
    static const char form[] = SEAL_START "################\",\n";
    char start[SEAL_BYTES];
    FILE *file = weir_stream_open(path, "rbe");
    if (!file) return false;
    bool whole = fread(start, sizeof start, 1, file) == 1;
    weir_stream_close(file);
    int wrong_bytes = 0;
    for (int i = 0; whole && i < SEAL_BYTES; i++)
        wrong_bytes += form[i] == '#' ? !isxdigit((unsigned char)start[i]) : start[i] != form[i];
    return whole && wrong_bytes <= 1;
}

weir_status weir_json_check_format(const json_t *object, const char *path, int newest_format,
                                   weir_error *err) {
    json_int_t format = json_integer_value(json_object_get(object, "format"));
    if (format > newest_format)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is in format %lld, and this weir reads up to %d; upgrade weir", path,
                         (long long)format, newest_format);
    if (format >= 1) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_DAMAGED,
                     "%s is damaged or was edited: it does not match its checksum; restore it "
                     "from a copy, or make it again with --overwrite",
                     path);
}

weir_status weir_json_load(const char *path, int newest_format, json_t **object, weir_error *err) {
    char *text = NULL;
    size_t size_bytes = 0;
    *object = NULL;
    WEIR_TRY(weir_file_read(path, WEIR_LARGEST_JSON_BYTES, &text, &size_bytes, err));
    json_t *json = NULL;
    weir_status status =
        is_sealed(text, size_bytes) ? weir_json_parse(text, size_bytes, &json, err) : WEIR_OK;
    free(text);
    WEIR_TRY(status);
    json_object_del(json, "checksum");
    status = weir_json_check_format(json, path, newest_format, err);
    if (status == WEIR_OK)
        *object = json;
    else
        json_decref(json);
    return status;
}
