/* What is to be done to images on their way to a model: --resize, --augment, and the scaling that
 * pretrained weights expect. */
#ifndef WEIR_PIPELINE_PREPARE_IMAGING_RULE_H
#define WEIR_PIPELINE_PREPARE_IMAGING_RULE_H

#include "pipeline/augment.h"
#include "store/schema.h"

/* What red, green and blue of 0..1 are standardised by. All zero for nothing. */
typedef struct weir_pixel_figures {
    float mean[3], std[3];
} weir_pixel_figures;

extern const weir_pixel_figures weir_imagenet_figures;

static inline bool weir_pixels_are_set(weir_pixel_figures figures) { return figures.std[0] > 0; }

/* As the notes of a model's file hold them. The first gives NULL if memory runs out. */
json_t *weir_pixel_figures_to_json(weir_pixel_figures figures);
weir_pixel_figures weir_pixel_figures_from_json(const json_t *notes);

/* The same for grey or RGB, with or without an alpha. */
typedef struct weir_channel_figures {
    float mean[4], std[4];
} weir_channel_figures;

weir_channel_figures weir_pixel_figures_for(weir_pixel_figures figures, int channels);

typedef struct weir_imaging_rule {
    int height, width; /* 0 to keep the stored size. */
    weir_pixel_figures pixels;
    /* --augment. Each is 0 for none. */
    bool flip, vflip; /* Left to right, and top to bottom; each half of the time. */
    int crop;         /* The most pixels that a padded crop shifts by, each way. */
    float least_area; /* Of a crop that is resized to the whole. */
    float zooming, degrees, jitter, hue, erasing;
    const weir_augmentation *layers; /* Those of a Keras model, or NULL. Borrowed. */
} weir_imaging_rule;

/* Either text may be NULL. */
weir_status weir_imaging_rule_parse(weir_imaging_rule *rule, const char *resize,
                                    const char *augment, const weir_schema *schema,
                                    weir_error *err);

typedef struct weir_augment_text {
    char text[256];
} weir_augment_text;

/* --augment in its one spelling; empty for none. */
weir_augment_text weir_imaging_augment_text(weir_imaging_rule rule);

static inline bool weir_imaging_augments(weir_imaging_rule rule) {
    return rule.flip || rule.vflip || rule.crop > 0 || rule.layers ||
           rule.least_area + rule.zooming + rule.degrees + rule.jitter + rule.hue + rule.erasing >
               0;
}

static inline bool weir_imaging_rule_is_empty(weir_imaging_rule rule) {
    return rule.height == 0 && !weir_imaging_augments(rule) && !weir_pixels_are_set(rule.pixels);
}

/* The same for rules that give the same images. */
uint64_t weir_imaging_key(weir_imaging_rule rule, uint64_t seed);

/* The schema as the model sees it. It borrows all that `stored` points to. */
weir_schema weir_imaging_view(weir_imaging_rule rule, const weir_schema *stored);
/* All that follows the crops and the flips. */
weir_augmentation weir_imaging_changes(weir_imaging_rule rule, const weir_schema *stored);

#endif
