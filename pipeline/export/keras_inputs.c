#include "pipeline/export/keras_inputs.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/export/export.h"
#include "pipeline/export/inputs.h"
#include "pipeline/keras/call.h"

#define NO_VALUE FLT_MAX /* To compare with, where nothing is to match. JSON has no NaN. */

/* A table's column, or a channel of a signal or of a measured image. */
typedef struct column {
    int number;
    int input, derived_input;    /* Where its own begin in the scaling, and those made of it. */
    unsigned derived;            /* Those that the model takes. */
    double offset;               /* It comes less this. */
    const weir_column *category; /* Or NULL. */
} column;

typedef struct intake {
    weir_writer *writer;
    const weir_schema *schema;
    const weir_standards *standards;
    const weir_padding *padding;
    bool is_table;
    bool takes_codes; /* The model takes a category as one number, and not one-hot. */
    column *columns;  /* Those that the input takes. */
    int count;
    json_t *x, *missing; /* The input, and where it has no value. The second may be NULL. */
} intake;

static json_t *real(double value) { return json_real(fmax(-FLT_MAX, fmin(value, FLT_MAX))); }

/* ---- The columns ---------------------------------------------------------------------------- */

/* Keras rounds its inputs to float32. A column whose detail would be lost comes less its offset. */
static double offset_for(const weir_run *first, const column *each) {
    const double most_rounding = 1e-4; /* In standard deviations. */
    const double offset = weir_schema_offset(&first->schema, each->number);
    const weir_standards *standards = &first->scaling.inputs;
    if (offset == 0 || each->derived & WEIR_DERIVED_DAY) return offset;
    const bool is_scaled = standards->mean[each->input] != 0;
    return is_scaled && fabs(offset) * FLT_EPSILON > most_rounding * standards->std[each->input]
               ? offset
               : 0;
}

/* `numbers` is NULL for all of them, with their derived inputs. */
static bool list_columns(intake *self, const weir_run *first, const json_t *numbers) {
    const weir_schema *schema = self->schema;
    const int all = self->is_table ? schema->shape[0] : self->standards->count;
    if (!(self->columns = calloc((size_t)all + 1, sizeof *self->columns))) return false;
    column next = {0};
    for (int i = 0; i < all; i++) next.derived_input += weir_column_inputs(schema, i);
    for (; next.number < all; next.number++) {
        const json_t *wanted = json_array_get(numbers, self->count);
        const weir_column *feature = schema->features ? &schema->features[next.number] : NULL;
        next.derived = numbers ? 0 : weir_model_derived(schema, next.number);
        next.category = feature && feature->kind == WEIR_COLUMN_CATEGORY ? feature : NULL;
        next.offset = offset_for(first, &next);
        if (!numbers || (wanted && json_integer_value(wanted) == next.number))
            self->columns[self->count++] = next;
        next.input += weir_column_inputs(schema, next.number);
        next.derived_input += weir_derived_inputs(next.derived);
    }
    return true;
}

/* The number that stands for each category, in sorted order: its name if all names are numbers, and
 * otherwise its place. Names that are only compared must also differ in float32. */
static json_t *codes_of(const intake *self, const column *each) {
    json_t *names = weir_column_sorted_names(each->category);
    json_t *values = json_array(), *places = json_array();
    bool by_name = true;
    double value = NAN;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const float earlier = (float)value;
        by_name = by_name &&
                  weir_number_parse(json_string_value(json_array_get(names, i)), &value) &&
                  (self->takes_codes || ((float)value != earlier && fabs(value) < NO_VALUE));
        if (by_name) weir_json_push(&values, real(value));
        weir_json_push(&places, json_integer((json_int_t)i));
    }
    json_t *codes = names ? json_incref(by_name ? values : places) : NULL;
    json_decref(places);
    json_decref(values);
    json_decref(names);
    return codes;
}

/* ---- Numbers, as pipeline/prepare/scaling.c treats them -------------------------------------- */

/* One value for each column of numbers. */
typedef double figure(const weir_standards *standards, const column *each);

static double mean_of(const weir_standards *standards, const column *each) {
    return standards->mean[each->input] - each->offset;
}

static double factor_of(const weir_standards *standards, const column *each) {
    return 1.0 / standards->std[each->input];
}

static double fill_of(const weir_standards *standards, const column *each) {
    return standards->fill[each->input];
}

static double bound_of(const weir_standards *standards, int input, double bound, double none) {
    const double deviations = (bound - standards->mean[input]) / standards->std[input];
    return isfinite(bound) && isfinite(standards->std[input]) ? deviations : none;
}

static double low_of(const weir_standards *standards, const column *each) {
    return bound_of(standards, each->input, standards->low[each->input], -INFINITY);
}

static double high_of(const weir_standards *standards, const column *each) {
    return bound_of(standards, each->input, standards->high[each->input], INFINITY);
}

/* `neutral` is what changes nothing, and what a category gets. */
static bool matters(const intake *self, figure *of, double neutral) {
    for (const column *each = self->columns; each < self->columns + self->count; each++)
        if (!each->category && of(self->standards, each) != neutral) return true;
    return false;
}

static json_t *figures(const intake *self, figure *of, double neutral) {
    json_t *values = json_array();
    for (const column *each = self->columns; each < self->columns + self->count; each++)
        weir_json_push(&values, real(each->category ? neutral : of(self->standards, each)));
    return weir_keras_array(values);
}

static json_t *apply(const intake *self, json_t *x, const char *operation, figure *of,
                     double neutral) {
    if (!matters(self, of, neutral)) return x;
    return weir_write_with(self->writer, operation, x, figures(self, of, neutral));
}

/* Each round compares the columns with one sentinel each. */
static json_t *find_missing(const intake *self) {
    json_t *missing = weir_write_unary(self->writer, "Isnan", self->x);
    for (int round = 0; self->is_table && round < WEIR_MOST_SENTINELS; round++) {
        json_t *values = json_array();
        bool any = false;
        for (const column *each = self->columns; each < self->columns + self->count; each++) {
            const weir_sentinels own = weir_schema_sentinels(self->schema, each->number);
            any |= round < own.count;
            weir_json_push(&values,
                           real(round < own.count ? own.values[round] - each->offset : NO_VALUE));
        }
        if (any)
            missing = weir_write_binary(self->writer, "LogicalOr", missing,
                                        weir_write_with(self->writer, "Equal", self->x,
                                                        weir_keras_array(json_incref(values))));
        json_decref(values);
    }
    return missing;
}

/* WEIR_CLIP_ROOM has the formula. */
static json_t *clip(const intake *self, json_t *x) {
    weir_writer *writer = self->writer;
    json_t *bound = apply(self, x, "Maximum", low_of, -INFINITY);
    bound = apply(self, bound, "Minimum", high_of, INFINITY);
    if (bound == x) return x;
    json_t *excess = weir_write_binary(writer, "Subtract", x, bound);
    x = weir_write_unary(writer, "Absolute", excess);
    x = weir_write_rescaling(writer, x, 4 / WEIR_CLIP_ROOM, 1);
    x = weir_write_with(writer, "Power", x, json_real(-0.25));
    x = weir_write_rescaling(writer, x, -WEIR_CLIP_ROOM, WEIR_CLIP_ROOM);
    x = weir_write_binary(writer, "Multiply", x, weir_write_unary(writer, "Sign", excess));
    return weir_write_binary(writer, "Add", bound, x);
}

/* Values that a model takes as they are stay so, unless its dataset had gaps. */
static bool imputes(const intake *self) {
    for (const column *each = self->columns; each < self->columns + self->count; each++)
        if (each->derived || (each->category && !self->takes_codes) ||
            weir_model_derived(self->schema, each->number) & WEIR_DERIVED_MISSING ||
            (self->is_table && weir_schema_sentinels(self->schema, each->number).count > 0))
            return true;
    return matters(self, mean_of, 0) || matters(self, factor_of, 1);
}

/* The model sees to them itself. */
static bool keeps_gaps(const intake *self) {
    for (const column *each = self->columns; each < self->columns + self->count; each++)
        if (!each->category && isnan(fill_of(self->standards, each))) return true;
    return false;
}

static bool derives(const intake *self) {
    for (const column *each = self->columns; each < self->columns + self->count; each++)
        if (each->derived) return true;
    return false;
}

/* ---- Padding -------------------------------------------------------------------------------- */

static json_t *constant(double value) { return weir_keras_array(json_pack("[f]", value)); }

/* 1 for a step in which any channel is not so, and otherwise 0. */
static json_t *any_is_not(const intake *self, json_t *is) {
    json_t *x = weir_write_call(self->writer, "numpy.Where", json_object(),
                                json_pack("[Ooo]", is, constant(0), constant(1)));
    if (self->schema->rank == 1) return x;
    return weir_write_call(self->writer, "numpy.Max",
                           json_pack("{s[i] sb}", "axis", 2, "keepdims", true),
                           json_pack("[O]", x));
}

static json_t *padding_values(const intake *self) {
    if (!self->is_table) return constant(self->padding->value);
    json_t *values = json_array();
    for (const column *each = self->columns; each < self->columns + self->count; each++)
        weir_json_push(&values, real(self->padding->value - each->offset));
    return weir_keras_array(values);
}

/* Gives `x`, which is made of the input, the value that is fed at its padded steps. JSON has no
 * NaN, so that comes from 0 / 0. */
static json_t *mark_padding(const intake *self, json_t *x) {
    const weir_padding *padding = self->padding;
    weir_writer *writer = self->writer;
    if (padding->steps == 0 || (x == self->x && padding->fed == padding->value)) return x;
    json_t *is_real = any_is_not(self, self->missing ? self->missing : find_missing(self));
    if (!isnan(padding->value))
        is_real = weir_write_binary(
            writer, "Multiply", is_real,
            any_is_not(self, weir_write_with(writer, "Equal", self->x, padding_values(self))));
    if (isnan(padding->fed))
        return weir_write_binary(writer, "Divide",
                                 weir_write_binary(writer, "Multiply", x, is_real), is_real);
    return weir_write_call(writer, "numpy.Where", json_object(),
                           json_pack("[OoO]",
                                     weir_write_with(writer, "Equal", is_real, constant(0)),
                                     constant(padding->fed), x));
}

static json_t *standardise(intake *self) {
    json_t *x = apply(self, apply(self, self->x, "Subtract", mean_of, 0), "Multiply", factor_of, 1);
    const bool fills = imputes(self) && !keeps_gaps(self);
    if (fills || derives(self)) self->missing = find_missing(self);
    if (fills)
        x = clip(self,
                 weir_write_call(self->writer, "numpy.Where", json_object(),
                                 json_pack("[OoO]", self->missing, figures(self, fill_of, 0), x)));
    return mark_padding(self, x);
}

/* ---- Categories and derived inputs ---------------------------------------------------------- */

static json_t *slice(json_t *start, json_t *stop) {
    return json_pack("{ss s{so so sn}}", "class_name", "__slice__", "config", "start", start,
                     "stop", stop, "step");
}

static json_t *take(const intake *self, json_t *x, int first, int end) {
    if (end - first == self->count) return x;
    return weir_write_with(self->writer, "GetItem", x,
                           json_pack("[oo]", slice(json_null(), json_null()),
                                     slice(json_integer(first), json_integer(end))));
}

/* Makes floats of truth values too. An input that never varied in training is multiplied by 0. */
static json_t *weigh(const intake *self, json_t *x, int first_input, int count) {
    json_t *factors = json_array();
    for (int i = 0; i < count; i++)
        weir_json_push(&factors, real(1.0 / self->standards->std[first_input + i]));
    return weir_write_with(self->writer, "Multiply", x, weir_keras_array(factors));
}

static json_t *one_hot(const intake *self, const column *each, json_t *cells) {
    json_t *matches =
        weir_write_with(self->writer, "Equal", cells, weir_keras_array(codes_of(self, each)));
    return weigh(self, matches, each->input, each->category->categories.count);
}

/* The place of the matching code, or -1. */
static json_t *place_of(const intake *self, const column *each, json_t *cells) {
    json_t *places = json_array();
    for (int i = 1; i <= each->category->categories.count; i++) weir_json_push(&places, real(i));
    json_t *x =
        weir_write_with(self->writer, "Equal", cells, weir_keras_array(codes_of(self, each)));
    x = weir_write_with(self->writer, "Multiply", x, weir_keras_array(places));
    x = weir_write_call(self->writer, "numpy.Sum",
                        json_pack("{s[i] sb}", "axis", 1, "keepdims", true), json_pack("[O]", x));
    return weir_write_rescaling(self->writer, x, 1, -1);
}

/* A table has a row for each day of the period, and a missing date matches none. */
static json_t *look_up_days(const intake *self, const column *each, const weir_derivation *cycle,
                            json_t *cells) {
    weir_writer *writer = self->writer;
    const double period = cycle->period_days, whole_days = floor(each->offset);
    json_t *days = json_array(), *table = json_array();
    for (int day = 0; day < period; day++) {
        float inputs[WEIR_MOST_DERIVED_INPUTS];
        weir_derive(cycle->bit, whole_days + day, inputs);
        json_t *row = json_array();
        for (int i = 0; i < cycle->inputs; i++) weir_json_push(&row, real(inputs[i]));
        weir_json_push(&table, row);
        weir_json_push(&days, json_integer(day));
    }
    const double rest = each->offset - whole_days + fmod(weir_derivation_offset(cycle), period);
    cells = weir_write_unary(writer, "Floor", weir_write_rescaling(writer, cells, 1, rest));
    json_t *turns = weir_write_rescaling(writer, cells, 1 / period, 0.5 / period);
    turns = weir_write_rescaling(writer, weir_write_unary(writer, "Floor", turns), period, 0);
    cells = weir_write_binary(writer, "Subtract", cells, turns);
    cells = weir_write_with(writer, "Equal", cells, weir_keras_array(days));
    return weir_write_with(writer, "Matmul", cells, weir_keras_array(table));
}

/* A cosine is the sine of a quarter turn more. */
static json_t *add_harmonics(const intake *self, const column *each, const weir_derivation *cycle,
                             json_t *cells) {
    weir_writer *writer = self->writer;
    json_t *rates = json_array(), *phases = json_array();
    for (int i = 0, multiple = 1; i < cycle->inputs; multiple += i++ % 2) {
        weir_json_push(&rates, real(2 * M_PI * multiple));
        weir_json_push(&phases, real(i % 2 ? M_PI_2 : 0));
    }
    json_t *x = weir_write_rescaling(writer, cells, 1 / cycle->period_days,
                                     fmod(each->offset / cycle->period_days, 1));
    x = weir_write_binary(writer, "Subtract", x, weir_write_unary(writer, "Floor", x));
    x = weir_write_with(writer, "Multiply", x, weir_keras_array(rates));
    x = weir_write_unary(writer, "Sin",
                         weir_write_with(writer, "Add", x, weir_keras_array(phases)));
    return weir_write_call(writer, "numpy.Where", json_object(),
                           json_pack("[OoO]", weir_write_unary(writer, "Isnan", cells),
                                     weir_keras_array(json_pack("[f]", 0.0)), x));
}

static json_t *join(const intake *self, json_t *parts) {
    if (json_array_size(parts) <= 1) return json_array_get(parts, 0);
    return weir_write_layer(self->writer, NULL, "Concatenate", json_object(), parts);
}

/* They are joined before there are more than the importer takes in one call. */
static void add_part(const intake *self, json_t **parts, json_t *part) {
    if (json_array_size(*parts) == WEIR_MOST_CALL_TENSORS) {
        json_t *joined = json_pack("[O]", join(self, *parts));
        json_decref(*parts);
        *parts = joined;
    }
    weir_json_push(parts, json_incref(part));
}

static bool expands(const intake *self, const column *each) {
    return each->category && !self->takes_codes;
}

/* Neighbouring columns of numbers are taken together. */
static void add_own_inputs(const intake *self, json_t *numbers, json_t **parts) {
    for (int first = 0, end = 1; first < self->count; first = end++) {
        const column *each = &self->columns[first];
        while (!expands(self, each) && end < self->count && !expands(self, &self->columns[end]))
            end++;
        if (!expands(self, each))
            add_part(self, parts, take(self, numbers, first, end));
        else if (each->category->categories.count > 0)
            add_part(self, parts,
                     (each->category->is_coded ? place_of : one_hot)(
                         self, each, take(self, self->x, first, end)));
    }
}

static void add_cycles(const intake *self, int place, json_t **parts) {
    const column *each = &self->columns[place];
    json_t *cells = take(self, self->x, place, place + 1);
    int input = each->derived_input + weir_derived_inputs(each->derived & WEIR_DERIVED_MISSING);
    for (int i = 0; i < WEIR_DERIVATION_COUNT; i++) {
        const weir_derivation *cycle = &weir_derivations[i];
        if (!(each->derived & cycle->bit) || cycle->period_days == 0) continue;
        json_t *x = (cycle->by_day ? look_up_days : add_harmonics)(self, each, cycle, cells);
        add_part(self, parts, weigh(self, x, input, cycle->inputs));
        input += cycle->inputs;
    }
}

/* So are neighbours that have nothing but gaps. */
static void add_derived_inputs(const intake *self, json_t **parts) {
    for (int first = 0, end = 1; first < self->count; first = end++) {
        const column *each = &self->columns[first];
        while (each->derived == WEIR_DERIVED_MISSING && end < self->count &&
               self->columns[end].derived == WEIR_DERIVED_MISSING)
            end++;
        if (each->derived & WEIR_DERIVED_MISSING)
            add_part(self, parts,
                     weigh(self, take(self, self->missing, first, end), each->derived_input,
                           end - first));
        if (each->derived & ~(unsigned)WEIR_DERIVED_MISSING) add_cycles(self, first, parts);
    }
}

static json_t *prepare_table(intake *self) {
    bool has_numbers = false;
    for (int i = 0; i < self->count; i++) has_numbers |= !expands(self, &self->columns[i]);
    json_t *parts = json_array();
    add_own_inputs(self, has_numbers ? standardise(self) : NULL, &parts);
    add_derived_inputs(self, &parts);
    json_t *x = join(self, parts);
    json_decref(parts);
    return x;
}

/* ---- Pixels --------------------------------------------------------------------------------- */

static json_t *floats(const float *values, int count) {
    return weir_keras_array(weir_floats_to_json(values, count));
}

static json_t *standardise_pixels(weir_writer *writer, json_t *x, weir_pixel_figures pixels,
                                  int channels) {
    const weir_channel_figures figures = weir_pixel_figures_for(pixels, channels);
    x = weir_write_with(writer, "Subtract", x, floats(figures.mean, channels));
    return weir_write_with(writer, "Divide", x, floats(figures.std, channels));
}

/* With `antialias`, Keras resizes as Pillow does. That matters only where a side shrinks. */
static json_t *resize(weir_writer *writer, const weir_run *run, json_t *x) {
    const weir_imaging_rule to = run->imaging;
    const int *from = run->schema.shape;
    if (to.height == 0 || (to.height == from[0] && to.width == from[1])) return x;
    json_t *config = json_pack("{si si ss ss}", "height", to.height, "width", to.width,
                               "interpolation", "bilinear", "data_format", "channels_last");
    if (to.height < from[0] || to.width < from[1]) weir_json_put(&config, "antialias", json_true());
    return weir_write_layer(writer, NULL, "Resizing", config, x);
}

static bool says(const json_t *fed, const char *key, const char *text) {
    return weir_json_text_at(fed, key) && strcmp(weir_json_text_at(fed, key), text) == 0;
}

/* What pipeline/model/keras/inputs.c does after its factor and its shift. */
static json_t *see_to_colours(weir_writer *writer, const json_t *fed, json_t *x) {
    if (says(fed, "feed", "imagenet")) x = standardise_pixels(writer, x, weir_imagenet_figures, 3);
    if (says(fed, "feed", "caffe")) {
        x = weir_write_call(writer, "numpy.Flip", json_pack("{si}", "axis", 3),
                            json_pack("[O]", x));
        x = weir_write_with(writer, "Subtract", x,
                            floats((float[]){103.939F, 116.779F, 123.68F}, 3));
    }
    if (!json_is_true(json_object_get(fed, "channels_first"))) return x;
    return weir_write_layer(writer, NULL, "Permute", json_pack("{s[iii]}", "dims", 3, 1, 2), x);
}

/* `*shape` follows that of the result. */
static json_t *prepare(intake *self, const weir_run *run, const json_t *fed, weir_shape *shape) {
    weir_writer *writer = self->writer;
    const weir_imaging_rule rule = run->imaging;
    double scale = fed ? weir_json_number_at(fed, "factor") : 1;
    const double shift = fed ? weir_json_number_at(fed, "shift") : 0;
    json_t *x = self->is_table    ? prepare_table(self)
                : self->count > 0 ? standardise(self)
                                  : mark_padding(self, self->x);
    if (rule.height > 0 || weir_pixels_are_set(rule.pixels)) {
        const weir_schema seen = weir_imaging_view(rule, self->schema);
        if (shape->rank < 3)
            x = weir_write_reshape(writer, x, weir_shape_with(*shape, shape->rank, 1));
        *shape = (weir_shape){3, {seen.shape[0], seen.shape[1], seen.shape[2]}};
    }
    /* Where nothing comes between them, the two scales are one, and may cancel. */
    if (weir_pixels_are_set(rule.pixels)) {
        x = resize(writer, run, weir_write_rescaling(writer, x, self->schema->scale, 0));
        x = weir_write_rescaling(
            writer, standardise_pixels(writer, x, rule.pixels, shape->sizes[2]), scale, shift);
    } else {
        x = resize(writer, run,
                   weir_write_rescaling(writer, x, scale * self->schema->scale, shift));
    }
    if (json_is_true(json_object_get(fed, "channels_first")))
        *shape = (weir_shape){3, {shape->sizes[2], shape->sizes[0], shape->sizes[1]}};
    return see_to_colours(writer, fed, x);
}

/* ---- The input ------------------------------------------------------------------------------ */

static void describe_columns(const intake *self, bool takes_some, json_t **about) {
    json_t *names = json_array(), *dates = json_array(), *times = json_array();
    json_t *categories = json_object(), *codes = json_object(), *offsets = json_object();
    for (const column *each = self->columns; each < self->columns + self->count; each++) {
        const weir_column *feature =
            self->schema->features ? &self->schema->features[each->number] : NULL;
        json_t *name = feature ? weir_json_text(feature->name) : json_sprintf("%d", each->number);
        const char *key = json_string_value(name);
        if (feature && feature->kind == WEIR_COLUMN_DATE) weir_json_push(&dates, json_incref(name));
        if (feature && feature->kind == WEIR_COLUMN_TIME) weir_json_push(&times, json_incref(name));
        if (each->category) {
            weir_json_put(&categories, key, weir_column_sorted_names(each->category));
            weir_json_put(&codes, key, codes_of(self, each));
        }
        if (each->offset != 0) weir_json_put(&offsets, key, json_real(each->offset));
        weir_json_push(&names, name);
    }
    const bool is_needed = self->schema->features || takes_some || json_object_size(offsets) > 0;
    json_t *more = json_pack("{so so so so so so}", "columns", names, "dates", dates, "times",
                             times, "categories", categories, "codes", codes, "offsets", offsets);
    if (!more || (is_needed && json_object_update(*about, more) != 0))
        weir_json_put(about, "columns", NULL);
    json_decref(more);
}

/* A model whose values weir only reshaped takes them in its own shape and type. */
static bool keep_as_saved(const weir_exported_input *input, json_t *config, weir_shape shape) {
    const char *dtype = weir_json_text_at(input->config, "dtype");
    return json_object_set_new(config, "batch_shape", weir_keras_batch_shape(shape)) == 0 &&
           json_object_set_new(config, "dtype", json_string(dtype ? dtype : "float32")) == 0;
}

static void write_input(intake *self, weir_exported_input *input) {
    weir_writer *writer = self->writer;
    const weir_schema *schema = self->schema;
    const json_t *fed = input->fed;
    weir_shape wanted = weir_model_input(&input->run->model), shape = {weir_export_rank(schema)};
    if (fed) weir_keras_read_shape(json_object_get(fed, "shape"), 0, &wanted);
    memcpy(shape.sizes, schema->shape, sizeof schema->shape);
    if (self->is_table) shape = weir_vector(self->count);
    writer->stem = fed ? weir_json_text_at(fed, "name") : weir_export_input_name(schema);
    input->taken = self->x = weir_write_input(writer, writer->stem, shape);
    json_t *config = json_object_get(
        json_array_get(writer->layers, json_array_size(writer->layers) - 1), "config");
    json_incref(config);
    if (self->is_table) shape = weir_vector((int)weir_shape_count(wanted));
    json_t *x = prepare(self, input->run, fed, &shape);
    if (fed && x == self->x)
        x = keep_as_saved(input, config, wanted) ? x : NULL;
    else if (!weir_shapes_equal(shape, wanted))
        x = weir_write_reshape(writer, x, wanted);
    input->prepared = x;
    input->about =
        json_pack("{sO sO sO sb}", "name", json_object_get(config, "name"), "type",
                  json_object_get(config, "dtype"), "shape", json_object_get(config, "batch_shape"),
                  "imputes", imputes(self) || keeps_gaps(self));
    json_decref(config);
    if (self->is_table) describe_columns(self, self->count < schema->shape[0], &input->about);
}

void weir_export_keras_input(weir_writer *writer, weir_exported_input *input) {
    const weir_schema *schema = &input->run->schema;
    intake self = {writer,
                   schema,
                   &input->run->scaling.inputs,
                   &input->run->scaling.padding,
                   schema->rank == 1 && weir_model_standardises(schema),
                   says(input->fed, "categories", "codes")};
    if (list_columns(&self, input->first, json_object_get(input->fed, "columns")))
        write_input(&self, input);
    free(self.columns);
}
