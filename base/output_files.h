/* Which files in a result or a work folder are weir's. Only those are ever removed. */
#ifndef WEIR_BASE_OUTPUT_FILES_H
#define WEIR_BASE_OUTPUT_FILES_H

#include "base/file.h"

/* An empty file that marks a folder as unfinished work. It stays until publishing is complete. */
#define WEIR_FLAG_FILE ".weir-unsettled"

typedef struct weir_output_kind {
    const char *noun;   /* For messages: "dataset", "run". */
    const char *marker; /* The sealed JSON that makes a folder one: "manifest.json". */
    /* Extended globs for all that weir writes there, with a slash after a folder; then NULL. */
    const char *const *files;
    /* Whether a folder without the flag is unfinished work, as format 1 left it. If this is NULL,
     * it is one that holds only `files`, and not the marker. */
    bool (*is_unfinished)(const char *folder);
} weir_output_kind;

/* What a folder holds at its top level, besides the flag. One that is absent holds nothing. */
typedef struct weir_output_contents {
    int own, others;
} weir_output_contents;

weir_status weir_output_files_count(const weir_output_kind *kind, const char *folder,
                                    weir_output_contents *contents, weir_error *err);
/* Whether `name`, which is relative to the result, is weir's. A folder's name ends in a slash. */
weir_status weir_output_files_match(const weir_output_kind *kind, const char *name, bool *is_own,
                                    weir_error *err);
/* Removes weir's files but for the flag. All others move to `keep_in`, or stay if that is NULL. */
weir_status weir_output_files_remove(const weir_output_kind *kind, const char *folder,
                                     const char *keep_in, weir_error *err);
/* Removes the drafts of weir's files that killed processes left. No other may be writing there. */
weir_status weir_output_files_remove_drafts(const weir_output_kind *kind, const char *folder,
                                            weir_error *err);

#endif
