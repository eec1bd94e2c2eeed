/* An .npz: a zip archive whose members are .npy files. A member's name without that suffix is its
 * key, and FILE:KEY names it wherever a file can be named. */
#ifndef WEIR_INGEST_ARCHIVE_H
#define WEIR_INGEST_ARCHIVE_H

#include "base/dictionary.h"
#include "base/file.h"

/* A zeroed one may be closed. */
typedef struct weir_archive {
    weir_path file;
    weir_dictionary keys; /* At least one. */
    FILE *stream;         /* The zip's own. */
    struct zip *zip;
    struct zip_file *member;
} weir_archive;

/* The KEY of FILE:KEY, or NULL if `path` is a file's whole name or no such FILE exists. */
const char *weir_archive_split(const char *path, weir_path *file);

weir_status weir_archive_open(weir_archive *archive, const char *file, weir_error *err);
/* Begins a reading of one member. */
weir_status weir_archive_start(weir_archive *archive, const char *key, int64_t *size_bytes,
                               weir_error *err);
/* Gives 0 bytes at the member's end, and only once its CRC has proved right. */
weir_status weir_archive_read(weir_archive *archive, void *bytes, size_t size_bytes, ssize_t *got,
                              weir_error *err);
void weir_archive_close(weir_archive *archive);

#endif
