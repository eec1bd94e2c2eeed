/* The layer `embed`, which turns a table's columns into learnt vectors. docs/tables.md has the
 * reasons for its parts. */
#ifndef WEIR_PIPELINE_MODEL_EMBED_H
#define WEIR_PIPELINE_MODEL_EMBED_H

#include "pipeline/graph/operation.h"
#include "pipeline/model/model.h"

/* A category of more names is fed as a code. Up to here, one-hot inputs cost no more. */
enum { WEIR_MOST_ONE_HOT = 16 };

extern const weir_op_def weir_layer_embed;

/* Whether the text of --model begins with it. The rest may still hold a study's {NAME}s. */
bool weir_text_embeds(const char *text);

/* Adds its nodes, the last of which gives `*y`: a vector, or one for each member. */
weir_status weir_embed_expand(weir_model *model, const weir_layer *layer, weir_model_task task,
                              int x, int *y, weir_error *err);
/* Adds a note to a model that gets a column of very many names one-hot. */
void weir_embed_advise(weir_model *model, const weir_schema *table);

#endif
