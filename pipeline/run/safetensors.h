/* safetensors files, streamed so that neither side holds a second copy of the weights. Ours open in
 * any reader. They are also sealed: the first entry of the metadata is the XXH3-64 of the whole
 * file, taken with that entry's digits as zeros. */
#ifndef WEIR_PIPELINE_RUN_SAFETENSORS_H
#define WEIR_PIPELINE_RUN_SAFETENSORS_H

#include "kernels/backend.h"
#include "pipeline/model/model.h"

/* One array that is laid out as a model's weights are. */
typedef struct weir_tensor_group {
    const char *prefix; /* Of its tensors' names. */
    float *values;      /* NULL leaves the group out. */
    bool trained_only;
    weir_backend *backend;  /* Whose memory `values` is in; NULL for the host's. */
    const weir_model *part; /* NULL, or the part of the model that it is laid out for. */
} weir_tensor_group;

/* Writes the file whole or not at all. `notes` may be NULL. */
weir_status weir_safetensors_save(const char *path, const weir_model *model,
                                  const weir_tensor_group *groups, int group_count,
                                  const json_t *notes, uint64_t *checksum, weir_error *err);

typedef struct weir_safetensors {
    FILE *stream;
    char *path;
    json_t *header, *notes;
    int64_t data_start;
    uint64_t checksum;
    bool foreign;                  /* Another program wrote it, so it has no seal. */
    struct weir_safetensors *rest; /* NULL, or a file with the tensors that this one lacks. */
} weir_safetensors;

/* Checks the seal. Close the file even after a failure. */
weir_status weir_safetensors_open(weir_safetensors *file, const char *path, weir_error *err);
/* Likewise, but takes another program's file too, which has no seal. */
weir_status weir_safetensors_open_any(weir_safetensors *file, const char *path, weir_error *err);
/* Gives a file its `rest`, which it closes with itself. */
weir_status weir_safetensors_open_rest(weir_safetensors *file, const char *path, weir_error *err);
int weir_safetensors_count(const weir_safetensors *file);
bool weir_safetensors_has(const weir_safetensors *file, const char *name, const int *shape,
                          int rank);
/* Values of a tensor that is F32, F16 or BF16. Several threads may read one file. */
weir_status weir_safetensors_read(const weir_safetensors *file, const char *name, int64_t first,
                                  int count, float *values, weir_error *err);
/* A whole group, of a file that weir wrote for this model. */
weir_status weir_safetensors_load(const weir_safetensors *file, const weir_model *model,
                                  const weir_tensor_group *group, weir_error *err);
void weir_safetensors_close(weir_safetensors *file);

#endif
