/* --stage: a copy of a dataset on a node's own disk, made once for all of a user's jobs there. */
#include "store/dataset.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/context.h"
#include "base/detour.h"
#include "store/reader.h"
#include "store/writer.h"

typedef struct staging {
    const weir_dataset *dataset;
    const weir_context *context;
    weir_path path;
} staging;

/* The manifest is written anew, since an append may have replaced the one that was opened. */
static weir_status copy_all(const staging *self, weir_output *output, weir_error *err) {
    const weir_manifest *manifest = &self->dataset->manifest;
    const char *folder = weir_output_work_folder(output);
    weir_notice(self->context, "copying %s to %s", self->dataset->path.text, self->path.text);
    WEIR_TRY(weir_output_clear(output, err));
    chmod(folder, S_IRWXU); /* A node's disk is open to others, where the dataset may not be. */
    weir_progress progress = {.stage = "stage", .unit = "bytes"};
    for (int i = 0; i < manifest->shard_count; i++) progress.total += manifest->shards[i].bytes;
    for (int i = 0; i < manifest->shard_count; i++) {
        const char *file = manifest->shards[i].file;
        weir_status status =
            weir_file_copy(self->dataset->folder_fd, file, weir_path_of("%s/%s", folder, file).text,
                           self->context, &progress, err);
        if (status != WEIR_OK && faccessat(self->dataset->folder_fd, file, F_OK, 0) != 0)
            return weir_dataset_fail_errno(self->dataset, &manifest->shards[i], "open", err);
        WEIR_TRY(status);
    }
    json_t *json = weir_manifest_to_json(manifest);
    weir_status status =
        weir_json_save(weir_path_of("%s/" WEIR_MANIFEST_FILE, folder).text, json, err);
    json_decref(json);
    return status == WEIR_OK ? weir_output_publish(output, err) : status;
}

/* Opening also finds a shard that a cleaner of temporary folders has removed. */
static bool open_copy(const staging *self, weir_dataset **staged) {
    weir_error unused;
    if (weir_dataset_open(staged, self->path.text, &unused) == WEIR_OK &&
        (*staged)->info.digest == self->dataset->info.digest)
        return true;
    weir_dataset_close(*staged);
    *staged = NULL;
    return false;
}

/* The copy is weir's own, so what is left of a damaged one need not look like a dataset. */
static weir_status make_copy(const staging *self, const weir_lease *turn, weir_dataset **staged,
                             weir_error *err) {
    weir_path folder =
        weir_detour_add(weir_path_parent(self->path.text).text, weir_lease_route(turn).text);
    weir_path fenced = weir_path_of("%s/%s", folder.text, basename(self->path.text));
    weir_output *output = NULL;
    WEIR_TRY(weir_output_files_remove(&weir_dataset_output, fenced.text, NULL, err));
    WEIR_TRY(weir_file_remove(weir_path_of("%s/" WEIR_FLAG_FILE, fenced.text).text, err));
    WEIR_TRY(weir_output_open(&output, fenced.text, &weir_dataset_output, err));
    weir_status status = copy_all(self, output, err);
    weir_output_close(output, false);
    return status == WEIR_OK ? weir_dataset_open(staged, self->path.text, err) : status;
}

/* A job that was suspended and lost its turn has lost nothing else, so it waits for another. */
static weir_status stage(const staging *self, const char *folder, weir_dataset **staged,
                         weir_error *err) {
    while (!open_copy(self, staged)) {
        weir_lease *turn = NULL;
        WEIR_TRY(weir_folders_make(weir_path_of("%s", folder), err));
        WEIR_TRY(weir_lease_await(&turn, weir_path_of("%s.turn", self->path.text).text,
                                  self->path.text, self->context, err));
        weir_status status = open_copy(self, staged) ? WEIR_OK : make_copy(self, turn, staged, err);
        bool lapsed = !weir_lease_is_held(turn);
        weir_lease_release(turn);
        if (status == WEIR_OK || status == WEIR_STOPPED || !lapsed) return status;
    }
    return WEIR_OK;
}

weir_status weir_dataset_stage(const weir_dataset *dataset, const char *folder,
                               const weir_context *context, weir_dataset **staged,
                               weir_error *err) {
    *staged = NULL;
    if (!*folder)
        return weir_fail(err, WEIR_ERR_USAGE, "--stage needs a folder; is a variable unset?");
    if (dataset->is_lone_shard)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--stage copies a dataset's folder, and %s is one shard",
                         dataset->path.text);
    staging self = {dataset, context,
                    weir_path_of("%s/weir-%u-%016" PRIx64, folder, getuid(), dataset->info.digest)};
    weir_status status = stage(&self, folder, staged, err);
    if (status != WEIR_OK && status != WEIR_STOPPED) weir_error_prefix(err, "--stage: ");
    return status;
}
