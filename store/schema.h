/* What a row is. A dataset's manifest, each of its shards and every run trained on it hold one. */
#ifndef WEIR_STORE_SCHEMA_H
#define WEIR_STORE_SCHEMA_H

#include <string.h>

#include "base/dictionary.h"
#include "base/json.h"
#include "base/text.h"

enum { WEIR_DAY_SECONDS = 86400, WEIR_MAX_RANK = 4, WEIR_MAX_ROW_VALUES = 1 << 28 };

typedef enum weir_row_kind {
    WEIR_ROWS_TABLE,
    WEIR_ROWS_IMAGE,
    WEIR_ROWS_ARRAY,
    WEIR_ROWS_SIGNAL, /* (steps, channels, 1): each channel is in units of its own. */
} weir_row_kind;

typedef enum weir_column_kind {
    WEIR_COLUMN_NUMBER,
    WEIR_COLUMN_CATEGORY, /* Stored as its code. */
    WEIR_COLUMN_DATE,     /* Stored as days since 1970-01-01. */
    WEIR_COLUMN_TIME,     /* A time of day, stored as a fraction of the day. */
} weir_column_kind;

/* Numbers such as -9999 that a source writes where it has no value. */
enum { WEIR_MOST_SENTINELS = 6 };
typedef struct weir_sentinels {
    int count;
    double values[WEIR_MOST_SENTINELS];
} weir_sentinels;

/* Whether a value that is stored less `offset` is one of them. */
static inline bool weir_is_sentinel(const weir_sentinels *sentinels, double offset, float stored) {
    for (int i = 0; i < sentinels->count; i++)
        if (stored == (float)(sentinels->values[i] - offset)) return true;
    return false;
}

typedef struct weir_column {
    char *name;
    weir_column_kind kind;
    weir_dictionary categories; /* Codes follow first appearance and are only ever extended. */
    double offset; /* A number or a date is stored less this, so that float32 keeps its detail. */
    unsigned derived; /* In a model's schema: the further inputs that the feed makes of it. */
    bool is_weight;   /* It is no feature, but the rows' weights. Only the last of x may be. */
    bool
        is_coded; /* In a model's schema: a category that is fed as one number, for an embedding. */
    weir_sentinels sentinels; /* Of a feature of numbers. They are stored, and fed, as missing. */
} weir_column;

/* What a table's keys hold beyond those of any row. Each kind includes the one before. */
typedef enum weir_key_kind { WEIR_KEYS_PLAIN, WEIR_KEYS_TIME, WEIR_KEYS_SERIES } weir_key_kind;

/* It owns all that it points to, by malloc. A zeroed schema may be freed. */
typedef struct weir_schema {
    weir_row_kind kind;
    weir_task task;   /* Labels are stored as a regression's targets. */
    bool has_labels;  /* They are all 0 or 1, and the task is shown as multilabel. */
    weir_dtype dtype; /* Of x as stored; rows in memory are always float32. */
    int rank;
    int shape[WEIR_MAX_RANK]; /* (columns) for a table, (height, width, channels) for an image. */
    double scale;             /* What the feed multiplies images and arrays by; 1 for tables. */
    weir_column *features;    /* (shape[0]) for a table, otherwise NULL. */
    double *offsets; /* NULL, or (shape[0]) for an array of rank 1: as a column's `offset`. */
    weir_sentinels *sentinels; /* Likewise: as a column's `sentinels`. */
    unsigned *derived;         /* Likewise: as a column's `derived`. */
    int target_count;          /* 0 without a task; 1 category, the classes, for classification. */
    weir_column *targets;
    int target_steps; /* 0, or shape[0] if each step has the targets. Any of those may be NaN. */
    /* 0, or the sides of an image's mask. Its pixels are then the target steps, each of a class. */
    int mask_height, mask_width;
    bool
        reconstructs; /* In a model's schema: it is an autoencoder, whose one target is always 0. */
    weir_key_kind keys;
    json_t *reading; /* NULL, or what ingest must remember to read more sources the same way. */
} weir_schema;

weir_phrase weir_schema_shape_text(const weir_schema *schema); /* "28x28x1" */

/* Floats in a row of x; at most WEIR_MAX_ROW_VALUES. */
int weir_schema_row_values(const weir_schema *schema);

/* The sets of targets in a row of y, and the floats. */
static inline int weir_schema_target_sets(const weir_schema *schema) {
    return schema->target_steps > 0 ? schema->target_steps : 1;
}

static inline int weir_schema_target_values(const weir_schema *schema) {
    return weir_schema_target_sets(schema) * schema->target_count;
}

static inline bool weir_schema_has_masks(const weir_schema *schema) {
    return schema->mask_height > 0;
}

static inline bool weir_schema_has_row_classes(const weir_schema *schema) {
    return schema->task == WEIR_TASK_CLASSIFICATION && schema->target_steps == 0;
}

/* Whether a model chooses among classes or labels, and does not predict amounts. */
static inline bool weir_schema_has_choices(const weir_schema *schema) {
    return schema->task == WEIR_TASK_CLASSIFICATION || schema->has_labels;
}

/* As --task names it, and the task that it is stored under. */
static inline weir_task weir_schema_named_task(const weir_schema *schema) {
    return schema->has_labels && schema->task ? WEIR_TASK_MULTILABEL : schema->task;
}

static inline weir_task weir_stored_task(weir_task named) {
    return named == WEIR_TASK_MULTILABEL ? WEIR_TASK_REGRESSION : named;
}

static inline bool weir_schema_is_weighted(const weir_schema *schema) {
    return schema->features && schema->shape[0] > 0 &&
           schema->features[schema->shape[0] - 1].is_weight;
}

/* A shallow copy without the column of weights, as a model sees the rows. */
static inline weir_schema weir_schema_unweighted(const weir_schema *schema) {
    weir_schema copy = *schema;
    copy.shape[0] -= weir_schema_is_weighted(schema);
    return copy;
}

/* Of a stored row: 1, unless the schema is weighted. */
static inline float weir_schema_weight(const weir_schema *schema, const float *x) {
    return weir_schema_is_weighted(schema) ? x[schema->shape[0] - 1] : 1;
}

/* The steps of a row that can be read as a sequence, or else 0. Those are signals, grey images, and
 * lists of plain numbers. */
int weir_schema_steps(const weir_schema *schema);

/* Whether ingest was told, with --kind or by the labels, that its rows are sequences or tokens. */
static inline bool weir_schema_is_sequence(const weir_schema *schema) {
    return (schema->target_steps > 0 && !weir_schema_has_masks(schema)) ||
           json_object_get(schema->reading, "kind");
}

static inline bool weir_schema_holds_tokens(const weir_schema *schema) {
    const char *kind = json_string_value(json_object_get(schema->reading, "kind"));
    return kind && strcmp(kind, "tokens") == 0;
}

/* Images that hold measurements, such as temperatures or a satellite's bands. They have no white,
 * each channel is in units of its own, and NaN is a missing value. */
static inline bool weir_schema_is_measured(const weir_schema *schema) {
    return schema->kind == WEIR_ROWS_IMAGE && schema->scale == 1 &&
           json_is_true(json_object_get(schema->reading, "measured"));
}

/* Images whose last channel is their transparency, after grey or RGB. */
static inline bool weir_schema_has_alpha(const weir_schema *schema) {
    const char *rule = json_string_value(json_object_get(schema->reading, "alpha"));
    return rule && strcmp(rule, "kept") == 0 && schema->kind == WEIR_ROWS_IMAGE &&
           (schema->shape[2] == 2 || schema->shape[2] == 4);
}

/* A table that was ingested with --time. It keeps the rows that have no target. */
static inline bool weir_schema_is_timed(const weir_schema *schema) {
    return schema->kind == WEIR_ROWS_TABLE && json_object_get(schema->reading, "time");
}

/* The first column of --time, whose exact values the keys hold; or NULL. */
static inline const char *weir_schema_time_name(const weir_schema *schema) {
    return json_string_value(json_array_get(json_object_get(schema->reading, "time"), 0));
}

/* A timed table that has only targets. A row must have a value, so it has one feature of zeros. */
static inline bool weir_schema_is_featureless(const weir_schema *schema) {
    return schema->kind == WEIR_ROWS_TABLE && schema->shape[0] == 1 &&
           json_is_true(json_object_get(schema->reading, "featureless"));
}

/* Features, which only tables have, and then targets, numbered as one list. */
static inline int weir_schema_feature_count(const weir_schema *schema) {
    return schema->kind == WEIR_ROWS_TABLE ? schema->shape[0] : 0;
}

static inline int weir_schema_column_count(const weir_schema *schema) {
    return weir_schema_feature_count(schema) + schema->target_count;
}

static inline const weir_column *weir_schema_column(const weir_schema *schema, int index) {
    int features = weir_schema_feature_count(schema);
    return index < features ? &schema->features[index] : &schema->targets[index - features];
}

/* What to add to value `index` of a stored row of x, of any kind, to have its true value. */
static inline double weir_schema_offset(const weir_schema *schema, int index) {
    if (schema->kind == WEIR_ROWS_TABLE) return schema->features[index].offset;
    return schema->offsets ? schema->offsets[index] : 0;
}

static inline weir_sentinels weir_schema_sentinels(const weir_schema *schema, int index) {
    if (schema->kind == WEIR_ROWS_TABLE) return schema->features[index].sentinels;
    return schema->sentinels ? schema->sentinels[index] : (weir_sentinels){0};
}

static inline unsigned weir_schema_derived(const weir_schema *schema, int index) {
    if (schema->kind == WEIR_ROWS_TABLE) return schema->features[index].derived;
    return schema->derived ? schema->derived[index] : 0;
}

/* How many inputs of a model a column is itself: a category is one for each name, unless coded. */
static inline int weir_column_inputs(const weir_schema *schema, int index) {
    const weir_column *column = schema->features ? &schema->features[index] : NULL;
    return column && column->kind == WEIR_COLUMN_CATEGORY && !column->is_coded
               ? column->categories.count
               : 1;
}

/* The first column in which these rows hold something other than a category's code or, where
 * one may be missing, NaN; NULL if all is well. Either of x and y may be NULL. */
const weir_column *weir_schema_find_bad_code(const weir_schema *schema, const float *x,
                                             const float *y, int rows);

/* Fails for a weight that is missing or negative, or a label that is neither 0 nor 1. `y` may be
 * NULL, and `number` counts from 0. */
weir_status weir_schema_check_row(const weir_schema *schema, const float *x, const float *y,
                                  int64_t number, weir_error *err);
static inline bool weir_schema_limits_values(const weir_schema *schema) {
    return schema->has_labels || weir_schema_is_weighted(schema);
}

json_t *weir_schema_to_json(const weir_schema *schema); /* NULL if memory runs out. */
/* Checks all that it reads. The caller frees the schema even after a failure. */
weir_status weir_schema_from_json(weir_schema *schema, const json_t *json, weir_error *err);
weir_status weir_schema_copy(weir_schema *copy, const weir_schema *schema, weir_error *err);
/* For an autoencoder's, whose one target no source has. */
void weir_schema_drop_targets(weir_schema *schema);
void weir_schema_free(weir_schema *schema);

const char *weir_column_kind_name(weir_column_kind kind);
json_t *weir_sentinels_to_json(const weir_sentinels *sentinels);

/* Fills `codes` (categories.count) with the codes in the order that models and people see:
 * by value if every name is a number, otherwise by name, byte by byte. */
weir_status weir_column_sorted_codes(const weir_column *column, int *codes, weir_error *err);
json_t *weir_column_sorted_names(const weir_column *column); /* NULL if memory runs out. */
/* Adds the names of its "features", "targets", sorted "classes" and any "labels" to an object, as
 * weir_json_put does, and any "target_steps". A list that does not apply is empty. */
void weir_schema_put_names(const weir_schema *schema, json_t **json);

#endif
