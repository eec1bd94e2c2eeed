/* The Parquet and Feather files that a source names: itself, or all that are under its folder. */
#ifndef WEIR_INGEST_TABLE_COLUMNAR_FILES_H
#define WEIR_INGEST_TABLE_COLUMNAR_FILES_H

#include "base/file.h"
#include "ingest/input.h"

/* A zeroed list is empty. */
typedef struct weir_file_list {
    char **paths; /* (count), with part-2 before part-10. */
    int count;
    size_t bytes;
    int other_count; /* Of files of other kinds, which are passed over. */
    weir_path first_other;
} weir_file_list;

bool weir_columnar_file_recognise(const unsigned char *head, size_t head_bytes);
/* Whether the folder has such files, and no image. */
weir_status weir_columnar_folder_recognise(const char *folder, bool *found, weir_error *err);

/* For an input that was started. Free the list even after a failure. */
weir_status weir_file_list_of(weir_file_list *list, const weir_input *input, weir_error *err);
void weir_file_list_free(weir_file_list *list);

/* Takes the next folder named KEY=VALUE off a relative path, and decodes both in place. A null has
 * an empty value. False if there is no such folder left. */
bool weir_partition_take(char **path, const char **key, const char **value);

#endif
