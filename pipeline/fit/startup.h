/* The start-up that a training and a study share: opening --init, any Keras files of --model, and
 * the data. How the data is split and prepared depends on the format, and a run or study keeps the
 * format that it was begun in until it is replaced. So this first looks at what the output folder
 * holds. */
#ifndef WEIR_PIPELINE_FIT_STARTUP_H
#define WEIR_PIPELINE_FIT_STARTUP_H

#include "base/output.h"
#include "pipeline/fit/settings.h"

typedef struct weir_startup weir_startup;

struct weir_startup {
    const weir_train_options *options;
    const weir_context *context;
    const char *output; /* May be NULL. */
    const weir_output_kind *kind;
    /* Succeeds if the command, given `attempt`'s data, would resume the unfinished work that
     * `stored` describes. That is a checkpoint's notes, or a study.json. */
    weir_status (*would_resume)(const weir_startup *attempt, const json_t *stored, weir_error *err);
    const void *user;
    const weir_list *models; /* NULL, or a study's in place of the options' one. */

    /* These are filled in. */
    weir_origin *origin;   /* NULL without --init. */
    json_t *architectures; /* As weir_data has them. */
    weir_data data;
};

/* Close it even after a failure: after any session, and before the plan. */
weir_status weir_startup_open(weir_startup *self, weir_dataset *dataset, weir_error *err);
void weir_startup_close(weir_startup *self);

#endif
