/* A result folder that appears whole or not at all. Work goes on in a sibling, PATH.partial, under
 * a lease that keeps a second process out; publishing renames that into place. */
#ifndef WEIR_BASE_OUTPUT_H
#define WEIR_BASE_OUTPUT_H

#include "base/file.h"
#include "base/lease.h"

typedef struct weir_output_kind {
    const char *noun;   /* For messages: "dataset", "run". */
    const char *marker; /* The sealed JSON that makes a folder one: "manifest.json". */
    /* Extended globs for all that weir writes there, with a slash after a folder; then NULL. */
    const char *const *files;
} weir_output_kind;

typedef struct weir_output weir_output;

/* Makes missing parent folders and takes the lease. Refuses a `path` that is neither absent, nor an
 * empty folder, nor a result of this kind. What an earlier attempt left in the work folder stays.
 */
weir_status weir_output_open(weir_output **output, const char *path, const weir_output_kind *kind,
                             weir_error *err);
/* The same, for processes that come together. It waits for its turn, which lasts until it is passed
 * or the output is closed. Only those with a team may pass it, and then write in the result itself.
 */
weir_status weir_output_open_in_turn(weir_output **output, const char *path,
                                     const weir_output_kind *kind, weir_lease_role role,
                                     const weir_context *context, weir_error *err);
/* For a result that needs no more work: clears what a process that died while publishing it left,
 * as far as it can. Unfinished work stays. */
void weir_output_tidy(const char *path, const weir_output_kind *kind);
void weir_output_pass_turn(weir_output *output);
weir_status weir_output_await_turn(weir_output *output, const weir_context *context,
                                   weir_error *err);
/* Whether others of the team are at work. During a turn, no more can join. */
bool weir_output_is_shared(const weir_output *output);

const char *weir_output_work_folder(const weir_output *output);
/* Whether publishing would replace an earlier result. */
bool weir_output_replaces(const weir_output *output);
/* Fails if the lease has passed to another process, as it may while this one is suspended. */
weir_status weir_output_check(const weir_output *output, weir_error *err);
/* Removes weir's files from the work folder. */
weir_status weir_output_clear(weir_output *output, weir_error *err);
/* Files that weir did not make are moved over from the folder that is replaced. */
weir_status weir_output_publish(weir_output *output, weir_error *err);
/* Gives up the lease. Unpublished work is removed, unless it is kept to be resumed. */
void weir_output_close(weir_output *output, bool keep_work);

#endif
