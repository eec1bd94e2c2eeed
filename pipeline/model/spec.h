/* The front end for the text of --model: a list of layers, some of them in brackets. */
#ifndef WEIR_PIPELINE_MODEL_SPEC_H
#define WEIR_PIPELINE_MODEL_SPEC_H

#include "pipeline/graph/operation.h"
#include "pipeline/model/model.h"

/* What follows a convolution in the presets and in the backbones. */
#define WEIR_PYTORCH_NORM "batchnorm:torch"

typedef enum weir_spec_kind {
    WEIR_SPEC_LAYER,
    WEIR_SPEC_RESIDUAL, /* "residual(" */
    WEIR_SPEC_BRANCHES, /* Such as "concat(", whose layer then merges them. */
    WEIR_SPEC_BAR,      /* Between two branches. */
    WEIR_SPEC_CLOSE,
} weir_spec_kind;

typedef struct weir_spec_item {
    weir_spec_kind kind;
    weir_layer layer;
} weir_spec_item;

enum { WEIR_MOST_LAYERS = 1000, WEIR_MOST_NESTING = 16 };

typedef struct weir_spec {
    const char *preset; /* Its name, if it is one. */
    int count;
    weir_spec_item items[WEIR_MOST_LAYERS];
} weir_spec;

/* `text`, or the file that "@FILE" names, as one line without comments. Free `*line` even after a
 * failure. */
weir_status weir_spec_read(const char *text, char **line, weir_error *err);

/* `text` is layers separated by commas or lines, a preset, or "@FILE". Free `*spec` even after a
 * failure. */
weir_status weir_spec_parse(const char *text, weir_spec **spec, weir_error *err);

/* Its one spelling, which parses back to it. NULL if memory runs out. */
char *weir_spec_text(const weir_spec *spec);

/* Fills the model's graph and its layers. */
weir_status weir_model_build(weir_model *model, const weir_spec *spec, weir_model_task task,
                             weir_error *err);

/* Whole models by name: torchvision's ResNets. */
typedef struct weir_preset {
    const char *name;
    int blocks[4];
    bool bottlenecks;
} weir_preset;

enum { WEIR_PRESET_COUNT = 5 };
extern const weir_preset weir_presets[WEIR_PRESET_COUNT]; /* From the smallest up. */

int weir_preset_convolutions(const weir_preset *preset);

#endif
