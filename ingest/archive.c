#include "ingest/archive.h"

#include <errno.h>
#include <string.h>

#include "base/fork.h"
#include "ingest/foreign.h"
#include "ingest/hdf5/file.h"
#include "ingest/input.h"
#include "store/zip.h"

#define SUFFIX ".npy"

const char *weir_archive_split(const char *path, weir_path *file) {
    const char *colon = weir_path_exists(path) ? NULL : strchr(path, ':');
    for (; colon; colon = strchr(colon + 1, ':')) {
        *file = weir_path_of("%.*s", (int)(colon - path), path);
        if (weir_path_exists(file->text) && !weir_path_is_folder(file->text)) return colon + 1;
    }
    *file = weir_path_of("%s", path);
    return NULL;
}

static weir_status refuse_other_format(const char *file, weir_error *err) {
    unsigned char head[WEIR_HEAD_BYTES] = {0};
    weir_file_peek(file, (char *)head, sizeof head);
    WEIR_TRY(weir_foreign_check(file, head, sizeof head, err));
    if (memcmp(head, "PK", 2) == 0)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is not a whole zip archive; if it is cut short, fetch it again", file);
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s is neither an .npz nor an HDF5 file, so it has no named arrays; "
                     "unpack it if it is compressed, or leave out the colon and the name",
                     file);
}

static weir_status refuse(const weir_archive *archive, zip_error_t *cause, weir_error *err) {
    const char *file = archive->file.text, *text = zip_error_strerror(cause);
    WEIR_TRY(weir_errno_check_reading(file, err));
    switch (zip_error_code_zip(cause)) {
    case ZIP_ER_MEMORY: return weir_fail_memory(err);
    case ZIP_ER_OPEN:
    case ZIP_ER_READ: return weir_fail(err, WEIR_ERR_IO, "cannot read %s: %s", file, text);
    case ZIP_ER_NOZIP: return refuse_other_format(file, err);
    case ZIP_ER_COMPNOTSUPP:
    case ZIP_ER_NOPASSWD:
        return weir_fail(err, WEIR_ERR_INPUT, "cannot read %s (%s); unpack it", file, text);
    default:
        return weir_fail(err, WEIR_ERR_INPUT, "%s is damaged (%s); fetch it again", file, text);
    }
}

weir_status weir_archive_list(weir_archive *archive, const char *group, weir_error *err) {
    if (archive->hdf5)
        return weir_hdf5_list(archive->hdf5, group ? group : "/", &archive->keys, err);
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive->zip, 0); i++) {
        const char *name = zip_get_name(archive->zip, i, 0);
        if (!name) return refuse(archive, zip_get_error(archive->zip), err);
        const char *suffix = strrchr(name, '.');
        if (suffix && strcmp(suffix, SUFFIX) == 0)
            WEIR_TRY(weir_dictionary_add(&archive->keys, name, suffix - name, NULL, err));
    }
    if (archive->keys.count > 0) return WEIR_OK;
    if (zip_get_num_entries(archive->zip, 0) == 0)
        return weir_fail(err, WEIR_ERR_INPUT, "%s is an empty zip archive; save the data again",
                         archive->file.text);
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s is a zip archive without NumPy arrays, such as an Excel workbook (.xlsx); "
                     "save the sheet as CSV UTF-8, or unpack the archive",
                     archive->file.text);
}

bool weir_archive_has(const weir_archive *archive, const char *key) {
    if (archive->hdf5) return weir_hdf5_has(archive->hdf5, key);
    return weir_dictionary_find(&archive->keys, key, strlen(key)) >= 0;
}

bool weir_archive_has_group(const weir_archive *archive, const char *key) {
    return archive->hdf5 && weir_hdf5_has_group(archive->hdf5, key);
}

weir_status weir_archive_open(weir_archive *archive, const char *file, weir_error *err) {
    archive->file = weir_path_of("%s", file);
    if (weir_hdf5_is_file(file)) return weir_hdf5_open(&archive->hdf5, file, err);
    archive->stream = weir_stream_open(file, "rbe");
    if (!archive->stream) return weir_fail_errno(err, "cannot read %s", file);
    zip_error_t cause;
    zip_error_init(&cause);
    errno = 0;
    archive->zip = weir_zip_open(archive->stream, &cause);
    weir_status status = archive->zip ? WEIR_OK : refuse(archive, &cause, err);
    zip_error_fini(&cause);
    return status;
}

weir_status weir_archive_start(weir_archive *archive, const char *key, const char *scratch_folder,
                               int64_t *size_bytes, weir_error *err) {
    if (archive->hdf5)
        return weir_hdf5_start(archive->hdf5, key, scratch_folder, size_bytes,
                               &archive->reading_bytes, err);
    zip_stat_t facts;
    if (archive->entry) zip_fclose(archive->entry);
    archive->entry = NULL;
    errno = 0;
    if (zip_stat(archive->zip, weir_path_of("%s" SUFFIX, key).text, 0, &facts) != 0) {
        WEIR_TRY(weir_errno_check_reading(archive->file.text, err));
        return weir_fail(err, WEIR_ERR_INPUT, "%s has no array '%s'", archive->file.text, key);
    }
    *size_bytes = (int64_t)WEIR_MIN(facts.size, (zip_uint64_t)INT64_MAX >> 8);
    archive->entry = zip_fopen_index(archive->zip, facts.index, 0);
    return archive->entry ? WEIR_OK : refuse(archive, zip_get_error(archive->zip), err);
}

weir_status weir_archive_read(weir_archive *archive, void *bytes, size_t size_bytes, ssize_t *got,
                              weir_error *err) {
    if (archive->hdf5) return weir_hdf5_read(archive->hdf5, bytes, size_bytes, got, err);
    errno = 0;
    *got = zip_fread(archive->entry, bytes, size_bytes);
    return *got >= 0 ? WEIR_OK : refuse(archive, zip_file_get_error(archive->entry), err);
}

void weir_archive_close(weir_archive *archive) {
    if (archive->entry) zip_fclose(archive->entry);
    weir_zip_close(archive->zip, archive->stream);
    weir_hdf5_close(archive->hdf5);
    weir_dictionary_free(&archive->keys);
}
