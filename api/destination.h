/* Where a call writes its result: the caller's stream, or a file that appears whole or not at all.
 * A pipe or a device is written in place, since renaming over it would replace it. */
#ifndef WEIR_API_DESTINATION_H
#define WEIR_API_DESTINATION_H

#include "base/file.h"

typedef struct weir_destination {
    FILE *stream;
    const char *path;
    FILE *in_place;
    weir_draft draft;
} weir_destination;

/* Refuses to replace a file whose name does not match the extended `glob`, and so is not `noun`. */
weir_status weir_destination_check(const char *path, const char *glob, const char *noun,
                                   const char *suffix, weir_error *err);
/* Refuses to write to `input`, by whatever name. That may be "-" for standard input, or NULL. */
weir_status weir_destination_check_input(const char *path, FILE *stream, const char *input,
                                         weir_error *err);
/* `stream` is used if `path` is NULL. Refuses a file of a dataset, a run or a study. */
weir_status weir_destination_open(weir_destination *self, const char *path, FILE *stream,
                                  weir_error *err);
/* Publishes the file if `status` is WEIR_OK, and returns the outcome. Accepts a zeroed one. */
weir_status weir_destination_close(weir_destination *self, weir_status status, weir_error *err);

#endif
