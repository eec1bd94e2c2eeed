/* When --model reads a row as a sequence of steps, and what it then leaves to the data. The rules
 * are in docs/sequences.md. */
#ifndef WEIR_PIPELINE_MODEL_SEQUENCE_H
#define WEIR_PIPELINE_MODEL_SEQUENCE_H

#include "pipeline/model/spec.h"

typedef enum weir_reading {
    WEIR_READS_ROWS,   /* As they are stored. */
    WEIR_READS_STEPS,  /* As (steps, channels). */
    WEIR_READS_TOKENS, /* As (steps), for an embedding. */
} weir_reading;

static inline bool weir_layer_slides(const weir_layer *layer) {
    return weir_layer_value(layer, "size") != 0;
}

weir_reading weir_spec_reading(const weir_spec *spec, weir_model_task task);
/* Whether item `index` must give a result for each step, for the sake of what follows it. */
bool weir_spec_keeps_steps(const weir_spec *spec, int index, weir_model_task task);

/* What the text of --model says of the data that it wants. */
typedef struct weir_model_wants {
    bool sequences;    /* It reads steps or tokens. */
    bool step_targets; /* Its last layers were written to give a result for each step. */
} weir_model_wants;

/* `text` may be NULL. Text that does not parse wants nothing, and is refused later. */
weir_model_wants weir_text_wants(const char *text, weir_model_task task);

/* Writes into the spec what it left to the data: an embedding's vocabulary, and the masking. The
 * model gets its `padding` and its notes. */
weir_status weir_spec_settle(weir_spec *spec, weir_model_task task, weir_model *model,
                             weir_error *err);

#endif
