/* A training's options, checked against each other and the data, with every default filled in. */
#ifndef WEIR_PIPELINE_FIT_SETTINGS_H
#define WEIR_PIPELINE_FIT_SETTINGS_H

#include "pipeline/graph/update.h"
#include "pipeline/origin/origin.h"
#include "pipeline/score/tracker.h"

typedef struct weir_settings {
    weir_train_options
        options; /* Its strings are borrowed, except `model`; `fold` and `resize` are NULL. */
    weir_feed_rule feed;
    weir_model model;
    float *class_weights;      /* (classes) as --class-weight lists them; otherwise NULL. */
    const weir_origin *origin; /* Borrowed; NULL without --init. */
    bool keeps_head;           /* The last layer's weights come from --init too. */
    bool scores_start;         /* The starting weights are validated first, as epoch 0. */
    int convergence_patience;  /* The epochs without a gain that count as convergence. */
    bool follows_recipe;       /* recipe.h or image_recipe.h has filled in flags. */
    weir_positive positive;
    weir_quantiles quantiles; /* A table's or a forecast's. */
    bool fits_thresholds;     /* They are chosen for F1, on the validation rows. */

    /* If it is not 0, `head` is trained on the features that `backbone` gives: see features.h. */
    uint64_t features_key;
    weir_model backbone, head;
    struct weir_settings *first; /* With --head-first, the frozen training that comes before. */
} weir_settings;

/* The model, or the part of it, that a net trains. */
static inline const weir_model *weir_settings_trained(const weir_settings *settings) {
    return settings->features_key ? &settings->head : &settings->model;
}

/* Fills in the first weights of the model or of a part. `means` are as weir_model_draw_weights
 * takes them, and may be NULL for a backbone. */
weir_status weir_settings_start_weights(const weir_settings *settings, const weir_model *part,
                                        const float *means, float *weights, weir_error *err);

weir_optimizer_config weir_settings_optimizer(const weir_settings *settings);

/* How many class weights or quantiles the loss takes. */
int weir_settings_loss_constants(const weir_settings *settings);

static inline bool weir_optimizer_has_momentum(weir_optimizer optimizer) {
    return optimizer == WEIR_OPTIMIZER_SGD || optimizer == WEIR_OPTIMIZER_RMSPROP;
}

static inline bool weir_optimizer_has_beta2(weir_optimizer optimizer) {
    return optimizer != WEIR_OPTIMIZER_SGD && optimizer != WEIR_OPTIMIZER_ADAGRAD;
}

static inline bool weir_settings_run_to_convergence(const weir_settings *settings) {
    return settings->options.epochs == WEIR_UNLIMITED_EPOCHS;
}

/* Free the settings even after a failure. */
weir_status weir_settings_init(weir_settings *settings, const weir_train_options *options,
                               const weir_data *data, const weir_origin *origin, weir_error *err);
void weir_settings_free(weir_settings *settings);
/* The step of weir_settings_init that concerns only the feed. It fills in the options' defaults. */
weir_status weir_settings_resolve_feed(weir_train_options *options, const weir_data *data,
                                       weir_feed_rule *rule, weir_error *err);

/* The Keras model that this --model stands for, as a weir_keras_file has it; or NULL. */
const json_t *weir_find_architecture(const char *model, const weir_data *data,
                                     const weir_origin *origin);

/* --batch, or its default. */
int weir_batch_rows(const weir_train_options *options, const weir_data *data);
/* The epochs where --epochs is not given. They follow from the dataset's size and the batch alone,
 * so they are the same for every fold. `needs_total` is for a cosine schedule and for halving. */
int weir_default_epochs(const weir_data *data, int batch_rows, bool validates, bool needs_total);
/* WEIR_ERR_EXISTS if a stored training has `begun` an epoch past `most_epochs`. */
weir_status weir_epochs_check(int begun, int most_epochs, weir_error *err);

/* Gives a notice about what is allowed but rarely meant. */
void weir_settings_advise(const weir_settings *settings, const weir_context *context);
/* Says how long it will train, unless --epochs was `given`, and whether --patience cannot act. */
void weir_settings_announce_duration(const weir_settings *settings, bool given,
                                     const weir_context *context);
/* Adds "most_epochs", "patience", "positive", "members", "bag" and any "recipe". */
void weir_settings_describe(const weir_settings *settings, json_t **json);

/* All that decides a training's result, under the names of the flags, and the data's digests. */
json_t *weir_settings_to_json(const weir_settings *settings, const weir_data *data);

/* A value of that JSON as it would be typed. */
const char *weir_setting_text(const json_t *value, weir_phrase *room);

/* WEIR_ERR_EXISTS, naming the first difference. If `continues`, the epochs may differ where that is
 * sound. */
weir_status weir_settings_compare(const json_t *stored, const json_t *wanted, bool continues,
                                  weir_error *err);

/* A hash, by which processes can tell that they were given the same settings. */
weir_status weir_settings_key(const json_t *settings, uint64_t *key, weir_error *err);

#endif
