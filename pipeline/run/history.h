/* history.csv: a line for each epoch, written as it ends, so that it takes no memory. Each line
 * ends in a checksum of itself and the heading, so the file is sound wherever it stops. */
#ifndef WEIR_PIPELINE_RUN_HISTORY_H
#define WEIR_PIPELINE_RUN_HISTORY_H

#include "base/file.h"
#include "pipeline/score/tracker.h"

enum { WEIR_HISTORY_LINE_BYTES = 1024 };

typedef struct weir_history {
    FILE *stream;
    char *path;
} weir_history;

/* Starts with the first `epochs` epochs of the history at `earlier_path`, which may be `path`
 * itself. Close the history even after a failure. */
weir_status weir_history_open(weir_history *history, const char *path, const char *earlier_path,
                              int epochs, weir_error *err);
weir_status weir_history_add(weir_history *history, const weir_epoch *epoch, double train_seconds,
                             weir_error *err);
void weir_history_close(weir_history *history);

/* Whether the file starts as weir's do, or is empty, as they are until an epoch has ended. */
bool weir_history_is_weirs(const char *path);

/* Both texts end in a line feed. */
typedef void weir_history_visitor(void *user, const char *heading, const char *line);
/* Checks and visits the lines up to epoch `epochs`. A missing history has none: nothing else
 * depends on it. */
weir_status weir_history_visit(const char *path, int epochs, weir_history_visitor *visit,
                               void *user, weir_error *err);

#endif
