#include "pipeline/series/forecast.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/prepare/binding.h"
#include "store/selection.h"

#define DAYS_IN_A_YEAR 365.2425

static const char *const role_names[] = {"unused", "past", "known"};

static int feature_count(const weir_forecast *self) {
    return weir_schema_feature_count(self->schema);
}

/* ---- From the flags ------------------------------------------------------------------------- */

static weir_status mark_known(weir_forecast *self, const weir_selection *known, weir_error *err) {
    for (int i = 0; i < known->count; i++) {
        const int column = known->columns[i];
        if (column >= feature_count(self))
            return weir_fail(err, WEIR_ERR_USAGE,
                             "--known names the target '%s', whose future is what is forecast; "
                             "leave it out",
                             weir_schema_column(self->schema, column)->name);
        if (self->roles[column] == WEIR_ROLE_PAST) self->roles[column] = WEIR_ROLE_KNOWN;
    }
    return WEIR_OK;
}

static weir_status parse_known(weir_forecast *self, const weir_list *given, weir_error *err) {
    const int count = weir_schema_column_count(self->schema);
    const char **names = calloc((size_t)count, sizeof *names);
    if (!names) return weir_fail_memory(err);
    for (int i = 0; i < count; i++) names[i] = weir_schema_column(self->schema, i)->name;
    weir_selection known = {0};
    weir_status status = weir_selection_parse(
        &known, given, "known", &(weir_column_names){names, count, "the dataset"}, err);
    if (status == WEIR_OK) status = mark_known(self, &known, err);
    free(known.columns);
    free(names);
    return status;
}

/* ---- From the timeline ---------------------------------------------------------------------- */

static int64_t steps_spanned(const weir_timeline *timeline) {
    int64_t first = INT64_MAX, end = INT64_MIN;
    for (const weir_series *at = timeline->series; at < timeline->series + timeline->series_count;
         at++) {
        first = WEIR_MIN(first, at->first_step);
        end = WEIR_MAX(end, at->first_step + at->steps);
    }
    return end - first;
}

/* Those that the steps resolve, and that the rows span more than once. */
static unsigned cycles_of(const weir_timeline *timeline) {
    if (!weir_grid_has_calendar(timeline->grid)) return 0;
    const double step = weir_grid_step_days(timeline->grid);
    const double span = step * (double)steps_spanned(timeline);
    unsigned cycles = (step < 0.9 ? WEIR_DERIVED_DAY : 0) | (step < 6 ? WEIR_DERIVED_WEEK : 0) |
                      (step < 20 ? WEIR_DERIVED_MONTH : 0) | (step < 300 ? WEIR_DERIVED_YEAR : 0);
    for (int i = 0; i < WEIR_DERIVATION_COUNT; i++)
        if (span < weir_derivations[i].least_span_days) cycles &= ~weir_derivations[i].bit;
    return cycles;
}

/* Rows without a target at a series' end, which hold its known future, are no gap. */
static bool has_gaps(const weir_timeline *timeline) {
    for (const weir_series *at = timeline->series; at < timeline->series + timeline->series_count;
         at++)
        for (int64_t place = at->first_place + 1; place < at->first_place + at->steps; place++)
            if (weir_bit_at(timeline->has_target, place) &&
                !weir_bit_at(timeline->has_target, place - 1))
                return true;
    return false;
}

static weir_status follow(weir_forecast *self, const weir_forecast *earlier, weir_error *err) {
    if (earlier->grid.unit != self->grid.unit || earlier->grid.step != self->grid.step)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "--init was trained on steps of %s, and these are of %s; leave it out",
                         weir_grid_text(earlier->grid).text, weir_grid_text(self->grid).text);
    uint8_t *roles = self->roles;
    const weir_schema *schema = self->schema;
    if (feature_count(earlier) == feature_count(self))
        memcpy(roles, earlier->roles, (size_t)feature_count(self));
    *self = *earlier;
    self->roles = roles;
    self->schema = schema;
    return WEIR_OK;
}

weir_status weir_forecast_init(weir_forecast *forecast, const weir_schema *schema,
                               const weir_timeline *timeline, const weir_train_options *options,
                               const weir_forecast *earlier, weir_error *err) {
    const int features = weir_schema_feature_count(schema);
    *forecast = (weir_forecast){schema,
                                .horizon = 1,
                                .grid = timeline->grid,
                                .is_grouped = timeline->is_grouped,
                                .marks_gaps = schema->target_count > 1 || has_gaps(timeline),
                                .cycles = cycles_of(timeline),
                                .roles = calloc((size_t)features + 1, 1)};
    if (!forecast->roles) return weir_fail_memory(err);
    for (int i = 0; i < features; i++)
        forecast->roles[i] = timeline->orders[i] ? WEIR_ROLE_UNUSED : WEIR_ROLE_PAST;
    if (earlier) WEIR_TRY(follow(forecast, earlier, err));
    if (options->horizon > 0) forecast->horizon = options->horizon;
    if (options->quantiles)
        WEIR_TRY(weir_quantiles_parse(&forecast->quantiles, options->quantiles, err));
    return parse_known(forecast, &options->known, err);
}

void weir_forecast_free(weir_forecast *forecast) {
    free(forecast->roles);
    *forecast = (weir_forecast){0};
}

int weir_forecast_season(const weir_forecast *forecast) {
    const double step = weir_grid_step_days(forecast->grid);
    if (step == 0) return 0;
    if (forecast->grid.unit == WEIR_GRID_WORKDAYS) return 5;
    const double days = step < 0.9 ? 1 : step < 6 ? 7 : DAYS_IN_A_YEAR;
    return (int)fmin(fmax(round(days / step), 1), WEIR_MOST_FORECAST_STEPS);
}

/* A few of the cycles that the lags should show: a week of hours, eight weeks of days, or some
 * years. Rows with no calendar may well be hours. */
static int steps_of_history(const weir_forecast *forecast) {
    const int season = weir_forecast_season(forecast);
    const double step_days = weir_grid_step_days(forecast->grid);
    if (season == 0) return 168;
    if (step_days < 0.9) return season <= 288 ? 7 * season : WEIR_MIN(season + season / 4, 2016);
    return step_days < 6 ? 8 * season : (season > 12 ? 2 : 3) * season;
}

/* Each step of the lookback costs every series a window, so it takes at most a quarter of the
 * typical series, or half if that is needed to see one season. */
int weir_forecast_choose_lookback(const weir_forecast *forecast, const weir_timeline *timeline) {
    const int64_t steps = timeline->places / timeline->series_count;
    const int64_t season = weir_forecast_season(forecast) + 1;
    const int64_t most = WEIR_MAX(steps / 4, season <= steps / 2 ? season : 1);
    const int wanted = WEIR_MAX(WEIR_MAX(steps_of_history(forecast), 16), 2 * forecast->horizon);
    return (int)WEIR_MIN(WEIR_MIN(wanted, most), WEIR_MOST_FORECAST_STEPS);
}

/* ---- A model's inputs and outputs ----------------------------------------------------------- */

static int add_inputs(int *inputs, int count, int first, int more) {
    for (int i = 0; inputs && i < more; i++) inputs[count + i] = first + i;
    return count + more;
}

/* A date only grows, so a model could learn nothing from its value that holds later. Its place in
 * the calendar is among the derived inputs. */
int weir_forecast_column_inputs(const weir_forecast *forecast, weir_column_role role, int *inputs) {
    const weir_schema *schema = forecast->schema;
    int count = 0, input = 0;
    for (int i = 0; i < feature_count(forecast); input += weir_column_inputs(schema, i++))
        if (forecast->roles[i] == role && schema->features[i].kind != WEIR_COLUMN_DATE)
            count = add_inputs(inputs, count, input, weir_column_inputs(schema, i));
    for (int i = 0; i < feature_count(forecast); i++) {
        const int derived = weir_derived_inputs(weir_model_derived(schema, i));
        if (forecast->roles[i] == role) count = add_inputs(inputs, count, input, derived);
        input += derived;
    }
    return count;
}

/* The name is the column's, with any `kind` of input that is derived from it. */
static void add_channels(json_t **list, const char *column, const char *kind, int count) {
    json_t *name = kind ? json_sprintf("%s: %s", column, kind) : weir_json_text(column);
    weir_json_push(list, json_pack("{so si}", "name", name, "count", count));
}

static void add_derived_channels(json_t **list, const char *column, unsigned derived) {
    for (const weir_derivation *at = weir_derivations;
         at < weir_derivations + WEIR_DERIVATION_COUNT; at++)
        if (derived & at->bit) add_channels(list, column, at->name, at->inputs);
}

json_t *weir_forecast_channels_to_json(const weir_forecast *forecast) {
    const weir_schema *schema = forecast->schema;
    json_t *list = json_array();
    for (int i = 0; i < schema->target_count; i++)
        add_channels(&list, schema->targets[i].name, NULL, 1);
    for (int i = 0; forecast->marks_gaps && i < schema->target_count; i++)
        add_derived_channels(&list, schema->targets[i].name, WEIR_DERIVED_MISSING);
    for (int role = WEIR_ROLE_PAST; role <= WEIR_ROLE_KNOWN; role++) {
        for (int i = 0; i < feature_count(forecast); i++)
            if (forecast->roles[i] == role && schema->features[i].kind != WEIR_COLUMN_DATE)
                add_channels(&list, schema->features[i].name, NULL, weir_column_inputs(schema, i));
        for (int i = 0; i < feature_count(forecast); i++)
            if (forecast->roles[i] == role)
                add_derived_channels(&list, schema->features[i].name,
                                     weir_model_derived(schema, i));
    }
    add_derived_channels(&list, "calendar", forecast->cycles);
    return list;
}

weir_status weir_forecast_name_channels(const weir_forecast *forecast, char *text,
                                        size_t size_bytes, weir_error *err) {
    static const char more[] = " and more";
    json_t *list = weir_forecast_channels_to_json(forecast);
    if (!list) return weir_fail_memory(err);
    for (size_t i = 0, length = 0; i < json_array_size(list); i++) {
        const json_t *group = json_array_get(list, i);
        const int count = weir_json_int_at(group, "count");
        const size_t room = size_bytes - sizeof more - length;
        const size_t added = (size_t)snprintf(
            text + length, room, "%s%s%s", i ? ", " : "", weir_json_text_at(group, "name"),
            count == 1 ? "" : weir_phrase_of(" (%d)", count).text);
        if (added >= room) {
            memcpy(text + length, more, sizeof more);
            break;
        }
        length += added;
    }
    json_decref(list);
    return WEIR_OK;
}

weir_model_task weir_forecast_task(const weir_forecast *forecast, int format) {
    const int targets = forecast->schema->target_count;
    const int known = weir_forecast_column_inputs(forecast, WEIR_ROLE_KNOWN, NULL),
              future = known + weir_derived_inputs(forecast->cycles);
    const int channels = targets * (1 + forecast->marks_gaps) +
                         weir_forecast_column_inputs(forecast, WEIR_ROLE_PAST, NULL) + future;
    const weir_forecast_shape shape = {forecast->horizon,
                                       targets,
                                       weir_forecast_width(forecast),
                                       future,
                                       known,
                                       weir_forecast_median(forecast)};
    return (weir_model_task){{2, {forecast->lookback, channels}},
                             (int)fmin((double)shape.horizon * targets * shape.width, INT32_MAX),
                             .format = format,
                             .forecast = shape};
}

void weir_forecast_uncross(const weir_forecast *forecast, float *outputs) {
    const int64_t values = (int64_t)forecast->horizon * forecast->schema->target_count;
    weir_quantiles_uncross(&forecast->quantiles, outputs, values * weir_forecast_width(forecast));
}

weir_status weir_forecast_explain(const weir_forecast *forecast, weir_error *err) {
    if (err->status == WEIR_ERR_INPUT)
        weir_error_add_line(
            err,
            "A forecast needs rows for the last %d step%s of %s, with '%s' among their columns.",
            forecast->lookback, weir_plural(forecast->lookback),
            weir_grid_text(forecast->grid).text, forecast->schema->targets->name);
    return err->status;
}

/* ---- As runs store it ----------------------------------------------------------------------- */

json_t *weir_forecast_to_json(const weir_forecast *forecast) {
    json_t *roles = json_array(), *seasons = json_array();
    for (int i = 0; i < forecast->season_count; i++)
        weir_json_push(&seasons, json_integer(forecast->seasons[i]));
    for (int i = 0; i < feature_count(forecast); i++)
        weir_json_push(&roles, json_string(role_names[forecast->roles[i]]));
    return json_pack("{si si so so sb sb si so so}", "lookback", forecast->lookback, "horizon",
                     forecast->horizon, "quantiles", weir_quantiles_to_json(&forecast->quantiles),
                     "grid", weir_grid_to_json(forecast->grid), "grouped", forecast->is_grouped,
                     "marks_gaps", forecast->marks_gaps, "cycles", (int)forecast->cycles, "roles",
                     roles, "seasons", seasons);
}

static bool read_lists(weir_forecast *self, const json_t *roles, const json_t *quantiles) {
    for (int i = 0; i < feature_count(self); i++) {
        const char *name = json_string_value(json_array_get(roles, (size_t)i));
        while (name && self->roles[i] <= WEIR_ROLE_KNOWN &&
               strcmp(name, role_names[self->roles[i]]) != 0)
            self->roles[i]++;
        if (!name || self->roles[i] > WEIR_ROLE_KNOWN) return false;
    }
    for (size_t i = 0; i < json_array_size(quantiles); i++)
        if (!weir_quantiles_add(&self->quantiles,
                                (float)weir_json_number_value(json_array_get(quantiles, i))))
            return false;
    return self->quantiles.count == 0 || self->quantiles.levels[weir_forecast_median(self)] == 0.5F;
}

static bool read_seasons(weir_forecast *self, const json_t *seasons) {
    for (size_t i = 0; i < WEIR_MIN(json_array_size(seasons), WEIR_MOST_SEASONS); i++) {
        const json_int_t steps = json_integer_value(json_array_get(seasons, i));
        if (steps < 1 || steps > WEIR_LONGEST_SEASON) return false;
        self->seasons[self->season_count++] = (int)steps;
    }
    return true;
}

static bool is_a_length(int steps) { return steps >= 1 && steps <= WEIR_MOST_FORECAST_STEPS; }

weir_status weir_forecast_from_json(weir_forecast *forecast, const weir_schema *schema,
                                    const json_t *json, weir_error *err) {
    *forecast = (weir_forecast){schema,
                                weir_json_int_at(json, "lookback"),
                                weir_json_int_at(json, "horizon"),
                                .is_grouped = json_is_true(json_object_get(json, "grouped")),
                                .marks_gaps = json_is_true(json_object_get(json, "marks_gaps")),
                                .cycles = (unsigned)weir_json_int_at(json, "cycles"),
                                .roles = calloc((size_t)weir_schema_feature_count(schema) + 1, 1)};
    if (!forecast->roles) return weir_fail_memory(err);
    if (schema->kind == WEIR_ROWS_TABLE && schema->task == WEIR_TASK_REGRESSION &&
        is_a_length(forecast->lookback) && is_a_length(forecast->horizon) &&
        read_seasons(forecast, json_object_get(json, "seasons")) &&
        weir_grid_from_json(&forecast->grid, json_object_get(json, "grid")) &&
        (forecast->cycles == 0 || weir_grid_has_calendar(forecast->grid)) &&
        read_lists(forecast, json_object_get(json, "roles"), json_object_get(json, "quantiles")))
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_DAMAGED, "its forecast does not fit its columns");
}

/* A column's number would do, but its name says more in a message or a command. */
static json_t *known_to_json(const weir_forecast *self) {
    size_t bytes = 1;
    for (int i = 0; i < feature_count(self); i++)
        bytes += 2 * strlen(self->schema->features[i].name) + 1;
    char *text = calloc(bytes, 1), *end = text;
    for (int i = 0; text && i < feature_count(self); i++) {
        if (self->roles[i] != WEIR_ROLE_KNOWN) continue;
        if (end > text) *end++ = ',';
        for (const char *at = self->schema->features[i].name; *at; *end++ = *at++)
            if (*at == ',' || *at == ':') *end++ = '\\';
    }
    json_t *json = text ? weir_json_text(end > text ? text : NULL) : NULL;
    free(text);
    return json;
}

void weir_forecast_put_settings(const weir_forecast *forecast, json_t **settings) {
    weir_json_put(settings, "lookback", json_integer(forecast->lookback));
    weir_json_put(settings, "horizon", json_integer(forecast->horizon));
    weir_json_put(settings, "known", known_to_json(forecast));
    weir_json_put(settings, "quantiles", weir_quantiles_to_setting(&forecast->quantiles));
}
