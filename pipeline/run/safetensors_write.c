#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/file.h"
#include "pipeline/run/safetensors_layout.h"

static json_t *shape_of(const weir_tensor *tensor) {
    json_t *shape = json_array();
    for (int i = 0; i < tensor->rank; i++) weir_json_push(&shape, json_integer(tensor->shape[i]));
    return shape;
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
        for (const weir_tensor *at = model->tensors; at < model->tensors + model->tensor_count;
             at++) {
            if (!holds(group, at)) continue;
            json_int_t begin = end;
            end += at->count * (json_int_t)sizeof(float);
            weir_json_put(&header, name_of(group, at).text,
                          json_pack("{ss so s[II]}", "dtype", "F32", "shape", shape_of(at),
                                    "data_offsets", begin, end));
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
        if (group->net) WEIR_TRY(weir_net_read(group->net, group->index, piece, from, bytes, err));
        put(output, group->net ? piece : from, bytes);
    }
    return WEIR_OK;
}

static weir_status put_tensors(sealed_output *output, const weir_model *model,
                               const weir_tensor_group *groups, int group_count, weir_error *err) {
    for (const weir_tensor_group *group = groups; group < groups + group_count; group++)
        for (const weir_tensor *at = model->tensors; at < model->tensors + model->tensor_count;
             at++)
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
