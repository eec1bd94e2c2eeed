/* --resize and --augment: what the feed does to an image on its way into the ring. */
#ifndef WEIR_PIPELINE_PREPARE_IMAGING_H
#define WEIR_PIPELINE_PREPARE_IMAGING_H

#include "base/arena.h"
#include "base/resample.h"
#include "pipeline/prepare/scaling.h"

typedef struct weir_imaging_rule {
    int height, width; /* 0 to keep the stored size. */
    bool flip;         /* Left to right, half of the time. */
    int crop;          /* The most pixels that a padded crop shifts by, each way. */
    bool imagenet;     /* Each channel is standardised as ImageNet's were. */
} weir_imaging_rule;

/* Either text may be NULL. */
weir_status weir_imaging_rule_parse(weir_imaging_rule *rule, const char *resize,
                                    const char *augment, const weir_schema *schema,
                                    weir_error *err);
/* The schema as the model sees it. It borrows all that `stored` points to. */
weir_schema weir_imaging_view(weir_imaging_rule rule, const weir_schema *stored);

/* Of ImageNet's images, for grey or RGB, with or without an alpha. */
typedef struct weir_imagenet_figures {
    const float *mean, *std; /* (channels) */
} weir_imagenet_figures;

weir_imagenet_figures weir_imagenet_figures_for(int channels);

typedef struct weir_imaging {
    weir_imaging_rule rule;
    int stored_height, stored_width, height, width, channels;
    /* NULL unless it resizes. */
    weir_taps *column_taps; /* (width) */
    float *column_weights;  /* (width, most taps) */
    float *row_weights;     /* (most taps) */
    float *blended_row;     /* (stored_width, channels) */
    float *resized_row;     /* (width, channels) */
    float *standardised;    /* A signal's stored row; NULL for images, and if the rule is empty. */
} weir_imaging;

void weir_imaging_layout(weir_imaging *imaging, weir_imaging_rule rule, const weir_schema *stored,
                         weir_arena *arena);

static inline bool weir_imaging_rule_is_empty(weir_imaging_rule rule) {
    return rule.height == 0 && !rule.flip && rule.crop == 0 && !rule.imagenet;
}

/* weir_prepare_inputs, and then the rule: augmented as `key` says, or not at all if that is NULL.
 */
void weir_imaging_prepare(weir_imaging *imaging, const weir_scaling *scaling,
                          const weir_binding *binding, const float *x, const uint64_t *key,
                          float *inputs);

#endif
