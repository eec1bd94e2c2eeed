/* A result folder that appears whole or not at all. Work goes on in a sibling, PATH.partial, under
 * a lease that keeps a second process out; publishing renames that into place.
 *
 * The paths that an output gives are fenced by its lease. Write by those alone, and never write to
 * a file that another holder made: replace it, since that holder may still have it open. */
#ifndef WEIR_BASE_OUTPUT_H
#define WEIR_BASE_OUTPUT_H

#include "base/lease.h"
#include "base/output_files.h"

typedef struct weir_output weir_output;

/* Makes missing parent folders and takes the lease. Refuses a `path` that is neither absent, nor an
 * empty folder, nor a result of this kind, and anything of a user's that has the name of the work
 * folder. What an earlier attempt left in the work folder stays. */
weir_status weir_output_open(weir_output **output, const char *path, const weir_output_kind *kind,
                             weir_error *err);
/* The same, for processes that come together. It waits for its turn, which lasts until it is passed
 * or the output is closed. Only those with a group may pass it, and then write in the result
 * itself.
 */
weir_status weir_output_open_in_turn(weir_output **output, const char *path,
                                     const weir_output_kind *kind, weir_lease_role role,
                                     const weir_context *context, weir_error *err);
/* For a result that needs no more work: clears what a process that died while publishing it left,
 * as far as it can. Unfinished work stays. */
void weir_output_tidy(const char *path, const weir_output_kind *kind);
/* These two change the output's paths, which the turn also fences. */
void weir_output_pass_turn(weir_output *output);
weir_status weir_output_await_turn(weir_output *output, const weir_context *context,
                                   weir_error *err);
/* Whether others of the group are at work. During a turn, no more can join. */
bool weir_output_is_shared(const weir_output *output);

const char *weir_output_work_folder(const weir_output *output);
/* For changing a result in place. */
const char *weir_output_result_folder(const weir_output *output);
/* Whether publishing would replace an earlier result. */
bool weir_output_replaces(const weir_output *output);
/* Refuses a `source` that is one of weir's own files in the result or the work folder. */
weir_status weir_output_check_source(const weir_output *output, const char *source,
                                     weir_error *err);
/* Passes `status` on, unless it is a failure after the lease has passed to another process, as it
 * may while this one is suspended. That is then named as its cause. `output` may be NULL. */
weir_status weir_output_explain(const weir_output *output, weir_status status, weir_error *err);
/* Removes weir's files from the work folder. */
weir_status weir_output_clear(weir_output *output, weir_error *err);
/* Files that weir did not make are moved over from the folder that is replaced. */
weir_status weir_output_publish(weir_output *output, weir_error *err);
/* Gives up the lease. Unpublished work is removed, unless it is kept to be resumed. */
void weir_output_close(weir_output *output, bool keep_work);

/* For looking without the lease. `result` is where the result is until the output is next opened,
 * and `work` is empty unless it is unfinished work of this kind. */
typedef struct weir_output_places {
    weir_path result, work;
} weir_output_places;

weir_status weir_output_locate(const char *path, const weir_output_kind *kind,
                               weir_output_places *places, weir_error *err);

#endif
