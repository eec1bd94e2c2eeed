/* --resize and --augment: what the feed does to an image, and to its mask, on their way into the
 * ring. One pass crops, resizes, flips and shifts it; the changes of augment.h follow; and last it
 * is standardised for a pretrained model. */
#ifndef WEIR_PIPELINE_PREPARE_IMAGING_H
#define WEIR_PIPELINE_PREPARE_IMAGING_H

#include "base/arena.h"
#include "base/pool.h"
#include "base/resample.h"
#include "pipeline/prepare/imaging_rule.h"
#include "pipeline/prepare/scaling.h"

typedef struct weir_imaging_room weir_imaging_room;

typedef struct weir_imaging {
    weir_imaging_rule rule;
    weir_augmentation augmentation;
    int stored_height, stored_width, height, width, channels;
    bool has_alpha;
    int workers;
    weir_imaging_room *rooms; /* (workers) */
    float *means, *factors;   /* (width, channels); NULL unless it standardises. */
} weir_imaging;

/* It takes up to `threads` workers, if the rule gives them enough to do. */
void weir_imaging_layout(weir_imaging *imaging, weir_imaging_rule rule, const weir_schema *stored,
                         int threads, weir_arena *arena);

typedef struct weir_imaging_job {
    const weir_scaling *scaling;
    const weir_binding *binding;
    const uint64_t *key; /* Of the augmentation, or NULL for none. */
    int worker;
} weir_imaging_job;

/* weir_prepare_inputs, and then the rule. */
void weir_imaging_prepare(const weir_imaging *imaging, weir_imaging_job job, const float *x,
                          float *inputs);
/* Moves a row's prepared mask as the same key moves its image, by nearest neighbours. A mask keeps
 * its stored size, and is NaN where the image is padding. */
void weir_imaging_move_mask(const weir_imaging *imaging, weir_imaging_job job, float *mask);

#endif
