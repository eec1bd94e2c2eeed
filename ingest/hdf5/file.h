/* An HDF5 file as an archive of arrays. A dataset's path is its key, and it is read as the bytes of
 * the .npy file that holds the same array, so the rest of ingest knows of one format only. */
#ifndef WEIR_INGEST_HDF5_FILE_H
#define WEIR_INGEST_HDF5_FILE_H

#include <sys/types.h>

#include "base/dictionary.h"

#define WEIR_HDF5_SIGNATURE "\x89HDF\r\n\x1A\n"

enum { WEIR_HDF5_MOST_LISTED = 1000 }; /* Some files have a dataset for each sample. */

typedef struct weir_hdf5_file weir_hdf5_file;

/* Also one that starts with a user block, as MATLAB's do. */
bool weir_hdf5_is_file(const char *path);

/* Close it even after a failure. */
weir_status weir_hdf5_open(weir_hdf5_file **file, const char *path, weir_error *err);
void weir_hdf5_close(weir_hdf5_file *file);

bool weir_hdf5_has_group(weir_hdf5_file *file, const char *key);
/* The whole paths of the arrays in `group`, at any depth. */
weir_status weir_hdf5_list(weir_hdf5_file *file, const char *group, weir_dictionary *keys,
                           weir_error *err);
/* Also true of a link that leads nowhere, which is explained when it is started. */
bool weir_hdf5_has(weir_hdf5_file *file, const char *key);

/* Begins a reading of one dataset, which gives `size_bytes` and takes `memory_bytes`. None of that
 * memory is taken while only the header is read. */
weir_status weir_hdf5_start(weir_hdf5_file *file, const char *key, const char *scratch_folder,
                            int64_t *size_bytes, size_t *memory_bytes, weir_error *err);
/* Gives 0 bytes at the end. */
weir_status weir_hdf5_read(weir_hdf5_file *file, void *bytes, size_t size_bytes, ssize_t *got,
                           weir_error *err);

#endif
