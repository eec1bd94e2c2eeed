/* A training's datasets, with their windows and their bindings to the model. */
#ifndef WEIR_PIPELINE_FEED_DATA_H
#define WEIR_PIPELINE_FEED_DATA_H

#include "pipeline/feed/window.h"
#include "pipeline/prepare/binding.h"
#include "pipeline/series/forecast.h"
#include "pipeline/split/census.h"

typedef struct weir_data_source {
    weir_window window; /* Its dataset is NULL if there is none. */
    weir_binding binding;
    weir_timeline timeline; /* Of a forecast, which reads this and leaves the window closed. */
    weir_spill features;    /* What the window reads, in data that holds features. */
} weir_data_source;

typedef struct weir_data {
    const weir_schema *schema; /* The model's. */
    const char *path;          /* Of the main dataset, as it was given. */
    weir_dataset *staged;      /* Its copy, which the data owns; or NULL. */
    weir_dataset *view;        /* Of either, if some of its rows have no target; likewise. */
    weir_data_source main;
    weir_data_source val; /* --val-data, which the data owns. */
    int64_t *class_rows; /* (classes) of the main dataset, or of its steps, in the model's order; or
                            NULL. */
    weir_sequence_shape sequence; /* Of the main dataset; only what its values show. */
    int64_t window_bytes;
    int threads;
    /* A training keeps the rules for splitting, preparing and stopping of the format it began in.
     */
    int format;
    const weir_run *earlier; /* The run that --init names, or NULL. Borrowed. */
    const json_t
        *architectures;     /* Of the Keras files that --model names, by their paths. Borrowed. */
    weir_forecast forecast; /* Its lookback is that of --init, or 0. */
    weir_census census;
    int64_t val_rows_trained_on; /* Of --val-data. */
    weir_schema model_schema;    /* What `schema` points to. */

    /* A list of the same data with a backbone's features in place of each row's values. These
     * borrow all but their windows and their files. */
    struct weir_data *features;
    uint64_t features_key; /* Of the backbone and its images, in those; otherwise 0. */
    bool is_unread;        /* No model needs its windows, so they get no memory. */
} weir_data;

/* Stages the datasets if the options say so. Close the data even after a failure, and before the
 * plan. */
weir_status weir_data_init(weir_data *data, weir_dataset *dataset,
                           const weir_train_options *options, int format, const weir_run *earlier,
                           const weir_context *context, weir_error *err);

/* Of one of the source's stored rows. */
static inline float weir_source_weight(const weir_data_source *source, const float *x) {
    return weir_schema_weight(&source->window.info->schema, x);
}

bool weir_data_is_weighted(const weir_data *data);

/* What a model gets of a table. Each includes the one before. */
typedef enum weir_inputs {
    WEIR_INPUTS_PLAIN,
    WEIR_INPUTS_DERIVED, /* Inputs for gaps and for the calendar. */
    WEIR_INPUTS_CODED,   /* Codes for categories of many names. */
} weir_inputs;

/* The same, but the dataset need have nothing to learn. */
weir_status weir_data_init_any(weir_data *data, weir_dataset *dataset,
                               const weir_train_options *options, int format,
                               const weir_run *earlier, weir_inputs inputs,
                               const weir_context *context, weir_error *err);
/* NULL if there are none with that key. */
weir_data *weir_data_features(const weir_data *data, uint64_t key);
/* Adds them to the list, with empty files. Fill those before the data is opened. */
weir_status weir_data_add_features(weir_data *data, uint64_t key, int width, weir_error *err);

/* Before the layout. */
void weir_data_set_window(weir_data *data, int64_t window_bytes);
void weir_data_layout(weir_data *data, weir_plan *plan);
weir_status weir_data_open(weir_data *data, weir_error *err);
void weir_data_close(weir_data *data);

static inline bool weir_data_forecasts(const weir_data *data) { return data->forecast.horizon > 0; }
/* Whether several feeds may read it at once. */
bool weir_data_is_shareable(const weir_data *data);

static inline bool weir_data_has_val(const weir_data *data) { return data->val.window.dataset; }

#endif
