#include "pipeline/prepare/binding.h"

#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/name_index.h"

enum { DAYS_IN_FOUR_YEARS = 1461, THURSDAY = 3 /* 1970-01-01, counted from Monday. */ };

/* Four harmonics draw a morning and an evening peak. Weekdays are one-hot, since a weekend is a
 * step. */
const weir_derivation weir_derivations[WEIR_DERIVATION_COUNT] = {
    {WEIR_DERIVED_MISSING, "missing", 1},
    {WEIR_DERIVED_DAY, "day", 8, 1, 1.5},
    {WEIR_DERIVED_WEEK, "week", 7, 7, 13, true},
    {WEIR_DERIVED_MONTH, "month", 4, DAYS_IN_FOUR_YEARS, 120, true},
    {WEIR_DERIVED_YEAR, "year", 6, 365.2425, 400},
};

int weir_derived_inputs(unsigned derived) {
    int inputs = 0;
    for (int i = 0; i < WEIR_DERIVATION_COUNT; i++)
        if (derived & weir_derivations[i].bit) inputs += weir_derivations[i].inputs;
    return inputs;
}

/* The sine and the cosine of each multiple of the angle. */
static void put_harmonics(double turns, int count, float *inputs) {
    double angle = 2 * M_PI * (turns - floor(turns));
    double first_sine = sin(angle), first_cosine = cos(angle), sine = 0, cosine = 1;
    for (int i = 0; i < count; i += 2) {
        double next_sine = sine * first_cosine + cosine * first_sine;
        cosine = cosine * first_cosine - sine * first_sine;
        sine = next_sine;
        inputs[i] = (float)sine;
        inputs[i + 1] = (float)cosine;
    }
}

/* How much of its month has passed, for a day of 1970 to 1973. From 1901 to 2099, every four years
 * are the same; beyond, this is a day off for each century. */
static double share_of_month(int day) {
    static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    enum { LEAP_FEBRUARY = 2 * 12 + 1 };
    for (int month = 0;; month++) {
        int length = lengths[month % 12] + (month == LEAP_FEBRUARY);
        if (day < length) return (double)day / length;
        day -= length;
    }
}

static void put_cycle(const weir_derivation *cycle, double days, float *inputs) {
    if (!cycle->by_day) {
        put_harmonics(days / cycle->period_days, cycle->inputs, inputs);
        return;
    }
    int day = (int)fmod(fabs(days + weir_derivation_offset(cycle)), cycle->period_days);
    if (cycle->bit == WEIR_DERIVED_WEEK)
        inputs[(day + THURSDAY) % cycle->inputs] = 1;
    else
        put_harmonics(share_of_month(day), cycle->inputs, inputs);
}

void weir_derive(unsigned derived, double value, float *inputs) {
    for (int i = 0; i < WEIR_DERIVATION_COUNT; i++) {
        const weir_derivation *each = &weir_derivations[i];
        if (!(derived & each->bit)) continue;
        memset(inputs, 0, each->inputs * sizeof *inputs);
        if (each->bit == WEIR_DERIVED_MISSING)
            inputs[0] = isnan(value) ? 1.0F : 0.0F;
        else if (isfinite(value))
            put_cycle(each, value, inputs);
        inputs += each->inputs;
    }
}

#define USE_LIKE "ingest it with --like and the dataset or run that it must match"

static bool is_category(const weir_column *column) { return column->kind == WEIR_COLUMN_CATEGORY; }

unsigned weir_model_derived(const weir_schema *schema, int column) {
    if (schema->rank != 1 || !weir_model_standardises(schema) ||
        (schema->features && is_category(&schema->features[column])))
        return 0;
    return weir_schema_derived(schema, column);
}

int64_t weir_model_inputs(const weir_schema *schema) {
    if (schema->rank != 1 || !weir_model_standardises(schema))
        return weir_schema_row_values(schema);
    int64_t inputs = 0;
    for (int i = 0; i < schema->shape[0]; i++)
        inputs +=
            weir_column_inputs(schema, i) + weir_derived_inputs(weir_model_derived(schema, i));
    return inputs;
}

int weir_model_outputs(const weir_schema *schema) {
    return schema->task == WEIR_TASK_CLASSIFICATION ? schema->targets[0].categories.count
                                                    : schema->target_count;
}

weir_model_task weir_model_task_of(const weir_schema *schema, int format) {
    const int *sizes = schema->shape;
    const weir_shape image = {3, {sizes[0], sizes[1], sizes[2]}};
    return (weir_model_task){
        schema->rank == 3 ? image : weir_vector((int)weir_model_inputs(schema)),
        weir_model_outputs(schema) * weir_schema_target_sets(schema),
        schema->task == WEIR_TASK_CLASSIFICATION,
        format,
        .sequence = {weir_schema_steps(schema), schema->target_steps,
                     schema->kind == WEIR_ROWS_SIGNAL, weir_schema_is_sequence(schema)},
        .table = weir_model_reads_columns(schema) ? schema : NULL,
        .has_labels = schema->has_labels,
        .mask_height = schema->mask_height,
        .mask_width = schema->mask_width,
        .reconstructs = schema->reconstructs};
}

weir_status weir_model_check_tokens(const weir_schema *schema, weir_error *err) {
    const bool suits =
        schema->rank == 1 && weir_model_standardises(schema) && weir_schema_steps(schema) > 0;
    for (int i = 0; suits && i < schema->shape[0]; i++) {
        const weir_sentinels sentinels = weir_schema_sentinels(schema, i);
        for (int j = 0; j < sentinels.count && !json_object_get(schema->reading, "na"); j++)
            if (sentinels.values[j] >= 0)
                return weir_fail(err, WEIR_ERR_INPUT,
                                 "an embedding needs every token, but ingest took %g for a mark of "
                                 "a missing value; ingest again with --not-na %g",
                                 sentinels.values[j], sentinels.values[j]);
    }
    if (suits) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "an embedding needs rows of whole numbers alone, such as an "
                     "(N, T) array of tokens%s",
                     schema->rank == 1 && schema->scale != 1
                         ? "; these were taken for pixels, so ingest them with --scale 1"
                     : schema->rank == 3 && schema->shape[1] * schema->shape[2] == 1
                         ? "; if these are tokens, ingest them with --kind tokens"
                         : "; leave it out for these rows");
}

bool weir_model_standardises(const weir_schema *schema) {
    return schema->features || weir_schema_is_measured(schema) ||
           ((schema->rank == 1 || schema->kind == WEIR_ROWS_SIGNAL) && schema->scale == 1);
}

bool weir_model_reads_columns(const weir_schema *schema) {
    return schema->rank == 1 && weir_model_standardises(schema) && !weir_schema_is_sequence(schema);
}

int weir_model_steps(const weir_schema *schema) {
    if (weir_schema_is_measured(schema)) return schema->shape[0] * schema->shape[1];
    return schema->kind == WEIR_ROWS_SIGNAL ? schema->shape[0] : 1;
}

bool weir_model_predicts_float64(const weir_schema *schema) {
    for (int i = 0; i < schema->target_count; i++)
        if (schema->targets[i].offset != 0) return true;
    return false;
}

bool weir_schema_may_be_per_step(const weir_schema *stored) {
    return stored->kind != WEIR_ROWS_TABLE && stored->task == WEIR_TASK_REGRESSION &&
           !stored->has_labels && stored->target_steps == 0 && stored->target_count > 1 &&
           stored->target_count == weir_schema_steps(stored) &&
           !weir_model_predicts_float64(stored);
}

/* Maps each of the source's codes to `first` plus its name's place among the model's. */
static weir_status map_codes(const weir_column *model, const weir_column *source, int first,
                             int **map, weir_error *err) {
    int *sorted = calloc((size_t)model->categories.count + 1, sizeof *sorted);
    *map = calloc((size_t)source->categories.count + 1, sizeof **map);
    weir_status status =
        sorted && *map ? weir_column_sorted_codes(model, sorted, err) : weir_fail_memory(err);
    for (int code = 0; status == WEIR_OK && code < source->categories.count; code++)
        (*map)[code] = -1;
    for (int place = 0; status == WEIR_OK && place < model->categories.count; place++) {
        const char *name = model->categories.names[sorted[place]];
        int code = weir_dictionary_find(&source->categories, name, strlen(name));
        if (code >= 0) (*map)[code] = first + place;
    }
    free(sorted);
    return status;
}

/* A source's features, or its targets. The index is made only if they turn out to be reordered. */
typedef struct column_list {
    const weir_column *columns;
    int count;
    weir_name_index index;
} column_list;

static weir_status find_column(const weir_column *wanted, column_list *list, int usual_place,
                               int *found, weir_error *err) {
    static const char *const kinds[] = {"numbers", "categories", "dates", "times of day"};
    *found = usual_place;
    if (*found >= list->count || strcmp(list->columns[*found].name, wanted->name) != 0) {
        if (!list->index.sorted)
            WEIR_TRY(weir_name_index_init(&list->index, list->columns, list->count,
                                          sizeof *list->columns, err));
        *found = weir_name_index_find(&list->index, wanted->name);
    }
    if (*found < 0 || strcmp(list->columns[*found].name, wanted->name) != 0)
        return weir_fail(err, WEIR_ERR_INPUT, "has no column '%s' in that role; " USE_LIKE,
                         wanted->name);
    weir_column_kind kind = list->columns[*found].kind;
    if (kind == wanted->kind) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "has %s in column '%s', where the model has %s; " USE_LIKE, kinds[kind],
                     wanted->name, kinds[wanted->kind]);
}

static bool lacks_sentinels(weir_sentinels source, weir_sentinels model) {
    for (int i = 0; i < model.count; i++)
        if (!weir_is_sentinel(&source, 0, (float)model.values[i])) return true;
    return false;
}

/* Gives the model's next column the source's value `at`. */
static weir_status bind_column(weir_binding *binding, const weir_schema *model, int column,
                               const weir_schema *source, int at, weir_error *err) {
    weir_segment *last =
        binding->segment_count ? &binding->segments[binding->segment_count - 1] : NULL;
    bool is_number = !model->features || !is_category(&model->features[column]);
    double offset = weir_schema_offset(source, at);
    if (!is_number || !last || last->input_of_code || last->source + last->inputs != at ||
        last->offset != offset) {
        int input = last ? last->input + last->inputs : 0;
        last = &binding->segments[binding->segment_count++];
        *last = (weir_segment){.source = at, .input = input, .offset = offset};
    }
    last->inputs += weir_column_inputs(model, column);
    unsigned derived = weir_model_derived(model, column);
    if (derived) {
        int inputs = weir_derived_inputs(derived);
        binding->derived[binding->derived_count++] = (weir_derived_source){
            at,     binding->derived_inputs,
            inputs, derived,
            offset, model->features && model->features[column].kind == WEIR_COLUMN_TIME};
        binding->derived_inputs += inputs;
    }
    const weir_sentinels sentinels = weir_schema_sentinels(model, column);
    if (lacks_sentinels(weir_schema_sentinels(source, at), sentinels))
        binding->masked[binding->masked_count++] =
            (weir_masked_source){at, last->input + last->inputs - 1,
                                 derived ? binding->derived_count - 1 : -1, offset, sentinels};
    if (is_number) return WEIR_OK;
    last->codes = source->features[at].categories.count;
    last->is_coded = model->features[column].is_coded;
    return map_codes(&model->features[column], &source->features[at],
                     last->is_coded ? 0 : last->input, &last->input_of_code, err);
}

static weir_status bind_columns(weir_binding *binding, const weir_schema *model,
                                const weir_schema *source, weir_error *err) {
    assert(source->features || source->kind != WEIR_ROWS_TABLE);
    size_t derived = 0, masked = 0;
    for (int i = 0; i < model->shape[0]; i++) {
        derived += weir_model_derived(model, i) != 0;
        masked += weir_schema_sentinels(model, i).count > 0;
    }
    binding->masked = calloc(masked + 1, sizeof *binding->masked);
    binding->segments = calloc(source->features || source->offsets ? model->shape[0] : 1,
                               sizeof *binding->segments);
    binding->derived = calloc(derived + 1, sizeof *binding->derived);
    if (!binding->segments || !binding->derived || !binding->masked) return weir_fail_memory(err);
    weir_status status = WEIR_OK;
    column_list features = {source->features, source->shape[0]};
    for (int i = 0; status == WEIR_OK && i < model->shape[0]; i++) {
        int at = i;
        if (model->features && source->features)
            status = find_column(&model->features[i], &features, i, &at, err);
        if (status == WEIR_OK) status = bind_column(binding, model, i, source, at, err);
    }
    weir_name_index_free(&features.index);
    for (int i = 0; i < binding->derived_count; i++)
        binding->derived[i].input += binding->inputs - binding->derived_inputs;
    return status;
}

static weir_status bind_features(weir_binding *binding, const weir_schema *model,
                                 const weir_schema *source, weir_error *err) {
    if (!model->features != !source->features)
        return weir_fail(err, WEIR_ERR_INPUT, "is %sa table, but the model was %strained on one",
                         source->features ? "" : "not ", model->features ? "" : "not ");
    if (!model->features &&
        strcmp(weir_schema_shape_text(model).text, weir_schema_shape_text(source).text) != 0)
        return weir_fail(err, WEIR_ERR_INPUT, "has rows of %s, where the model takes %s; " USE_LIKE,
                         weir_schema_shape_text(source).text, weir_schema_shape_text(model).text);
    if (weir_schema_is_measured(model) ? source->scale != 1 : weir_schema_is_measured(source))
        return weir_fail(err, WEIR_ERR_INPUT, "holds %s, where the model takes %s; " USE_LIKE,
                         source->scale == 1 ? "measurements" : "pixels",
                         source->scale == 1 ? "pixels" : "measurements");
    binding->steps = weir_model_steps(model);
    binding->step_values = weir_schema_row_values(source) / binding->steps;
    if (model->rank == 1 && weir_model_standardises(model))
        return bind_columns(binding, model, source, err);
    binding->segments = calloc(1, sizeof *binding->segments);
    if (!binding->segments) return weir_fail_memory(err);
    binding->segments[binding->segment_count++] = (weir_segment){.inputs = binding->step_values};
    return WEIR_OK;
}

static weir_status bind_one_target(weir_binding *binding, const weir_schema *model,
                                   weir_error *err) {
    binding->targets = 1;
    binding->target_sets = weir_schema_target_sets(model);
    binding->reconstructs = model->reconstructs;
    binding->target_sources = calloc(1, sizeof(int));
    binding->target_offsets = calloc(1, sizeof(double));
    return binding->target_sources && binding->target_offsets ? WEIR_OK : weir_fail_memory(err);
}

/* Each stored target is one step's, and a class's name is its own code. */
static weir_status bind_by_steps(weir_binding *binding, const weir_schema *model, weir_error *err) {
    WEIR_TRY(bind_one_target(binding, model, err));
    if (model->task != WEIR_TASK_CLASSIFICATION) return WEIR_OK;
    const weir_dictionary *names = &model->targets->categories;
    double largest = 0;
    for (int i = 0; i < names->count; i++) {
        double value = 0;
        if (weir_number_parse(names->names[i], &value)) largest = fmax(largest, value);
    }
    weir_column values = {0};
    weir_status status = WEIR_OK;
    for (int value = 0, code = 0;
         status == WEIR_OK && value <= fmin(largest, WEIR_MOST_STEP_CLASSES); value++) {
        const weir_phrase name = weir_phrase_of("%d", value);
        status = weir_dictionary_add(&values.categories, name.text, strlen(name.text), &code, err);
    }
    binding->class_codes = values.categories.count;
    if (status == WEIR_OK)
        status = map_codes(model->targets, &values, 0, &binding->class_of_code, err);
    weir_dictionary_free(&values.categories);
    return status;
}

static weir_status bind_targets(weir_binding *binding, const weir_schema *model,
                                const weir_schema *source, weir_error *err) {
    const bool classifies = model->task == WEIR_TASK_CLASSIFICATION;
    if (model->reconstructs) return bind_one_target(binding, model, err);
    if (weir_schema_has_masks(model) != weir_schema_has_masks(source))
        return weir_fail(err, WEIR_ERR_INPUT, "%s",
                         weir_schema_has_masks(model)
                             ? "has no masks to compare with; give them with --masks"
                             : "has masks, and the model predicts none; " USE_LIKE);
    if (model->target_steps > 0 && model->target_count == 1 &&
        (classifies ? weir_schema_may_have_step_classes : weir_schema_may_be_per_step)(source))
        return bind_by_steps(binding, model, err);
    if (source->task != model->task || (model->has_labels && !source->has_labels))
        return weir_fail(err, WEIR_ERR_INPUT, "has no %s to compare with; " USE_LIKE,
                         model->has_labels ? "labels"
                         : classifies      ? "classes"
                                           : "numeric target");
    if (source->target_steps != model->target_steps)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "has targets for each %s, where the model has them for each %s; " USE_LIKE,
                         source->target_steps ? "step" : "row",
                         model->target_steps ? "step" : "row");
    binding->targets = model->target_count;
    binding->target_sets = weir_schema_target_sets(model);
    binding->target_sources = calloc((size_t)binding->targets, sizeof(int));
    binding->target_offsets = calloc((size_t)binding->targets, sizeof(double));
    if (!binding->target_sources || !binding->target_offsets) return weir_fail_memory(err);
    /* Only a table's targets have names that people chose. */
    bool by_name = model->features || source->target_count != model->target_count;
    column_list targets = {source->targets, source->target_count};
    weir_status status = WEIR_OK;
    for (int i = 0; status == WEIR_OK && i < binding->targets; i++) {
        binding->target_sources[i] = i;
        if (by_name)
            status = find_column(&model->targets[i], &targets, i, &binding->target_sources[i], err);
    }
    weir_name_index_free(&targets.index);
    WEIR_TRY(status);
    for (int i = 0; i < binding->targets; i++)
        binding->target_offsets[i] = source->targets[binding->target_sources[i]].offset;
    if (!classifies) return WEIR_OK;
    binding->class_codes = source->targets[0].categories.count;
    return map_codes(&model->targets[0], &source->targets[0], 0, &binding->class_of_code, err);
}

weir_status weir_binding_init(weir_binding *binding, const weir_schema *model,
                              const weir_schema *source, bool targets, weir_error *err) {
    *binding = (weir_binding){.scale = (float)source->scale};
    int64_t inputs = weir_model_inputs(model);
    if (inputs < 1 || inputs > INT_MAX / 2)
        return weir_fail(err, WEIR_ERR_INPUT, "would give a model %lld inputs", (long long)inputs);
    binding->inputs = (int)inputs;
    WEIR_TRY(bind_features(binding, model, source, err));
    return targets ? bind_targets(binding, model, source, err) : WEIR_OK;
}

void weir_binding_free(weir_binding *binding) {
    for (int i = 0; i < binding->segment_count; i++) free(binding->segments[i].input_of_code);
    free(binding->segments);
    free(binding->derived);
    free(binding->masked);
    free(binding->target_sources);
    free(binding->target_offsets);
    free(binding->class_of_code);
    *binding = (weir_binding){0};
}

/* Each step of a list of numbers may have its own place and offset in the source. */
bool weir_binding_is_padded(const weir_binding *binding, const weir_padding *padding,
                            const float *x, int step) {
    if (padding->steps == 0) return false;
    const weir_segment *segment = binding->segments, *last = segment + binding->segment_count - 1;
    while (segment < last && step >= segment[1].input) segment++;
    x += segment->source + (size_t)(step - segment->input) * padding->channels;
    return weir_step_holds(x, padding->channels, 0, NAN) ||
           weir_step_holds(x, padding->channels, segment->offset, padding->value);
}

static bool is_close(double a, double b) { return fabs(a - b) <= 1e-6 * fabs(b); }

/* Images that were decoded from files may leave it unsaid. */
int weir_white_of(const weir_schema *schema) {
    const json_t *white = json_object_get(schema->reading, "white");
    return white ? (int)json_integer_value(white) : schema->kind == WEIR_ROWS_IMAGE ? 255 : 0;
}

/* Images of 0..1 or 0..255 suit any white, once their scale has brought them to it. Another white
 * is only the most that was seen, so equal values must be scaled alike. */
static bool have_same_scale(const weir_schema *model, const weir_schema *source) {
    int ours = weir_white_of(model), theirs = weir_white_of(source);
    if (source->offsets && !weir_model_standardises(model)) return false;
    if (ours > 0 && (theirs == 1 || theirs == 255))
        return is_close(source->scale * theirs, model->scale * ours);
    bool made_bytes = ours == 0 && theirs == 255 && source->dtype == WEIR_DTYPE_UINT8 &&
                      !weir_model_standardises(model);
    return is_close(source->scale, model->scale) ||
           (made_bytes && is_close(source->scale * 255, model->scale));
}

weir_status weir_binding_check_preparation(const weir_schema *model, const weir_schema *source,
                                           weir_error *err) {
    if (model->features || source->features) return WEIR_OK;
    const char *ours = weir_json_text_at(model->reading, "fit"),
               *theirs = weir_json_text_at(source->reading, "fit");
    if (ours && theirs && strcmp(ours, theirs) != 0)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "was made with --fit %s, and the model's images with --fit %s; " USE_LIKE,
                         theirs, ours);
    if (have_same_scale(model, source)) return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "has a white of %d and a --scale of %g, where the model has %d and %g; " USE_LIKE,
        weir_white_of(source), source->scale, weir_white_of(model), model->scale);
}
