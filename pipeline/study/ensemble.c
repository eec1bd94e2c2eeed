/* Forward selection, after Caruana et al. (2004): the trial that helps most is added until none
 * helps. All count the same, since weights gain little and are one more thing to overfit.
 *
 * Rows that chose an ensemble would flatter it. So one is also chosen on each half of the rows, and
 * the scores are those that each gets on the other half. */
#include "pipeline/study/ensemble.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/fork.h"

/* The halves are made of a few long stretches, since a forecast's neighbouring windows overlap. */
enum { STRETCHES = 8, CURVE_POINTS = 4096 };

typedef unsigned choice; /* A bit for each candidate. */

struct weir_ensemble {
    const char *folder;
    const weir_context *context;
    double reported_seconds;
    int count, trials[WEIR_MOST_LEADERS];
    FILE *files[WEIR_MOST_LEADERS]; /* A record for each row, or for each of its steps. */
    int64_t records;                /* In each. */

    /* All are scored in the units of the best trial's first fold. */
    weir_arena memory;
    weir_scaling scaling;
    weir_link link;
    weir_scores scores, ranking_scores;
    weir_metric metric;
    bool forecasts;
    int targets, outputs;
    float *record; /* A weight, the targets, and probabilities or outputs. */
    float *mean;   /* (outputs) */
    double *values;
};

static size_t record_floats(const weir_ensemble *self) {
    return 1 + (size_t)self->targets + self->outputs;
}

size_t weir_ensemble_bytes(const weir_schema *schema) {
    enum { BYTES_PER_OUTPUT = sizeof(weir_roc_point) * 3 * CURVE_POINTS + 2048 };
    return (size_t)weir_model_outputs(schema) * BYTES_PER_OUTPUT +
           (size_t)WEIR_MOST_LEADERS * 2 * BUFSIZ;
}

weir_status weir_ensemble_open(weir_ensemble **ensemble, const weir_settings *first,
                               const weir_schema *schema, const char *folder,
                               const weir_context *context, weir_error *err) {
    weir_ensemble *self = *ensemble = calloc(1, sizeof *self);
    if (!self) return weir_fail_memory(err);
    const weir_train_options *options = &first->options;
    *self = (weir_ensemble){folder, context, .metric = options->metric,
                            .forecasts = first->feed.forecast.horizon > 0};
    self->link =
        (weir_link){&self->scaling, weir_link_function_of(options->loss), first->quantiles};
    self->scores = (weir_scores){options->loss, &self->link, .positive = first->positive.place,
                                 .are_pixels = weir_schema_has_masks(schema)};
    self->ranking_scores = self->scores;
    self->ranking_scores.cross_fits = first->fits_thresholds;
    if (weir_metric_ranks(options->metric) || first->fits_thresholds)
        self->ranking_scores.ranked_rows = CURVE_POINTS;
    return WEIR_OK;
}

void weir_ensemble_close(weir_ensemble *self) {
    if (!self) return;
    for (int i = 0; i < self->count; i++) weir_stream_close(self->files[i]);
    weir_arena_close(&self->memory);
    free(self);
}

/* ---- Recording ------------------------------------------------------------------------------ */

static void lay_out(weir_ensemble *self, weir_arena *arena) {
    weir_standards *targets = &self->scaling.targets;
    targets->mean = weir_arena_take(arena, targets->count, sizeof *targets->mean);
    targets->std = weir_arena_take(arena, targets->count, sizeof *targets->std);
    weir_link_layout(&self->link, arena);
    weir_scores_layout(&self->scores, arena);
    weir_scores_layout(&self->ranking_scores, arena);
    self->record = weir_arena_take(arena, record_floats(self), sizeof(float));
    self->mean = weir_arena_take(arena, self->outputs, sizeof(float));
    self->values = weir_arena_take(arena, self->outputs, sizeof(double));
}

static weir_status take_units(weir_ensemble *self, const weir_scaling *first, const weir_link *link,
                              weir_error *err) {
    if (self->record) return WEIR_OK;
    self->scaling =
        (weir_scaling){.targets.count = first->targets.count, .classes = first->classes};
    self->targets = WEIR_MAX(first->targets.count, 1);
    self->outputs = weir_link_outputs(&self->link);
    weir_arena counter = {0};
    lay_out(self, &counter);
    WEIR_TRY(weir_arena_open(&self->memory, counter.used_bytes, err));
    lay_out(self, &self->memory);
    weir_link_clear(&self->link);
    for (int i = 0; i < first->targets.count; i++) {
        self->scaling.targets.mean[i] = first->targets.mean[i];
        self->scaling.targets.std[i] = first->targets.std[i];
    }
    for (int i = 0; link && i < first->classes; i++) self->link.biases[i] = link->biases[i];
    return WEIR_OK;
}

static weir_status report(weir_ensemble *self, weir_error *err) {
    if (!weir_progress_due(&self->reported_seconds)) return WEIR_OK;
    return weir_progress_report(self->context, (weir_progress){.stage = "survey", .unit = "rows"},
                                err);
}

/* `values` are probabilities, or targets in their own units. */
static weir_status write_record(weir_ensemble *self, const double *values, weir_error *err) {
    float *outputs = self->record + 1 + self->targets;
    for (int i = 0; i < self->outputs; i++)
        outputs[i] =
            self->scaling.classes ? (float)values[i] : weir_link_output(&self->link, i, values[i]);
    self->records += self->count == 1;
    if (fwrite(self->record, sizeof(float), record_floats(self), self->files[self->count - 1]) !=
        record_floats(self))
        return weir_fail_errno(err, "cannot write predictions in %s", self->folder);
    return report(self, err);
}

static float as_fed(const weir_ensemble *self, int target, double value) {
    return weir_link_output(&self->link, target * weir_quantiles_width(&self->link.quantiles),
                            value);
}

static weir_status add_row(void *user, const weir_feed *feed, const weir_link *link,
                           const weir_visited_row *row, weir_error *err) {
    weir_ensemble *self = user;
    WEIR_TRY(take_units(self, &feed->scaling, link, err));
    for (size_t set = 0; set < (size_t)weir_schema_target_sets(feed->data->schema); set++) {
        const float *targets = row->targets + set * self->targets;
        self->record[0] = row->weight;
        for (int i = 0; i < self->targets; i++)
            self->record[1 + i] =
                self->scaling.classes
                    ? targets[i]
                    : as_fed(self, i, weir_standards_undo(&feed->scaling.targets, i, targets[i]));
        weir_link_values(link, row->outputs + set * self->outputs, self->values);
        WEIR_TRY(write_record(self, self->values, err));
    }
    return WEIR_OK;
}

static weir_status add_window(void *user, const weir_feed *feed, weir_forecast_at made,
                              const double *actual, weir_error *err) {
    weir_ensemble *self = user;
    WEIR_TRY(take_units(self, &feed->scaling, NULL, err));
    for (size_t step = 0; step < (size_t)feed->rule.forecast.horizon; step++) {
        self->record[0] = 1;
        for (int i = 0; i < self->targets; i++) self->record[1 + i] = as_fed(self, i, *actual++);
        WEIR_TRY(write_record(self, made.values + step * self->outputs, err));
    }
    return WEIR_OK;
}

weir_status weir_ensemble_add(weir_ensemble *self, int trial, weir_result_saving *saving,
                              weir_error *err) {
    WEIR_TRY(weir_scratch_open(self->folder, &self->files[self->count], err));
    self->trials[self->count++] = trial;
    *saving = (weir_result_saving){.visit = add_row, .visit_forecast = add_window, .user = self};
    return WEIR_OK;
}

/* ---- Choosing ------------------------------------------------------------------------------- */

/* Reads the next record of each candidate that is `read`, and leaves the mean of the `chosen`. */
static weir_status read_mean(weir_ensemble *self, choice read, choice chosen, weir_error *err) {
    const float *outputs = self->record + 1 + self->targets;
    memset(self->values, 0, self->outputs * sizeof *self->values);
    for (int i = 0; i < self->count; i++) {
        if (!(read >> i & 1)) continue;
        if (fread(self->record, sizeof(float), record_floats(self), self->files[i]) !=
            record_floats(self))
            return weir_fail_errno(err, "cannot read predictions in %s", self->folder);
        for (int j = 0; chosen >> i & 1 && j < self->outputs; j++) self->values[j] += outputs[j];
    }
    for (int j = 0; chosen && j < self->outputs; j++) {
        const double mean = self->values[j] / __builtin_popcount(chosen);
        self->mean[j] = (float)(self->scaling.classes ? log(mean + FLT_MIN) : mean);
    }
    return WEIR_OK;
}

/* Scores each half of the rows by its own choice. A half whose choice is empty is passed over. */
static weir_status score(weir_ensemble *self, const choice of_half[2], weir_scores *scores,
                         weir_metrics *metrics, weir_error *err) {
    weir_scores_clear(scores);
    for (int i = 0; i < self->count; i++)
        if (fseek(self->files[i], 0, SEEK_SET) != 0)
            return weir_fail_errno(err, "cannot write predictions in %s", self->folder);
    for (int64_t at = 0; at < self->records; at++) {
        const choice chosen = of_half[at * STRETCHES / self->records % 2];
        WEIR_TRY(read_mean(self, of_half[0] | of_half[1], chosen, err));
        if (chosen) weir_scores_add_steps(scores, 1, self->mean, self->record + 1, self->record[0]);
    }
    *metrics = weir_scores_metrics(scores);
    return report(self, err);
}

/* `halves` has a bit for each that is looked at. The loss stands in for accuracy and its like,
 * whose steps would be taken for gains. */
static weir_status select_on(weir_ensemble *self, unsigned halves, choice *chosen,
                             weir_error *err) {
    const weir_metric metric =
        weir_metric_is_a_gain(self->metric) ? WEIR_METRIC_LOSS : self->metric;
    double least = INFINITY;
    *chosen = 0;
    for (choice before = ~0U; *chosen != before;) {
        before = *chosen;
        for (int i = 0; i < self->count; i++) {
            const choice tried = before | 1U << i;
            if (tried == before) continue;
            weir_metrics metrics;
            WEIR_TRY(score(self, (choice[]){halves & 1 ? tried : 0, halves & 2 ? tried : 0},
                           &self->scores, &metrics, err));
            if (metrics.of[metric] < least) least = metrics.of[metric], *chosen = tried;
        }
    }
    if (*chosen == 0) *chosen = 1; /* The half had no row to go by. */
    return WEIR_OK;
}

weir_status weir_ensemble_choose(weir_ensemble *self, json_t **json, weir_error *err) {
    choice chosen = 0, crossed[2] = {0};
    weir_metrics metrics;
    WEIR_TRY(select_on(self, 3, &chosen, err));
    WEIR_TRY(select_on(self, 2, &crossed[0], err));
    WEIR_TRY(select_on(self, 1, &crossed[1], err));
    WEIR_TRY(score(self, crossed, &self->ranking_scores, &metrics, err));
    json_t *trials = json_array();
    for (int i = 0; i < self->count; i++)
        if (chosen >> i & 1) weir_json_push(&trials, json_integer(self->trials[i]));
    *json = json_pack("{so}", "trials", trials);
    for (weir_metric metric = 0; (int)metric < WEIR_METRIC_COUNT; metric++)
        if (!isnan(metrics.of[metric]) && (metric == self->metric || !weir_metric_ranks(metric)))
            weir_json_put(json, weir_metric_key(metric).text, weir_json_number(metrics.of[metric]));
    /* A trial's is in each series' own units, which these records do not have. */
    if (self->forecasts) weir_json_put(json, "val_loss", json_null());
    return *json ? WEIR_OK : weir_fail_memory(err);
}
