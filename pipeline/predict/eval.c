/* `weir eval`: a run's scores on labelled rows. */

#include "base/context.h"
#include "pipeline/predict/forecast.h"
#include "pipeline/predict/predictor.h"
#include "pipeline/score/mistakes.h"
#include "pipeline/split/seen.h"

enum { MOST_MISTAKES = 100 };

typedef struct score_sink {
    weir_prediction_sink sink;
    const weir_run *run;
    weir_arena memory; /* Not the predictor's, since the scores are read after that has closed. */
    weir_positive positive;
    weir_scores model, baseline;
    weir_link plain_link;    /* The baseline's, which chooses the likeliest. */
    float *baseline_outputs; /* The log of each class's share, or the mean target as it is fed. */
    int *sorted_classes;
    int64_t rows, unscored_rows;
    bool is_weighted;
    int64_t unknown_steps; /* Their label is none that the model could give. */
    weir_sketch seen;
    weir_hasher hasher;
    weir_overlap overlap;
    weir_mistakes mistakes;
    bool is_named; /* Its rows are kept with their files' names. */
} score_sink;

static void lay_out(score_sink *self, weir_arena *arena) {
    const weir_run *run = self->run;
    self->plain_link = run->link;
    self->plain_link.biases = NULL;
    self->baseline = (weir_scores){run->loss, &self->plain_link, 1, self->positive.place};
    self->model = (weir_scores){run->loss, &run->link, INT64_MAX, self->positive.place};
    self->model.are_pixels = self->baseline.are_pixels = weir_schema_has_masks(&run->schema);
    self->mistakes =
        (weir_mistakes){&run->schema, &run->link,
                        weir_arena_take(arena, MOST_MISTAKES, sizeof(weir_mistake)), MOST_MISTAKES};
    weir_scores_layout(&self->model, arena);
    weir_scores_layout(&self->baseline, arena);
    self->baseline_outputs = weir_arena_take(arena, run->model.outputs, sizeof(float));
    self->sorted_classes = weir_arena_take(arena, run->scaling.classes, sizeof(int));
}

static weir_status start(score_sink *self, weir_error *err) {
    WEIR_TRY(weir_positive_choose(&self->positive, &self->run->schema,
                                  weir_json_text_at(self->run->settings, "positive"), NULL, err));
    weir_arena counter = {0};
    lay_out(self, &counter);
    WEIR_TRY(weir_arena_open(&self->memory, counter.used_bytes, err));
    lay_out(self, &self->memory);
    const weir_scaling *scaling = &self->run->scaling;
    const int width = weir_quantiles_width(&self->run->link.quantiles);
    for (int i = 0; i < scaling->targets.count * width; i++)
        self->baseline_outputs[i] = scaling->baseline[i / width];
    if (scaling->classes == 0) return WEIR_OK;
    /* A class with no training row gets half of one, to keep the loss finite. */
    double mean_weight = 0;
    for (int i = 0; i < scaling->classes; i++)
        mean_weight = fmax(mean_weight, scaling->class_totals[i] / (double)scaling->class_rows[i]);
    for (int i = 0; i < scaling->classes; i++)
        self->baseline_outputs[i] =
            (float)log(scaling->class_totals[i] > 0 ? scaling->class_totals[i] : mean_weight / 2);
    return weir_column_sorted_codes(&self->run->schema.targets[0], self->sorted_classes, err);
}

/* A row needs all of its targets, and a step any. False if it lacks them. */
static bool score_set(score_sink *self, const float *outputs, const float *targets, float weight) {
    const weir_schema *schema = &self->run->schema;
    int known = 0;
    for (int i = 0; i < schema->target_count; i++) known += !isnan(targets[i]);
    if (known < (schema->target_steps ? 1 : schema->target_count)) return false;
    weir_scores_add(&self->model, outputs, targets, weight);
    weir_scores_add(&self->baseline, self->baseline_outputs, targets, weight);
    return true;
}

static weir_status take(weir_prediction_sink *sink, const weir_prediction *prediction,
                        weir_error *err) {
    (void)err;
    score_sink *self = (score_sink *)sink;
    const weir_schema *schema = &self->run->schema;
    bool is_scored = false;
    for (size_t step = 0; step < (size_t)weir_schema_target_sets(schema); step++) {
        const float *outputs = prediction->outputs + step * weir_link_outputs(&self->run->link);
        const size_t first = step * schema->target_count;
        if (score_set(self, outputs, prediction->targets + first, prediction->weight))
            is_scored = true;
        else if (schema->target_steps > 0 && !isnan(*outputs) && prediction->y[first] >= 0)
            self->unknown_steps++;
    }
    ++*(is_scored ? &self->rows : &self->unscored_rows);
    if (!is_scored) return WEIR_OK;
    weir_mistake *mistake = weir_mistakes_suit(schema)
                                ? weir_mistakes_add(&self->mistakes, prediction->row,
                                                    prediction->outputs, prediction->targets)
                                : NULL;
    if (mistake && self->is_named)
        snprintf(mistake->file, sizeof mistake->file, "%s", *prediction->kept);
    weir_row_view row = {.x = prediction->x, .y = prediction->y};
    weir_overlap_add(&self->overlap, weir_hash_row(&self->hasher, &row));
    return WEIR_OK;
}

static void put_number(json_t **json, const char *key, double value) {
    weir_json_put(json, key, weir_json_number(value));
}

static json_t *describe_metrics(weir_scores *scores, const weir_schema *schema) {
    weir_metrics metrics = weir_scores_metrics(scores);
    json_t *json = json_object();
    for (int metric = 0; metric < WEIR_METRIC_COUNT; metric++)
        if (weir_metric_suits(metric, schema))
            put_number(&json, weir_metric_name(metric).text, metrics.of[metric]);
    if (!scores->targets || schema->reconstructs) return json;
    double r2 = 0;
    const int targets = scores->link->scaling->targets.count;
    for (int i = 0; i < targets; i++) r2 += weir_scores_of_target(scores, i).r2;
    put_number(&json, "r2", r2 / targets);
    return json;
}

static const char *class_name(const score_sink *self, int place) {
    return self->run->schema.targets[0].categories.names[self->sorted_classes[place]];
}

static json_t *describe_classes(score_sink *self) {
    json_t *classes = json_array();
    const weir_schema *schema = &self->run->schema;
    for (int i = 0; i < weir_link_choices(&self->run->link); i++) {
        json_t *json = weir_scores_choice_to_json(
            &self->model, i, schema->has_labels ? schema->targets[i].name : class_name(self, i));
        if (schema->has_labels)
            put_number(&json, "threshold", weir_link_threshold(&self->run->link, i));
        weir_json_push(&classes, json);
    }
    return classes;
}

static json_t *describe_targets(const score_sink *self) {
    json_t *targets = json_array();
    for (int i = 0; i < self->run->schema.target_count; i++) {
        weir_target_scores scores = weir_scores_of_target(&self->model, i);
        json_t *json = json_pack("{ss sI}", "name", self->run->schema.targets[i].name, "rows",
                                 (json_int_t)self->model.targets[i].truth.count);
        put_number(&json, "rmse", scores.rmse);
        put_number(&json, "mae", scores.mae);
        put_number(&json, "r2", scores.r2);
        weir_json_push(&targets, json);
    }
    return targets;
}

static json_t *describe(score_sink *self) {
    const weir_schema *schema = &self->run->schema;
    json_t *summary = describe_metrics(&self->model, schema);
    weir_json_put(&summary, "rows", json_integer(self->rows));
    if (self->run->schema.target_steps)
        weir_json_put(&summary, "scored_steps", json_integer(self->model.rows));
    weir_json_put(&summary, "far_cells", json_integer(self->sink.far_cells));
    weir_json_put(&summary, "unscored_rows", json_integer(self->unscored_rows));
    weir_json_put(&summary, "rows_trained_on",
                  self->seen.count > 0 ? json_integer(weir_overlap_rows(&self->overlap))
                                       : json_null());
    weir_json_put(&summary, "weighted", json_boolean(self->is_weighted));
    if (weir_mistakes_suit(schema))
        weir_json_put(&summary, "mistakes", weir_mistakes_to_json(&self->mistakes));
    if (schema->reconstructs) return summary;
    json_t *baseline = describe_metrics(&self->baseline, schema);
    weir_scores_describe_calibration(&self->model, &summary);
    if (self->run->schema.has_labels) {
        weir_json_put(&baseline, "predicts",
                      json_string("each label's share of the training rows"));
        weir_json_put(&summary, "labels", describe_classes(self));
    } else if (self->model.classes) {
        int commonest = weir_largest_at(self->baseline_outputs, self->run->scaling.classes);
        if (self->positive.name)
            put_number(&summary, "threshold",
                       weir_link_threshold(&self->run->link, self->positive.place));
        weir_json_put(
            &baseline, "predicts",
            json_sprintf("the commonest training class, %s", class_name(self, commonest)));
        weir_positive_describe(self->positive, &summary);
        weir_json_put(&summary, "classes", describe_classes(self));
    } else {
        weir_json_put(&baseline, "predicts", json_string("the training rows' mean"));
        weir_json_put(&summary, "targets", describe_targets(self));
    }
    weir_json_put(&summary, "baseline", baseline);
    return summary;
}

static weir_status evaluate(score_sink *self, weir_rows *rows, const char *name,
                            const weir_context *context, weir_error *err) {
    int64_t count = 0;
    WEIR_TRY(start(self, err));
    WEIR_TRY(weir_seen_init(&self->seen, err));
    WEIR_TRY(weir_seen_load(&self->seen, self->run, err));
    WEIR_TRY(weir_hasher_init(&self->hasher, &self->run->schema, rows->schema, err));
    self->overlap.seen = &self->seen;
    self->is_named = rows->kept_count > 0;
    self->is_weighted = weir_schema_is_weighted(rows->schema);
    WEIR_TRY(weir_predictor_run(self->run, rows, name, &self->sink, context, &count, err));
    if (self->model.rows == 0)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has no row with a target that the model knows%s; `weir predict` needs "
                         "none",
                         name, self->is_weighted ? " and a weight above 0" : "");
    if (rows->set) weir_notice(context, "scored only the %s set of %s", rows->set, name);
    weir_overlap_tell(&self->overlap, name, context);
    if (self->unknown_steps > 0)
        weir_notice(context, "%lld %s%s not scored, for a class that the model was not trained on",
                    (long long)self->unknown_steps, self->model.are_pixels ? "pixel" : "step",
                    self->unknown_steps == 1 ? " is" : "s are");
    if (self->unscored_rows > 0)
        weir_notice(context,
                    "%lld of %lld rows are not scored: they have no target, or a class that the "
                    "model was not trained on",
                    (long long)self->unscored_rows, (long long)count);
    return WEIR_OK;
}

weir_status weir_pipeline_eval(const weir_run *run, weir_rows *rows, const char *name,
                               const weir_context *context, json_t **summary, weir_error *err) {
    if (weir_run_forecasts(run)) return weir_forecast_eval(run, rows, name, context, summary, err);
    score_sink self = {{.wants_targets = true, .take = take}, run};
    weir_status status = evaluate(&self, rows, name, context, err);
    *summary = status == WEIR_OK ? describe(&self) : NULL;
    if (*summary && rows->set) weir_json_put(summary, "set", json_string(rows->set));
    weir_arena_close(&self.memory);
    weir_sketch_free(&self.seen);
    weir_hasher_free(&self.hasher);
    return status;
}
