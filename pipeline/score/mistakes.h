/* The rows that a model gets most wrong: the classes and tags that it is surest of, the masks with
 * the most wrong pixels, and the amounts with the largest errors. */
#ifndef WEIR_PIPELINE_SCORE_MISTAKES_H
#define WEIR_PIPELINE_SCORE_MISTAKES_H

#include "pipeline/prepare/link.h"

typedef struct weir_mistake {
    int64_t row;
    double size; /* A wrong choice's logit over the right one's, a share of pixels, or an error. */
    double confidence;
    int target;
    double truth, prediction; /* Places among the classes, 0 or 1, or amounts. */
    int slot;       /* Below `capacity`, and its own, for what its owner keeps beside it. */
    char file[256]; /* For the owner to fill; may be empty. */
} weir_mistake;

typedef struct weir_mistakes {
    const weir_schema *schema;
    const weir_link *link;
    weir_mistake *items; /* (capacity), the largest first. */
    int capacity, count;
} weir_mistakes;

static inline bool weir_mistakes_suit(const weir_schema *schema) {
    return schema->target_steps == 0 || weir_schema_has_masks(schema);
}

/* A row as weir_scores_add_steps takes it. Gives its place in the list, or NULL if it has none. */
weir_mistake *weir_mistakes_add(weir_mistakes *mistakes, int64_t row, const float *outputs,
                                const float *targets);
/* An object for each, with its "row" from 1, any "file", and what was wrong. */
json_t *weir_mistakes_to_json(const weir_mistakes *mistakes);

#endif
