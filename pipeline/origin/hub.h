/* A model's folder as the Hugging Face hub gives it: what its JSON files say, and which of its
 * tensors are which. */
#ifndef WEIR_PIPELINE_ORIGIN_HUB_H
#define WEIR_PIPELINE_ORIGIN_HUB_H

#include "pipeline/prepare/imaging_rule.h"
#include "pipeline/run/safetensors.h"

typedef struct weir_hub_model {
    weir_layer_phrase model; /* As --model names it. */
    weir_phrase prefix;      /* That a model with a head puts before the other names: "vit." */
    int height, width;       /* Of its inputs. */
    weir_pixel_figures pixels;
} weir_hub_model;

/* `*json` is NULL if the file is no JSON. */
weir_status weir_hub_read_json(const char *path, json_t **json, weir_error *err);

/* Whether a folder is meant as one. */
bool weir_hub_is_folder(const char *folder);
/* Refuses an architecture or a setting that weir cannot follow. Close `weights` even then. */
weir_status weir_hub_open(weir_hub_model *hub, weir_safetensors *weights, const char *folder,
                          weir_error *err);

/* The file's name for one of a backbone's weights. */
weir_layer_phrase weir_hub_name(const weir_hub_model *hub, const weir_safetensors *weights,
                                const weir_node *node, const weir_tensor *weight);
/* Whether one of the file's tensors is a head's, or otherwise has no part in the features. */
bool weir_hub_is_spare(const weir_hub_model *hub, const weir_model *model, const char *name);

#endif
