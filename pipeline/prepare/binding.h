/* Where each stored value of a source goes in a model's input. The two are matched by names, never
 * by codes: a model sees a number as one input, a category as one input for each of its names in
 * sorted order or as its name's place in that order, and a class as its place among the classes. */
#ifndef WEIR_PIPELINE_PREPARE_BINDING_H
#define WEIR_PIPELINE_PREPARE_BINDING_H

#include "pipeline/model/model.h"
#include "store/schema.h"

/* The further inputs that the feed makes of a column: whether its cell is missing, and where a date
 * lies in the calendar's cycles. They follow all the columns' own inputs, column by column, and for
 * each column in the order of the table below. */

/* The bits of a column's `derived`. Runs store them, so what each stands for must never change. */
enum {
    WEIR_DERIVED_MISSING = 1,
    WEIR_DERIVED_DAY = 2,
    WEIR_DERIVED_WEEK = 4,
    WEIR_DERIVED_MONTH = 8,
    WEIR_DERIVED_YEAR = 16,
};

typedef struct weir_derivation {
    unsigned bit;
    const char *name;
    int inputs;
    /* Of a cycle; otherwise 0. */
    double period_days;     /* After which its inputs repeat. */
    double least_span_days; /* Over less, it cannot be told from a trend. */
    bool by_day; /* It depends on the whole day alone. If not, it is sines and cosines of its
                    period. */
} weir_derivation;

enum { WEIR_DERIVATION_COUNT = 5, WEIR_MOST_DERIVED_INPUTS = 26 };
extern const weir_derivation weir_derivations[WEIR_DERIVATION_COUNT];

/* What is added to a date before its whole day within the period is taken. Whole periods make any
 * date positive, and 21 seconds keep a midnight that float32 has rounded down in its own day. */
static inline double weir_derivation_offset(const weir_derivation *cycle) {
    return 200000 * cycle->period_days + 1.0 / 4096;
}

int weir_derived_inputs(unsigned derived);
/* Writes them for a cell's true value. A missing date has 0 for all of its cycles. */
void weir_derive(unsigned derived, double value, float *inputs);

/* Consecutive numbers that are stored less the same offset, or one category. */
typedef struct weir_segment {
    int source, input, inputs;
    int *input_of_code; /* (codes) for a category, with -1 for a name that the model lacks. */
    int codes;
    double offset;
    bool is_coded; /* Its one input is the name's place, or -1; `input_of_code` has those places. */
} weir_segment;

/* A column that further inputs are derived from. */
typedef struct weir_derived_source {
    int source, input, inputs;
    unsigned derived;
    double offset;
    bool is_time; /* Of day, which has its cycle however short its span. */
} weir_derived_source;

/* A column in which the source may still hold what the model knows as sentinels. */
typedef struct weir_masked_source {
    int source, input;
    int derived; /* Its place among the derived sources, or -1. */
    double offset;
    weir_sentinels sentinels;
} weir_masked_source;

typedef struct weir_binding {
    int inputs;
    /* The segments describe one step, and a signal repeats them. Other rows are one step. */
    int steps, step_values;
    int targets;       /* 0 if they were not asked for. */
    int target_sets;   /* How often a row has those: once, or for each step. */
    bool reconstructs; /* Its one target is 0, whatever the source has. */
    float scale;       /* What an input that is not standardised is multiplied by. */
    weir_segment *segments;
    int segment_count;
    weir_derived_source *derived; /* (derived_count) */
    int derived_count, derived_inputs;
    weir_masked_source *masked; /* (masked_count) */
    int masked_count;
    int *target_sources;    /* (targets) */
    double *target_offsets; /* (targets): the source's own. */
    int *class_of_code;     /* (class_codes), with -1 likewise; NULL for regression. */
    int class_codes;
} weir_binding;

/* The bits of the inputs that are derived from a column. */
unsigned weir_model_derived(const weir_schema *schema, int column);

int64_t weir_model_inputs(const weir_schema *schema);
/* For one set of targets: its classes, or its numbers. */
int weir_model_outputs(const weir_schema *schema);
weir_model_task weir_model_task_of(const weir_schema *schema, int format);
/* Refuses rows that could not reach an embedding as the whole numbers that they are. */
weir_status weir_model_check_tokens(const weir_schema *schema, weir_error *err);
/* Tables, plain vectors, signals and measured images are standardised; other rows are multiplied by
 * a scale. */
bool weir_model_standardises(const weir_schema *schema);
/* Whether its rows are a table's, or those of an (N, F) array that is like one. */
bool weir_model_reads_columns(const weir_schema *schema);
/* The places in a row that share their scaling: a signal's steps, a measured image's pixels, or 1.
 */
int weir_model_steps(const weir_schema *schema);

/* What white is stored as; 0 for values that are not an image's. */
int weir_white_of(const weir_schema *schema);

/* Whether a target has an offset, so that float32 would lose a prediction's detail. */
bool weir_model_predicts_float64(const weir_schema *schema);

/* Whether an array's rows have as many numeric targets as steps. A model of sequences may take
 * those as one target at each step, and their whole values as the names of classes. */
bool weir_schema_may_be_per_step(const weir_schema *stored);
static inline bool weir_schema_may_have_step_classes(const weir_schema *stored) {
    return weir_schema_may_be_per_step(stored) && json_object_get(stored->reading, "step_classes");
}
enum { WEIR_MOST_STEP_CLASSES = 1 << 17 };

/* As NumPy names it. */
static inline const char *weir_model_output_type(const weir_schema *schema) {
    return weir_model_predicts_float64(schema) ? "float64" : "float32";
}

/* A failure's message reads on from the source's name. Free the binding even then. */
weir_status weir_binding_init(weir_binding *binding, const weir_schema *model,
                              const weir_schema *source, bool targets, weir_error *err);
void weir_binding_free(weir_binding *binding);
/* Refuses a dataset whose images were fitted or scaled otherwise than the model's. Likewise. */
weir_status weir_binding_check_preparation(const weir_schema *model, const weir_schema *source,
                                           weir_error *err);

/* What a stored code, or NaN, maps to; -1 for nothing. */
static inline int weir_binding_look_up(const int *map, int codes, float code) {
    return code >= 0 && code < (float)codes ? map[(int)code] : -1;
}

/* Whether a stored row's step is padding. */
bool weir_binding_is_padded(const weir_binding *binding, const weir_padding *padding,
                            const float *x, int step);

/* The same for the value at `input` within `place`, which is one of the binding's steps. */
static inline bool weir_value_is_padded(const weir_binding *binding, const weir_padding *padding,
                                        const float *x, int place, int input) {
    if (padding->steps == 0) return false;
    const int64_t at = (int64_t)place * binding->step_values + input;
    return weir_binding_is_padded(binding, padding, x, (int)(at / padding->channels));
}

/* Target number `index` of the model's in one stored set of them, as its source had it. */
static inline double weir_binding_target(const weir_binding *binding, const float *y, int index) {
    if (binding->reconstructs) return 0;
    return y[binding->target_sources[index]] + binding->target_offsets[index];
}

#endif
