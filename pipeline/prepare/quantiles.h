/* The levels of --quantiles. A model gives one output for each, side by side for each target. */
#ifndef WEIR_PIPELINE_PREPARE_QUANTILES_H
#define WEIR_PIPELINE_PREPARE_QUANTILES_H

#include "base/json.h"
#include "base/text.h"

enum { WEIR_MOST_QUANTILES = 21 };

/* A zeroed one has no levels, and a model then gives one output for each target. */
typedef struct weir_quantiles {
    int count;
    float levels[WEIR_MOST_QUANTILES]; /* They rise, and 0.5 is among them. */
} weir_quantiles;

/* The median joins the levels of `text`. */
weir_status weir_quantiles_parse(weir_quantiles *quantiles, const char *text, weir_error *err);
/* False if it is not between 0 and 1, or there is no room. */
bool weir_quantiles_add(weir_quantiles *quantiles, float level);
bool weir_quantiles_equal(const weir_quantiles *a, const weir_quantiles *b);

/* A model's outputs for each target. */
static inline int weir_quantiles_width(const weir_quantiles *quantiles) {
    return WEIR_MAX(quantiles->count, 1);
}
/* Which of those is the prediction itself: the median. */
int weir_quantiles_point(const weir_quantiles *quantiles);
/* A level as it was typed, which its float only comes near. */
double weir_quantiles_level(const weir_quantiles *quantiles, int place);
/* What the name of a level's column ends in, such as "_q0.9". A place of -1 gives nothing. */
weir_phrase weir_quantiles_suffix(const weir_quantiles *quantiles, int place);

/* Sorts each target's quantiles among `count` outputs, since a model's may cross. */
void weir_quantiles_uncross(const weir_quantiles *quantiles, float *outputs, int64_t count);

json_t *weir_quantiles_to_json(const weir_quantiles *quantiles);
/* As the flag takes them, or null. */
json_t *weir_quantiles_to_setting(const weir_quantiles *quantiles);

#endif
