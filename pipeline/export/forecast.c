/* A forecast as ONNX: from the raw history of each series, to its next steps in their own units.
 * The operators do what pipeline/series/windows.c does. */
#include "pipeline/export/forecast.h"

#include <stdlib.h>

#include "pipeline/export/export.h"
#include "pipeline/export/inputs.h"
#include "pipeline/model/forecast.h"
#include "pipeline/series/windows.h"

#define TARGETS "targets"
#define DAYS "days"

typedef weir_onnx_value value;

/* ---- The columns that a model is fed --------------------------------------------------------- */

/* A run that has only those, so that the table's own operators take no others. */
typedef struct fed_run {
    weir_run run;
    int *inputs; /* Scratch, for a list of its inputs. */
    weir_arena memory;
} fed_run;

static bool is_fed(const weir_run *run, int column) {
    return run->forecast.roles[column] != WEIR_ROLE_UNUSED &&
           (run->schema.features[column].kind != WEIR_COLUMN_DATE ||
            weir_model_derived(&run->schema, column));
}

static void lay_out(fed_run *self, const weir_run *run, weir_arena *arena) {
    const size_t columns = (size_t)run->schema.shape[0];
    self->run.schema.features = weir_arena_take(arena, columns + 1, sizeof(weir_column));
    self->run.forecast.roles = weir_arena_take(arena, columns, sizeof(uint8_t));
    self->inputs = weir_arena_take(arena, run->scaling.inputs.count, sizeof(int));
    weir_scaling_layout(&self->run.scaling, &run->schema, arena);
}

static void keep_inputs(weir_standards *kept, const weir_standards *all, int first, int count) {
    for (int i = first; i < first + count; i++, kept->count++) {
        kept->mean[kept->count] = all->mean[i];
        kept->std[kept->count] = all->std[i];
        kept->low[kept->count] = all->low[i];
        kept->high[kept->count] = all->high[i];
        kept->fill[kept->count] = all->fill[i];
    }
}

/* It borrows from `run`. Close its memory even after a failure. */
static weir_status fed_run_init(fed_run *self, const weir_run *run, weir_error *err) {
    *self = (fed_run){*run};
    weir_arena counter = {0};
    lay_out(self, run, &counter);
    WEIR_TRY(weir_arena_open(&self->memory, counter.used_bytes, err));
    lay_out(self, run, &self->memory);
    const weir_schema *all = &run->schema;
    weir_schema *schema = &self->run.schema;
    self->run.forecast.schema = schema;
    self->run.scaling.targets = run->scaling.targets;
    schema->shape[0] = self->run.scaling.inputs.count = 0;
    for (int i = 0; i < all->shape[0]; i++) {
        if (!is_fed(run, i)) continue;
        self->run.forecast.roles[schema->shape[0]] = run->forecast.roles[i];
        schema->features[schema->shape[0]++] = all->features[i];
    }
    for (int derived = 0, input = 0; derived <= 1; derived++)
        for (int i = 0; i < all->shape[0]; i++) {
            const int count = derived ? weir_derived_inputs(weir_model_derived(all, i))
                                      : weir_column_inputs(all, i);
            if (is_fed(run, i))
                keep_inputs(&self->run.scaling.inputs, &run->scaling.inputs, input, count);
            input += count;
        }
    return WEIR_OK;
}

/* The columns go on through the horizon only if any of them is known that far. */
static int column_steps(const weir_forecast *forecast) {
    const bool knows = weir_forecast_column_inputs(forecast, WEIR_ROLE_KNOWN, NULL) > 0;
    return forecast->lookback + (knows ? forecast->horizon : 0);
}

/* ---- The description ------------------------------------------------------------------------ */

static weir_onnx_shape output_shape(const weir_forecast *forecast) {
    weir_onnx_shape shape = {1, {forecast->horizon}};
    if (forecast->schema->target_count > 1)
        shape.sizes[shape.rank++] = forecast->schema->target_count;
    if (forecast->quantiles.count > 0) shape.sizes[shape.rank++] = forecast->quantiles.count;
    return shape;
}

static json_t *describe_inputs(const weir_run *fed) {
    const weir_forecast *forecast = &fed->forecast;
    const weir_schema *schema = &fed->schema;
    json_t *targets = weir_export_describe(TARGETS, weir_model_output_type(schema),
                                           (int[]){forecast->lookback, schema->target_count}, 2);
    weir_json_put(&targets, "columns", weir_export_output_columns(schema));
    weir_json_put(&targets, "imputes", json_true());
    json_t *inputs = json_pack("[o]", targets);
    weir_export_describe_table(schema, column_steps(forecast), &inputs);
    if (forecast->cycles)
        weir_json_push(&inputs,
                       weir_export_describe(DAYS, "float64",
                                            (int[]){forecast->lookback + forecast->horizon}, 1));
    return inputs;
}

static json_t *describe(const weir_run *fed) {
    const weir_forecast *forecast = &fed->forecast;
    const weir_schema *schema = &fed->schema;
    const weir_onnx_shape shape = output_shape(forecast);
    json_t *output = weir_export_describe(weir_export_output_name(schema),
                                          weir_model_output_type(schema), shape.sizes, shape.rank);
    weir_json_put(&output, "columns", weir_export_output_columns(schema));
    json_t *known = json_array();
    for (int i = 0; i < schema->shape[0]; i++)
        if (forecast->roles[i] == WEIR_ROLE_KNOWN)
            weir_json_push(&known, weir_json_text(schema->features[i].name));
    return json_pack("{ss si so so s{si si ss so so}}", "model", fed->model.text, "folds",
                     weir_run_folds(fed), "inputs", describe_inputs(fed), "output", output,
                     "forecast", "lookback", forecast->lookback, "horizon", forecast->horizon,
                     "step", weir_grid_text(forecast->grid).text, "known", known, "quantiles",
                     weir_quantiles_to_json(&forecast->quantiles));
}

json_t *weir_export_forecast_about(const weir_run *run) {
    fed_run fed;
    weir_error ignored;
    json_t *about = fed_run_init(&fed, run, &ignored) == WEIR_OK ? describe(&fed.run) : NULL;
    weir_arena_close(&fed.memory);
    return about;
}

/* ---- Small operators. Steps lie on axis 1, and channels on axis 2. ----------------------------
 */

/* Any number of rows comes in front of `shape`. */
static value reshape(weir_onnx *onnx, value x, weir_onnx_shape shape) {
    int64_t sizes[1 + WEIR_COUNT(shape.sizes)] = {-1};
    for (int i = 0; i < shape.rank; i++) sizes[1 + i] = shape.sizes[i];
    return weir_onnx_binary(onnx, "Reshape", x, weir_onnx_integers(onnx, sizes, 1 + shape.rank));
}

/* Either may have no name, and is then left out. */
static value join(weir_onnx *onnx, value first, value second, int axis) {
    if (!*first.name || !*second.name) return *first.name ? first : second;
    weir_onnx_begin(onnx, "Concat", first);
    weir_onnx_and(onnx, second);
    weir_onnx_set_int(onnx, "axis", axis);
    return weir_onnx_end(onnx);
}

static value steps_of(weir_onnx *onnx, value x, int first, int end) {
    return *x.name ? weir_onnx_slice(onnx, x, 1, first, end, 1) : x;
}

static value where(weir_onnx *onnx, value condition, value then, value otherwise) {
    weir_onnx_begin(onnx, "Where", condition);
    weir_onnx_and(onnx, then);
    weir_onnx_and(onnx, otherwise);
    return weir_onnx_end(onnx);
}

static value fill_gaps(weir_onnx *onnx, value x, value filling) {
    return where(onnx, weir_onnx_unary(onnx, "IsNaN", x), filling, x);
}

static value sum_of_steps(weir_onnx *onnx, value x) {
    return weir_onnx_binary(onnx, "ReduceSum", x, weir_onnx_integer_list(onnx, 1));
}

static value with_number(weir_onnx *onnx, const char *op, value x, double number) {
    return weir_onnx_binary(onnx, op, x, weir_onnx_double(onnx, number));
}

static value as_floats(weir_onnx *onnx, value x) {
    return weir_onnx_cast(onnx, x, WEIR_ONNX_FLOAT);
}

/* ---- What all folds share ------------------------------------------------------------------- */

typedef struct history {
    value targets;  /* (lookback, targets) in float64. Only one that is never known has gaps. */
    value missing;  /* Likewise: 1 where it was not known. */
    value columns;  /* Of all rows' steps, one after another; or nameless. */
    value calendar; /* (lookback + horizon, channels); likewise. */
} history;

/* Each round doubles how far a known value is carried: forwards, and then back to the start. */
static value carry_over_gaps(weir_onnx *onnx, value x, int steps) {
    for (int by = 1; by < steps; by *= 2) {
        const value start = steps_of(onnx, x, 0, by);
        x = fill_gaps(onnx, x, join(onnx, start, steps_of(onnx, x, 0, steps - by), 1));
    }
    for (int by = 1; by < steps; by *= 2) {
        const value later = steps_of(onnx, x, by, steps);
        x = fill_gaps(onnx, x, join(onnx, later, steps_of(onnx, x, steps - by, steps), 1));
    }
    return x;
}

static history declare_history(weir_onnx *onnx, const weir_run *fed) {
    const weir_forecast *forecast = &fed->forecast;
    const int steps = forecast->lookback + forecast->horizon;
    value targets = weir_onnx_input(
        onnx, TARGETS, fed->scaling.targets.float64 ? WEIR_ONNX_DOUBLE : WEIR_ONNX_FLOAT,
        (weir_onnx_shape){2, {forecast->lookback, fed->schema.target_count}});
    targets = weir_onnx_cast(onnx, targets, WEIR_ONNX_DOUBLE);
    history self = {carry_over_gaps(onnx, targets, forecast->lookback)};
    self.missing = weir_onnx_cast(onnx, weir_onnx_unary(onnx, "IsNaN", targets), WEIR_ONNX_DOUBLE);
    if (fed->schema.shape[0] > 0)
        self.columns =
            weir_export_table(onnx, &fed->schema, WEIR_EXPORT_NUMBERS, column_steps(forecast));
    if (!forecast->cycles) return self;
    value days = weir_onnx_input(onnx, DAYS, WEIR_ONNX_DOUBLE, (weir_onnx_shape){1, {steps}});
    days = reshape(onnx, days, (weir_onnx_shape){1, {1}});
    for (const weir_derivation *at = weir_derivations;
         at < weir_derivations + WEIR_DERIVATION_COUNT; at++)
        if (forecast->cycles & at->bit)
            self.calendar = join(
                onnx, self.calendar,
                weir_export_cycle(onnx, days, 0, at, weir_onnx_named("calendar.%s", at->name)), 1);
    self.calendar = reshape(onnx, self.calendar,
                            (weir_onnx_shape){2, {steps, weir_derived_inputs(forecast->cycles)}});
    return self;
}

/* ---- One fold ------------------------------------------------------------------------------- */

/* Each is (1, targets) in float64, but for `steps`, which has the lookback's. */
typedef struct normalised {
    value steps, centre, scale;
    value levels[WEIR_LEVEL_INPUTS];
} normalised;

static normalised normalise(weir_onnx *onnx, const weir_run *run, const char *prefix,
                            history from) {
    const weir_standards *standards = &run->scaling.targets;
    const value mean = weir_onnx_reals(onnx, weir_onnx_named("%stargets.mean", prefix),
                                       WEIR_ONNX_DOUBLE, standards->mean, standards->count);
    const value std =
        weir_onnx_cast(onnx,
                       weir_onnx_floats(onnx, weir_onnx_named("%stargets.std", prefix),
                                        standards->std, (weir_onnx_shape){1, {standards->count}}),
                       WEIR_ONNX_DOUBLE);
    /* A target that is never known takes the training rows' mean, at every step. */
    const value one = weir_onnx_double(onnx, 1), x = fill_gaps(onnx, from.targets, mean);
    value shares = where(onnx, weir_onnx_unary(onnx, "IsNaN", from.targets), one,
                         weir_onnx_binary(onnx, "Sub", one, from.missing));
    shares = weir_onnx_binary(onnx, "Div", shares, sum_of_steps(onnx, shares));
    normalised self = {.centre = sum_of_steps(onnx, weir_onnx_binary(onnx, "Mul", x, shares))};
    const value excess = weir_onnx_binary(onnx, "Sub", x, self.centre);
    const value variance = sum_of_steps(
        onnx, weir_onnx_binary(onnx, "Mul", weir_onnx_binary(onnx, "Mul", excess, excess), shares));
    value least = with_number(onnx, "Mul", std, WEIR_LEAST_SCALE);
    least = weir_onnx_binary(onnx, "Mul", least, least);
    if (run->forecast.is_grouped) {
        const value size = weir_onnx_binary(
            onnx, "Add", variance, weir_onnx_binary(onnx, "Mul", self.centre, self.centre));
        const value is_positive = with_number(onnx, "Greater", size, 0);
        least = where(onnx, is_positive, weir_onnx_binary(onnx, "Min", least, size), least);
    }
    self.scale = weir_onnx_unary(onnx, "Sqrt", weir_onnx_binary(onnx, "Add", variance, least));
    self.steps = weir_onnx_binary(onnx, "Div", excess, self.scale);
    if (run->forecast.is_grouped) {
        self.levels[0] =
            with_number(onnx, "Div", weir_onnx_binary(onnx, "Div", self.centre, self.scale), 4);
        self.levels[1] = with_number(onnx, "Mul", self.scale, 0);
    } else {
        const value height = weir_onnx_binary(onnx, "Sub", self.centre, mean);
        self.levels[0] = with_number(onnx, "Div", weir_onnx_binary(onnx, "Div", height, std), 2);
        self.levels[1] =
            weir_onnx_unary(onnx, "Log", weir_onnx_binary(onnx, "Div", self.scale, std));
    }
    return self;
}

static value levels_of(weir_onnx *onnx, const normalised *targets, int count) {
    value levels = {""};
    for (int i = 0; i < WEIR_LEVEL_INPUTS; i++)
        levels = join(onnx, levels,
                      reshape(onnx, targets->levels[i], (weir_onnx_shape){2, {count, 1}}), 2);
    return weir_onnx_unary(onnx, "Tanh", as_floats(onnx, weir_onnx_unary(onnx, "Flatten", levels)));
}

/* Of `prepared`, which is (steps, inputs); or nameless. */
static value channels_of(weir_onnx *onnx, const fed_run *fed, const char *prefix,
                         weir_column_role role, value prepared) {
    const int count = weir_forecast_column_inputs(&fed->run.forecast, role, fed->inputs);
    if (count == 0) return (value){""};
    const value places =
        weir_onnx_named("%schannels.%s", prefix, role == WEIR_ROLE_KNOWN ? "known" : "past");
    weir_onnx_tensor(onnx, places, WEIR_ONNX_INT64, (weir_onnx_shape){1, {count}});
    for (int i = 0; i < count; i++)
        weir_onnx_put(onnx, &(int64_t){fed->inputs[i]}, sizeof(int64_t));
    weir_onnx_begin(onnx, "Gather", prepared);
    weir_onnx_and(onnx, places);
    weir_onnx_set_int(onnx, "axis", 2);
    return weir_onnx_end(onnx);
}

/* Fills the graph's inputs, by their kinds. The gain is 1, so outputs are on the window's scale. */
static void cut(weir_onnx *onnx, const fed_run *fed, const char *prefix, history from,
                const normalised *targets, value inputs[WEIR_FORECAST_INPUTS]) {
    const weir_run *run = &fed->run;
    const int lookback = run->forecast.lookback, end = lookback + run->forecast.horizon;
    const int count = run->schema.target_count;
    value prepared = from.columns;
    if (*prepared.name)
        prepared = reshape(
            onnx, weir_export_standardise(onnx, run, prefix, prepared),
            (weir_onnx_shape){2, {column_steps(&run->forecast), run->scaling.inputs.count}});
    const value later = channels_of(onnx, fed, prefix, WEIR_ROLE_PAST, prepared);
    const value known =
        join(onnx, channels_of(onnx, fed, prefix, WEIR_ROLE_KNOWN, prepared), from.calendar, 2);
    value past =
        run->forecast.marks_gaps ? join(onnx, targets->steps, from.missing, 2) : targets->steps;
    past = as_floats(onnx, past);
    past = join(onnx, past, steps_of(onnx, later, 0, lookback), 2);
    inputs[WEIR_FORECAST_PAST] = join(onnx, past, steps_of(onnx, known, 0, lookback), 2);
    inputs[WEIR_FORECAST_FUTURE] = steps_of(onnx, known, lookback, end);
    inputs[WEIR_FORECAST_LEVEL] = levels_of(onnx, targets, count);
    const value ones =
        as_floats(onnx, weir_onnx_binary(onnx, "Div", targets->scale, targets->scale));
    inputs[WEIR_FORECAST_GAIN] = reshape(onnx, ones, (weir_onnx_shape){2, {count, 1}});
}

/* (horizon, targets, quantiles) in float64. */
static value add_fold(weir_onnx *onnx, const fed_run *fed, const char *prefix, history from) {
    const weir_run *run = &fed->run;
    const weir_model_task task = weir_forecast_task(&run->forecast, run->format);
    const weir_forecast_shape shape = task.forecast;
    const normalised targets = normalise(onnx, run, prefix, from);
    value inputs[WEIR_FORECAST_INPUTS] = {0}, y = {""};
    cut(onnx, fed, prefix, from, &targets, inputs);
    for (int i = 0, count = 0; i < WEIR_FORECAST_INPUTS; i++)
        if (weir_shape_count(weir_forecast_input_of(task, i).shape) > 0)
            inputs[count++] = inputs[i];
    weir_export_model(onnx, run, prefix, inputs, &y);
    y = reshape(onnx, y, (weir_onnx_shape){3, {shape.horizon, shape.targets, shape.width}});
    if (shape.width > 1) y = weir_export_sort_quantiles(onnx, y, 3, shape.width);
    const weir_onnx_shape of_target = {3, {1, shape.targets, 1}};
    y = weir_onnx_cast(onnx, y, WEIR_ONNX_DOUBLE);
    y = weir_onnx_binary(onnx, "Mul", y, reshape(onnx, targets.scale, of_target));
    return weir_onnx_binary(onnx, "Add", y, reshape(onnx, targets.centre, of_target));
}

void weir_export_forecast(weir_onnx *onnx, const weir_run *first) {
    const weir_onnx_type type = first->scaling.targets.float64 ? WEIR_ONNX_DOUBLE : WEIR_ONNX_FLOAT;
    const weir_onnx_shape shape = output_shape(&first->forecast);
    history from = {0};
    value sum = {""};
    int folds = 0;
    for (const weir_run *run = first; run && onnx->status == WEIR_OK; run = run->next, folds++) {
        fed_run fed;
        onnx->status = fed_run_init(&fed, run, onnx->err);
        if (onnx->status == WEIR_OK) {
            if (run == first) from = declare_history(onnx, &fed.run);
            const value prefix = first->next ? weir_onnx_named("fold-%d/", folds) : (value){""};
            const value y = add_fold(onnx, &fed, prefix.name, from);
            sum = run == first ? y : weir_onnx_binary(onnx, "Add", sum, y);
        }
        weir_arena_close(&fed.memory);
    }
    const value mean = reshape(onnx, with_number(onnx, "Div", sum, folds), shape);
    const value output =
        weir_onnx_output(onnx, weir_export_output_name(&first->schema), type, shape);
    weir_onnx_begin(onnx, "Cast", mean);
    weir_onnx_set_int(onnx, "to", (int)type);
    weir_onnx_end_as(onnx, output);
}
