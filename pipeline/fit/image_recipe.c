#include "pipeline/fit/image_recipe.h"

#include <string.h>

#include "base/context.h"
#include "pipeline/model/vision/vision.h"
#include "store/manifest.h"

typedef struct recipe {
    int batch;
    double epochs, rate, decay, warmup;
    const char *augment;
    double average;
} recipe;

static double rows_of(const weir_data *data) {
    return (double)weir_manifest_rows_in(&data->main.window.dataset->manifest, WEIR_SET_TRAIN);
}

static double within(double value, double least, double most) {
    return fmin(fmax(value, least), most);
}

/* A mirror would turn one class into another, or into nonsense. Classes that go by a character or a
 * number are often digits, letters or signs. */
static bool may_have_direction(const char *name) {
    return strlen(name) <= 2 || strspn(name, "0123456789") == strlen(name) ||
           strcasestr(name, "left") || strcasestr(name, "right");
}

static bool may_mirror(const weir_schema *schema) {
    if (weir_schema_has_masks(schema)) return weir_model_outputs(schema) == 2;
    for (int i = 0; i < weir_model_outputs(schema); i++)
        if (may_have_direction(schema->has_labels ? schema->targets[i].name
                                                  : schema->targets->categories.names[i]))
            return false;
    return true;
}

/* Such images have too few pixels to lose many. */
static bool is_small(const weir_schema *schema) {
    enum { LEAST_PHOTO_SIDE = 48 };
    return WEIR_MIN(schema->shape[0], schema->shape[1]) < LEAST_PHOTO_SIDE;
}

/* An amount may be a size, a place, a count or a colour, so any change could make it wrong. A crop
 * could lose what a tag is for. */
static const char *augmentation_for(const weir_schema *schema) {
    if (!weir_schema_has_choices(schema)) return NULL;
    const bool mirrors = may_mirror(schema);
    if (schema->has_labels || is_small(schema))
        return mirrors ? "flip,resizedcrop:0.8" : "resizedcrop:0.8";
    return mirrors ? "flip,resizedcrop:0.35,jitter:0.3" : "resizedcrop:0.6,jitter:0.3";
}

static recipe for_head(const weir_data *data) {
    return (recipe){32, within(2000 / sqrt(rows_of(data)), 5, 100), .rate = -1};
}

/* Trained layers learn a few photos by heart at once, so only strong changes teach them more. */
static recipe for_fine_tuning(const weir_data *data, const weir_origin *origin) {
    const weir_schema *schema = data->schema;
    const double rate = 2e-4 / fmax(weir_backbone_feature_size(weir_origin_model(origin)), 1);
    recipe plan = {16,
                   within(700 / sqrt(rows_of(data)), 3, 40),
                   rate,
                   0.01,
                   1,
                   augmentation_for(schema),
                   .average = 0.3};
    if (weir_schema_has_masks(schema)) plan.batch = 8, plan.average = 0;
    if (weir_schema_has_row_classes(schema) && !is_small(schema) && may_mirror(schema))
        plan.augment = "flip,resizedcrop:0.2,zoomout:1.5,rotate:45,jitter:0.6,hue:0.04,erase:0.5";
    return plan;
}

static recipe from_scratch(const weir_data *data) {
    const weir_schema *schema = data->schema;
    const double epochs = within(2000 / sqrt(rows_of(data)), 5, 100);
    if (schema->reconstructs) return (recipe){32, epochs, 0.003, 0, 1};
    if (weir_schema_has_masks(schema))
        return (recipe){8, epochs / 2, 0.003, 0.05, 1, augmentation_for(schema)};
    return (recipe){32, epochs, 0.003, 0.05, 1, augmentation_for(schema)};
}

static bool is_adam(const weir_train_options *options) {
    return options->optimizer == WEIR_OPTIMIZER_ADAM || options->optimizer == WEIR_OPTIMIZER_ADAMW;
}

static void follow(weir_train_options *options, recipe plan) {
    if (options->batch <= 0) options->batch = plan.batch;
    if (options->epochs == 0) options->epochs = (int)ceil(plan.epochs);
    if (options->schedule == WEIR_SCHEDULE_AUTO) options->schedule = WEIR_SCHEDULE_COSINE;
    if (options->warmup < 0) options->warmup = fmin(plan.warmup, options->epochs / 4.0);
    if (!options->augment) options->augment = plan.augment;
    if (options->average < 0) options->average = plan.average;
    if (!is_adam(options)) return;
    if (options->lr < 0) options->lr = plan.rate;
    if (options->weight_decay < 0) options->weight_decay = plan.decay;
}

static const char *model_for(const weir_schema *schema) {
    if (schema->reconstructs) return WEIR_AUTOENCODER;
    if (weir_schema_has_masks(schema)) return WEIR_UNET;
    const bool is_image =
        schema->rank == 3 && schema->kind != WEIR_ROWS_SIGNAL && !weir_schema_is_sequence(schema);
    return is_image ? WEIR_CONVNET : NULL;
}

bool weir_image_recipe_apply(weir_train_options *options, const weir_data *data,
                             const weir_origin *origin) {
    const weir_schema *schema = data->schema;
    if (data->format == 1 || weir_data_forecasts(data)) return false;
    if (!origin) {
        if (options->model || !(options->model = model_for(schema))) return false;
        follow(options, from_scratch(data));
        return true;
    }
    if (!weir_origin_knows_photos(origin) || schema->rank != 3 || options->lr >= 0 ||
        !is_adam(options))
        return false;
    if (!options->freeze) {
        follow(options, for_fine_tuning(data, origin));
        options->head_first = true;
        if (options->layer_decay < 0) options->layer_decay = 0.8;
        return true;
    }
    const bool augments = options->augment && strcmp(options->augment, "none") != 0;
    recipe plan =
        augments || weir_schema_has_masks(schema) ? for_fine_tuning(data, origin) : for_head(data);
    plan.rate = -1;
    plan.average = 0;
    follow(options, plan);
    return true;
}

void weir_image_recipe_advise(const weir_train_options *options, const weir_model *model,
                              const weir_context *context) {
    const weir_shape input = weir_model_input(model);
    if (options->init || model->reconstructs || input.rank != 3) return;
    weir_notice(
        context,
        "this small network learns from scratch; pretrained weights usually do much better, "
        "such as those of --init FOLDER after `hf download "
        "timm/mobilenetv3_large_100.ra_in1k --local-dir FOLDER`");
}
