/* --init: the weights that a training starts from, and the inputs that they expect. They are an
 * earlier run's, a Keras file's, a model's from the hub, or a ResNet's under torchvision's names.
 */
#ifndef WEIR_PIPELINE_ORIGIN_ORIGIN_H
#define WEIR_PIPELINE_ORIGIN_ORIGIN_H

#include "pipeline/feed/feed.h"
#include "pipeline/model/model.h"

typedef struct weir_origin weir_origin;

/* `path` is a safetensors file, a Keras file, a hub's folder, a run or a study. If it is NULL, so
 * is `*origin`. */
weir_status weir_origin_open(weir_origin **origin, const char *path, size_t budget_bytes,
                             weir_error *err);
void weir_origin_close(weir_origin *origin);

/* The run that the weights come from, or NULL if there is none. `origin` may be NULL. */
const weir_run *weir_origin_run(const weir_origin *origin);
uint64_t weir_origin_digest(const weir_origin *origin);
/* The --model that the weights are for, or NULL if there are none or that cannot be told. */
const char *weir_origin_model(const weir_origin *origin);
/* If that is a Keras model, its architecture as a weir_keras_file has it; otherwise NULL. */
const json_t *weir_origin_architecture(const weir_origin *origin);
/* The failure for weights whose --model cannot be told, and was not given. */
weir_status weir_origin_refuse_unknown(const weir_origin *origin, weir_error *err);
/* Whether they were trained on photos, or descend from such. `origin` may be NULL. */
bool weir_origin_knows_photos(const weir_origin *origin);
/* The "WxH" that a backbone's images are resized to by default. Otherwise empty. */
weir_phrase weir_origin_size(const weir_origin *origin);
/* The "WxH" of the images that an earlier run saw, if the model's differ. Otherwise empty. */
weir_phrase weir_origin_other_size(const weir_origin *origin, const weir_model *model);

/* Checks that the weights suit the model and the data, and makes the feed prepare what they expect.
 * `*keeps_head` says whether the last layer is among them, or starts anew. */
weir_status weir_origin_adapt(const weir_origin *origin, const weir_model *model,
                              const weir_schema *schema, weir_feed_rule *feed, bool *keeps_head,
                              weir_error *err);
/* For a model that it was adapted to. `weights` are those of `part`, which is the model's graph or
 * a part of it. Any thread may call it. */
weir_status weir_origin_load(const weir_origin *origin, const weir_model *model, bool keeps_head,
                             const weir_graph *part, float *weights, weir_error *err);

#endif
