#include "pipeline/run/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/fork.h"
#include "base/half.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "safetensors is little-endian, and floats are written as they lie in memory"
#endif

#define OPENING "{\"__metadata__\":{\"checksum\":\""
#define NO_CHECKSUM "0000000000000000"

enum {
    LENGTH_BYTES = 8,
    SEAL_AT = LENGTH_BYTES + sizeof OPENING - 1,
    SEAL_BYTES = sizeof NO_CHECKSUM - 1,
    LARGEST_HEADER_BYTES = 100000000,
    PIECE_FLOATS = 16384,
};

static bool holds(const weir_tensor_group *group, const weir_tensor *tensor) {
    return group->values &&
           (group->trained_only ? weir_tensor_is_trained(tensor) : weir_tensor_is_weight(tensor));
}

static const weir_tensor *first_of(const weir_model *model, const weir_tensor_group *group) {
    return (group->part ? group->part : model)->graph.tensors;
}

static const weir_tensor *end_of(const weir_model *model, const weir_tensor_group *group) {
    return first_of(model, group) + (group->part ? group->part : model)->graph.tensor_count;
}

typedef struct tensor_name {
    char text[96];
} tensor_name;

static tensor_name name_of(const weir_tensor_group *group, const weir_tensor *tensor) {
    tensor_name name;
    snprintf(name.text, sizeof name.text, "%s%s", group->prefix, tensor->name);
    return name;
}

/* Metadata may only be text, so the notes go in as JSON within a string. */
static json_t *metadata_of(const json_t *notes) {
    json_t *metadata = json_pack("{ss}", "checksum", NO_CHECKSUM);
    if (!notes) return metadata;
    char *text = weir_json_dump(notes, JSON_COMPACT);
    weir_json_put(&metadata, "weir", json_string(text));
    free(text);
    return metadata;
}

static char *header_text(const weir_model *model, const weir_tensor_group *groups, int group_count,
                         const json_t *notes) {
    json_t *header = json_pack("{so}", "__metadata__", metadata_of(notes));
    json_int_t end = 0;
    for (const weir_tensor_group *group = groups; group < groups + group_count; group++)
        for (const weir_tensor *at = first_of(model, group); at < end_of(model, group); at++) {
            if (!holds(group, at)) continue;
            json_int_t begin = end;
            end += at->count * (json_int_t)sizeof(float);
            weir_json_put(&header, name_of(group, at).text,
                          json_pack("{ss so s[II]}", "dtype", "F32", "shape",
                                    weir_shape_to_json(at->shape), "data_offsets", begin, end));
        }
    char *text = weir_json_dump(header, JSON_COMPACT);
    json_decref(header);
    return text;
}

typedef struct sealed_output {
    FILE *stream;
    XXH3_state_t *hash;
} sealed_output;

static void put(sealed_output *output, const void *bytes, size_t count) {
    XXH3_64bits_update(output->hash, bytes, count);
    fwrite(bytes, 1, count, output->stream);
}

static void put_header(sealed_output *output, const char *header) {
    size_t text_bytes = strlen(header), padding_bytes = -text_bytes % 8;
    uint64_t length = text_bytes + padding_bytes;
    put(output, &length, LENGTH_BYTES);
    put(output, header, text_bytes);
    put(output, "       ", padding_bytes);
}

static weir_status put_tensor(sealed_output *output, const weir_tensor_group *group,
                              const weir_tensor *tensor, weir_error *err) {
    float piece[PIECE_FLOATS];
    for (int64_t done = 0; done < tensor->count; done += PIECE_FLOATS) {
        size_t bytes = (size_t)WEIR_MIN(PIECE_FLOATS, tensor->count - done) * sizeof(float);
        const float *from = group->values + tensor->offset + done;
        weir_backend *backend = group->backend;
        if (backend) WEIR_TRY(backend->ops->read(backend, piece, from, bytes, err));
        put(output, backend ? piece : from, bytes);
    }
    return WEIR_OK;
}

static weir_status put_tensors(sealed_output *output, const weir_model *model,
                               const weir_tensor_group *groups, int group_count, weir_error *err) {
    for (const weir_tensor_group *group = groups; group < groups + group_count; group++)
        for (const weir_tensor *at = first_of(model, group); at < end_of(model, group); at++)
            if (holds(group, at)) WEIR_TRY(put_tensor(output, group, at, err));
    return WEIR_OK;
}

weir_status weir_safetensors_save(const char *path, const weir_model *model,
                                  const weir_tensor_group *groups, int group_count,
                                  const json_t *notes, uint64_t *checksum, weir_error *err) {
    char *header = header_text(model, groups, group_count, notes);
    sealed_output output = {.hash = XXH3_createState()};
    weir_draft draft = {0};
    weir_status status =
        header && output.hash ? weir_draft_open(&draft, path, err) : weir_fail_memory(err);
    if (status == WEIR_OK) {
        output.stream = draft.stream;
        XXH3_64bits_reset(output.hash);
        put_header(&output, header);
        status = put_tensors(&output, model, groups, group_count, err);
    }
    if (status == WEIR_OK && fseek(draft.stream, SEAL_AT, SEEK_SET) != 0)
        status = weir_fail_errno(err, "cannot write %s", path);
    if (status == WEIR_OK) {
        *checksum = XXH3_64bits_digest(output.hash);
        fprintf(draft.stream, "%016" PRIx64, *checksum);
    }
    XXH3_freeState(output.hash);
    free(header);
    return weir_draft_close(&draft, status, err);
}

static weir_status refuse_damaged(const weir_safetensors *file, weir_error *err) {
    if (ferror(file->stream)) return weir_fail_errno(err, "cannot read %s", file->path);
    if (file->foreign)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is not a whole safetensors file; fetch it again, or convert a .pth "
                         "with safetensors.torch.save_file",
                         file->path);
    return weir_fail(err, WEIR_ERR_DAMAGED,
                     "%s is damaged or was edited; restore it from a copy, or train again with "
                     "--overwrite",
                     file->path);
}

static weir_status check_seal(weir_safetensors *file, bool required, weir_error *err) {
    char piece[PIECE_FLOATS * sizeof(float)], stored[SEAL_BYTES], computed[SEAL_BYTES + 1];
    size_t bytes = fread(piece, 1, sizeof piece, file->stream);
    file->foreign = !required && (bytes < SEAL_AT ||
                                  memcmp(piece + LENGTH_BYTES, OPENING, sizeof OPENING - 1) != 0);
    if (bytes < SEAL_AT + SEAL_BYTES) return refuse_damaged(file, err);
    memcpy(stored, piece + SEAL_AT, SEAL_BYTES);
    if (!file->foreign) memset(piece + SEAL_AT, '0', SEAL_BYTES);
    XXH3_state_t *hash = XXH3_createState();
    if (!hash) return weir_fail_memory(err);
    XXH3_64bits_reset(hash);
    for (; bytes > 0; bytes = fread(piece, 1, sizeof piece, file->stream))
        XXH3_64bits_update(hash, piece, bytes);
    file->checksum = XXH3_64bits_digest(hash);
    XXH3_freeState(hash);
    if (ferror(file->stream)) return refuse_damaged(file, err);
    snprintf(computed, sizeof computed, "%016" PRIx64, file->checksum);
    return file->foreign || memcmp(stored, computed, SEAL_BYTES) == 0 ? WEIR_OK
                                                                      : refuse_damaged(file, err);
}

/* The JSON must fill its stated length, or the values would be read from the wrong place. */
static weir_status read_header(weir_safetensors *file, weir_error *err) {
    uint64_t length = 0;
    if (fseek(file->stream, 0, SEEK_SET) != 0 ||
        fread(&length, LENGTH_BYTES, 1, file->stream) != 1 || length > LARGEST_HEADER_BYTES)
        return refuse_damaged(file, err);
    file->data_start = LENGTH_BYTES + (int64_t)length;
    char *text = malloc(length + 1);
    if (!text) return weir_fail_memory(err);
    weir_status status = fread(text, 1, length, file->stream) == length
                             ? weir_json_parse(text, length, &file->header, err)
                             : refuse_damaged(file, err);
    free(text);
    WEIR_TRY(status);
    const json_t *notes = json_object_get(json_object_get(file->header, "__metadata__"), "weir");
    if (file->foreign) notes = NULL;
    if (json_is_string(notes))
        WEIR_TRY(weir_json_parse(json_string_value(notes), json_string_length(notes), &file->notes,
                                 err));
    return json_is_object(file->header) && (file->notes || !notes) ? WEIR_OK
                                                                   : refuse_damaged(file, err);
}

static weir_status open_file(weir_safetensors *file, const char *path, bool sealed,
                             weir_error *err) {
    *file = (weir_safetensors){.path = strdup(path)};
    if (!file->path) return weir_fail_memory(err);
    file->stream = weir_stream_open(path, "rbe");
    if (!file->stream) return weir_fail_errno(err, "cannot open %s", path);
    WEIR_TRY(check_seal(file, sealed, err));
    WEIR_TRY(read_header(file, err));
    weir_stream_share(file->stream); /* An open run may be used after a fork. */
    return WEIR_OK;
}

weir_status weir_safetensors_open(weir_safetensors *file, const char *path, weir_error *err) {
    return open_file(file, path, true, err);
}

weir_status weir_safetensors_open_any(weir_safetensors *file, const char *path, weir_error *err) {
    return open_file(file, path, false, err);
}

weir_status weir_safetensors_open_rest(weir_safetensors *file, const char *path, weir_error *err) {
    file->rest = calloc(1, sizeof *file);
    return file->rest ? weir_safetensors_open(file->rest, path, err) : weir_fail_memory(err);
}

int weir_safetensors_count(const weir_safetensors *file) {
    size_t count = 0;
    for (; file; file = file->rest)
        count += json_object_size(file->header) - !!json_object_get(file->header, "__metadata__");
    return (int)count;
}

static const weir_safetensors *holder_of(const weir_safetensors *file, const char *name) {
    return file->rest && !json_object_get(file->header, name) ? file->rest : file;
}

bool weir_safetensors_has(const weir_safetensors *file, const char *name, const int *shape,
                          int rank) {
    file = holder_of(file, name);
    const json_t *stored = json_object_get(json_object_get(file->header, name), "shape");
    bool same = json_array_size(stored) == (size_t)rank;
    for (int i = 0; same && i < rank; i++)
        same = json_integer_value(json_array_get(stored, i)) == shape[i];
    return same;
}

/* In place: the halves lie in the first half of `values`. */
static void widen(float *values, int count, float (*value_of)(uint16_t)) {
    for (size_t i = (size_t)count; i-- > 0;) {
        uint16_t half = 0;
        memcpy(&half, (const char *)values + i * sizeof half, sizeof half);
        values[i] = value_of(half);
    }
}

static size_t tensor_bytes(const json_t *shape, size_t value_bytes) {
    size_t bytes = value_bytes;
    for (size_t axis = 0; axis < json_array_size(shape); axis++)
        bytes = weir_size_multiply(bytes, json_integer_value(json_array_get(shape, axis)));
    return bytes;
}

weir_status weir_safetensors_read(const weir_safetensors *file, const char *name, int64_t first,
                                  int count, float *values, weir_error *err) {
    file = holder_of(file, name);
    const json_t *tensor = json_object_get(file->header, name),
                 *shape = json_object_get(tensor, "shape");
    const char *type = weir_json_text_at(tensor, "dtype");
    json_int_t begin = 0, end = 0;
    if (!type || !shape ||
        json_unpack(json_object_get(tensor, "data_offsets"), "[II]", &begin, &end) != 0)
        return refuse_damaged(file, err);
    float (*value_of)(uint16_t) = strcmp(type, "F16") == 0    ? weir_half_value
                                  : strcmp(type, "BF16") == 0 ? weir_bfloat_value
                                                              : NULL;
    if (!value_of && strcmp(type, "F32") != 0)
        return weir_fail(err, WEIR_ERR_INPUT, "%s holds %s as %.8s; save it as float32", file->path,
                         name, type);
    int64_t size = value_of ? sizeof(uint16_t) : sizeof(float);
    if (begin < 0 || end < begin || end > INT64_MAX - file->data_start ||
        (size_t)(end - begin) != tensor_bytes(shape, size) || end - begin < (first + count) * size)
        return refuse_damaged(file, err);
    ssize_t got =
        pread(fileno(file->stream), values, count * size, file->data_start + begin + first * size);
    if (got < 0) return weir_fail_errno(err, "cannot read %s", file->path);
    if (got != count * size) return refuse_damaged(file, err);
    if (value_of) widen(values, count, value_of);
    return WEIR_OK;
}

static weir_status load_tensor(const weir_safetensors *file, const weir_tensor_group *group,
                               const weir_tensor *tensor, weir_error *err) {
    tensor_name name = name_of(group, tensor);
    if (!weir_safetensors_has(file, name.text, tensor->shape.sizes, tensor->shape.rank))
        return refuse_damaged(file, err);
    float piece[PIECE_FLOATS];
    for (int64_t done = 0; done < tensor->count; done += PIECE_FLOATS) {
        int count = (int)WEIR_MIN(PIECE_FLOATS, tensor->count - done);
        float *to = group->values + tensor->offset + done;
        weir_backend *backend = group->backend;
        WEIR_TRY(weir_safetensors_read(file, name.text, done, count, backend ? piece : to, err));
        if (backend) WEIR_TRY(backend->ops->write(backend, to, piece, count * sizeof(float), err));
    }
    return WEIR_OK;
}

weir_status weir_safetensors_load(const weir_safetensors *file, const weir_model *model,
                                  const weir_tensor_group *group, weir_error *err) {
    for (const weir_tensor *at = first_of(model, group); at < end_of(model, group); at++)
        if (holds(group, at)) WEIR_TRY(load_tensor(file, group, at, err));
    return WEIR_OK;
}

static void close_alone(weir_safetensors *file) {
    if (file->stream) weir_stream_close(file->stream);
    free(file->path);
    json_decref(file->header);
    json_decref(file->notes);
}

void weir_safetensors_close(weir_safetensors *file) {
    if (file->rest) close_alone(file->rest);
    free(file->rest);
    close_alone(file);
    *file = (weir_safetensors){0};
}
