#include "pipeline/study/member.h"

#include <xxhash.h>

#include "base/context.h"
#include "base/file.h"
#include "pipeline/run/checkpoint.h"

static uint64_t stir(uint64_t key, const int64_t *values, size_t bytes) {
    return XXH3_64bits_withSeed(values, bytes, key);
}

#define STIR(key, ...)                                                                             \
    stir(key, (const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}))

/* Fused members may differ in their rates, dropout, class weights, schedule and stopping. */
uint64_t weir_member_kinship(const weir_settings *settings, bool fused) {
    const weir_train_options *options = &settings->options;
    weir_imaging_rule imaging = settings->feed.imaging;
    uint64_t key = STIR(0, options->seed, options->batch, settings->feed.split.fold, imaging.height,
                        imaging.width, imaging.flip, imaging.crop, settings->feed.target_scaling,
                        settings->feed.keeps_bounds);
    if (!fused) return key;
    key = STIR(key, options->loss, options->optimizer, options->momentum > 0,
               options->class_weight != NULL, settings->model.new_head_offset);
    for (int i = 0; i < settings->model.layer_count; i++) {
        weir_layer_spec layer = settings->model.layers[i].spec;
        key = STIR(key, layer.kind, layer.activation, layer.pooling, layer.global, layer.units,
                   layer.window, layer.stride, layer.same, layer.pad, layer.no_bias, layer.torch,
                   settings->model.layers[i].source, settings->model.layers[i].shortcut,
                   settings->model.layers[i].running);
    }
    return key;
}

/* A checkpoint that is damaged costs only the time to train that far again. */
weir_status weir_member_load(weir_member *member, const char *path, const weir_context *context,
                             weir_error *err) {
    if (!weir_path_exists(path)) return WEIR_OK;
    weir_checkpoint checkpoint;
    weir_status status = weir_checkpoint_open(&checkpoint, path, err);
    if (status == WEIR_OK) {
        member->saved = true;
        member->done = weir_tracker_is_done(&checkpoint.tracker, member->most_epochs);
        member->position = checkpoint.position;
        member->best = checkpoint.tracker.best;
        member->train_seconds = checkpoint.train_seconds;
        member->wait_seconds = checkpoint.wait_seconds;
    }
    weir_checkpoint_close(&checkpoint);
    if (status != WEIR_ERR_DAMAGED) return status;
    weir_notice(context, "%s is damaged, so that training starts again", path);
    return WEIR_OK;
}
