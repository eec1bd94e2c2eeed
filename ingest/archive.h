/* A file of named arrays, each of which is read as an .npy. FILE:KEY names one wherever a file can
 * be named. In an .npz, which is a zip of .npy files, a key is an entry's name without that suffix.
 * In an HDF5 file it is a dataset's path. */
#ifndef WEIR_INGEST_ARCHIVE_H
#define WEIR_INGEST_ARCHIVE_H

#include "base/dictionary.h"
#include "base/file.h"

/* A zeroed one may be closed. */
typedef struct weir_archive {
    weir_path file;
    weir_dictionary keys; /* Once they are listed, at least one. */
    FILE *stream;         /* The zip's own. */
    struct zip *zip;
    struct zip_file *entry;
    struct weir_hdf5_file *hdf5; /* In place of those three. */
    size_t reading_bytes;        /* The memory that the entry's reading takes, beyond a little. */
} weir_archive;

/* The KEY of FILE:KEY, or NULL if `path` is a file's whole name or no such FILE exists. */
const char *weir_archive_split(const char *path, weir_path *file);

weir_status weir_archive_open(weir_archive *archive, const char *file, weir_error *err);
bool weir_archive_has_group(const weir_archive *archive, const char *key);
/* Fills `keys` with those in `group` or, if that is NULL, with all. */
weir_status weir_archive_list(weir_archive *archive, const char *group, weir_error *err);
/* Once it is listed. An HDF5 file may have more arrays than its list does. */
bool weir_archive_has(const weir_archive *archive, const char *key);
/* Begins a reading of one entry. */
weir_status weir_archive_start(weir_archive *archive, const char *key, const char *scratch_folder,
                               int64_t *size_bytes, weir_error *err);
/* Gives 0 bytes at the entry's end, and only once any CRC has proved right. */
weir_status weir_archive_read(weir_archive *archive, void *bytes, size_t size_bytes, ssize_t *got,
                              weir_error *err);
void weir_archive_close(weir_archive *archive);

/* For choosing among an archive's arrays: see array/npz.c. */
typedef struct weir_npz_chooser {
    const weir_context *context;
    weir_dictionary paths; /* Each FILE:KEY that it has made up. They must outlast the inputs. */
} weir_npz_chooser;

#endif
