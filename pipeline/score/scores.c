#include "pipeline/score/scores.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kernels/op.h"
#include "pipeline/options.h"

static int compare_keys(const void *left, const void *right) {
    uint32_t a = ((const weir_roc_point *)left)->key, b = ((const weir_roc_point *)right)->key;
    return (a > b) - (a < b);
}

/* Joins the neighbours that agree once `bits` more are dropped. The points are sorted. */
static void merge(weir_roc *roc, int bits) {
    int count = 0;
    for (int i = 0; i < roc->count;) {
        const uint32_t key = roc->points[i].key >> bits;
        double positives = 0, negatives = 0;
        for (; i < roc->count && roc->points[i].key >> bits == key; i++) {
            positives += roc->points[i].positives;
            negatives += roc->points[i].negatives;
        }
        roc->points[count++] = (weir_roc_point){key, (float)positives, (float)negatives};
    }
    roc->count = count;
    roc->dropped_bits += bits;
}

static void sort(weir_roc *roc) {
    qsort(roc->points, (size_t)roc->count, sizeof *roc->points, compare_keys);
    merge(roc, 0);
}

void weir_roc_add(weir_roc *roc, float score, bool positive, float weight) {
    if (roc->count == roc->capacity) {
        sort(roc);
        while (roc->count > roc->capacity / 2) merge(roc, 1);
    }
    uint32_t bits = 0;
    score += 0; /* -0 becomes 0. */
    memcpy(&bits, &score, sizeof bits);
    uint32_t key = bits >> 31 ? ~bits : bits | 1U << 31;
    roc->points[roc->count++] =
        (weir_roc_point){key >> roc->dropped_bits, positive ? weight : 0, positive ? 0 : weight};
}

double weir_roc_area(weir_roc *roc) {
    sort(roc);
    double positives = 0, negatives = 0, ordered_pairs = 0;
    for (const weir_roc_point *point = roc->points; point < roc->points + roc->count; point++) {
        ordered_pairs += point->positives * (negatives + point->negatives / 2.0);
        positives += point->positives;
        negatives += point->negatives;
    }
    return positives > 0 && negatives > 0 ? ordered_pairs / (positives * negatives) : NAN;
}

enum { LEAST_CURVE_POINTS = 1 << 10, MOST_CURVE_POINTS = 1 << 16, ALL_CURVES_POINTS = 1 << 19 };

weir_phrase weir_metric_name(weir_metric metric) {
    return weir_option_choice_name(&weir_train_table, "metric", (int)metric);
}

weir_phrase weir_metric_key(weir_metric metric) {
    return weir_phrase_of("val_%.16s", weir_metric_name(metric).text);
}

weir_metric weir_metric_shown(weir_metric chosen, weir_task task) {
    if (chosen != WEIR_METRIC_LOSS) return chosen;
    return task == WEIR_TASK_CLASSIFICATION ? WEIR_METRIC_ACCURACY : WEIR_METRIC_RMSE;
}

static bool classifies(const weir_scores *scores) {
    return scores->loss == WEIR_LOSS_CROSS_ENTROPY;
}

static void lay_out_curves(weir_scores *scores, weir_arena *arena) {
    scores->curve_count = scores->outputs == 2 ? 1 : scores->outputs;
    int64_t points = WEIR_MIN(ALL_CURVES_POINTS / scores->curve_count, MOST_CURVE_POINTS);
    points = WEIR_MAX(WEIR_MIN(points, scores->ranked_rows), LEAST_CURVE_POINTS);
    scores->curves = weir_arena_take(arena, scores->curve_count, sizeof *scores->curves);
    for (int i = 0; i < scores->curve_count; i++) {
        weir_roc curve = {weir_arena_take(arena, points, sizeof(weir_roc_point)), (int)points};
        if (scores->curves) scores->curves[i] = curve;
    }
}

void weir_scores_layout(weir_scores *scores, weir_arena *arena) {
    if (!classifies(scores)) {
        scores->targets = weir_arena_take(arena, scores->outputs, sizeof *scores->targets);
        return;
    }
    scores->classes = weir_arena_take(arena, scores->outputs, sizeof *scores->classes);
    if (scores->ranked_rows > 0) lay_out_curves(scores, arena);
}

void weir_scores_clear(weir_scores *scores) {
    scores->rows = 0;
    scores->weight = scores->value_weight = scores->loss_sum = 0;
    if (scores->classes) memset(scores->classes, 0, scores->outputs * sizeof *scores->classes);
    if (scores->targets) memset(scores->targets, 0, scores->outputs * sizeof *scores->targets);
    for (int i = 0; i < scores->curve_count; i++)
        scores->curves[i] = (weir_roc){scores->curves[i].points, scores->curves[i].capacity};
}

int weir_largest_at(const float *values, int count) {
    int largest = 0;
    for (int i = 1; i < count; i++)
        if (values[i] > values[largest]) largest = i;
    return largest;
}

double weir_log_sum_exp(const float *values, int count, int except) {
    double largest = -INFINITY, sum = 0;
    for (int i = 0; i < count; i++)
        if (i != except && values[i] > largest) largest = values[i];
    for (int i = 0; i < count; i++)
        if (i != except) sum += exp(values[i] - largest);
    return largest + log(sum);
}

static void add_class(weir_scores *scores, const float *logits, int truth, float weight) {
    int classes = scores->outputs, predicted = weir_largest_at(logits, classes);
    double log_total = weir_log_sum_exp(logits, classes, -1);
    scores->loss_sum += weight * (log_total - logits[truth]);
    scores->classes[truth].rows++;
    scores->classes[truth].actual += weight;
    scores->classes[truth].correct += predicted == truth ? weight : 0;
    scores->classes[predicted].predicted += weight;
    /* Log-odds rank as probabilities do, but do not run together near 1. */
    for (int i = 0; i < scores->curve_count; i++) {
        int class = classes - scores->curve_count + i;
        double log_others = class == predicted ? weir_log_sum_exp(logits, classes, class)
                                               : log_total + log1p(-exp(logits[class] - log_total));
        weir_roc_add(&scores->curves[i], (float)(logits[class] - log_others), class == truth,
                     weight);
    }
}

static double regression_loss(weir_loss loss, double distance) {
    if (loss == WEIR_LOSS_MSE) return distance * distance;
    if (loss == WEIR_LOSS_MAE) return distance;
    double near = fmin(distance, WEIR_HUBER_DELTA);
    return near * (distance - near / 2);
}

static void add_value(weir_scores *scores, int target, double truth, double distance, double loss,
                      double weight) {
    scores->value_weight += weight;
    scores->loss_sum += weight * loss / scores->outputs;
    scores->targets[target].squared_error += weight * distance * distance;
    scores->targets[target].absolute_error += weight * distance;
    weir_moments_add_weighted(&scores->targets[target].truth, truth, weight);
}

static double pinball_loss(const weir_forecast *forecast, const float *outputs, float truth) {
    double sum = 0;
    for (int i = 0; i < forecast->quantiles.count; i++)
        sum += weir_pinball_slope(forecast->quantiles.levels[i], outputs[i] - truth) *
               ((double)outputs[i] - truth);
    return sum / forecast->quantiles.count;
}

/* The loss is in each series' own units, as in training, and the errors are in the target's. */
void weir_scores_add_window(weir_scores *scores, const weir_forecast *forecast, float *outputs,
                            const float *targets, const weir_frame *frames) {
    const int median = weir_forecast_median(forecast);
    weir_forecast_uncross(forecast, outputs);
    scores->rows++;
    scores->weight++;
    for (int at = 0; at < forecast->horizon * scores->outputs;
         at++, outputs += weir_forecast_width(forecast)) {
        if (isnan(targets[at])) continue;
        const int i = at % scores->outputs;
        const double distance = fabs((double)outputs[median] - targets[at]);
        const double std = scores->scaling->targets.std[i];
        add_value(scores, i, weir_frame_undo(frames[i], 0, targets[at]) / std,
                  distance * frames[i].unit / std,
                  forecast->quantiles.count ? pinball_loss(forecast, outputs, targets[at])
                                           : regression_loss(scores->loss, distance),
                  1);
    }
}

void weir_scores_add(weir_scores *scores, const float *outputs, const float *targets,
                     float weight) {
    if (weight == 0) return;
    scores->rows++;
    scores->weight += weight;
    if (classifies(scores)) {
        add_class(scores, outputs, (int)targets[0], weight);
        return;
    }
    for (int i = 0; i < scores->outputs; i++) {
        double distance = fabs((double)outputs[i] - targets[i]);
        if (!isnan(targets[i]))
            add_value(scores, i, targets[i], distance, regression_loss(scores->loss, distance),
                      weight);
    }
}

void weir_scores_add_steps(weir_scores *scores, int steps, const float *outputs,
                           const float *targets, float weight) {
    const int count = classifies(scores) ? 1 : scores->outputs;
    for (int step = 0; step < steps; step++, outputs += scores->outputs, targets += count) {
        bool has_target = false;
        for (int i = 0; i < count; i++) has_target |= !isnan(targets[i]);
        if (has_target) weir_scores_add(scores, outputs, targets, weight);
    }
}

static double ratio(double part, double whole) { return whole > 0 ? part / whole : NAN; }

weir_class_scores weir_scores_of_class(weir_scores *scores, int index) {
    const weir_class_tally *tally = &scores->classes[index];
    int curve = WEIR_MIN(index, scores->curve_count - 1);
    return (weir_class_scores){.recall = ratio(tally->correct, tally->actual),
                               .precision = ratio(tally->correct, tally->predicted),
                               .f1 = ratio(2 * tally->correct, tally->actual + tally->predicted),
                               .auc = curve < 0 ? NAN : weir_roc_area(&scores->curves[curve])};
}

weir_target_scores weir_scores_of_target(const weir_scores *scores, int index) {
    const weir_target_tally *tally = &scores->targets[index];
    double weight = tally->truth.weight, std = scores->scaling->targets.std[index];
    double variance = weir_moments_variance(&tally->truth);
    return (weir_target_scores){.rmse = sqrt(tally->squared_error / weight) * std,
                                .mae = tally->absolute_error / weight * std,
                                .r2 = variance > 0 ? 1 - tally->squared_error / weight / variance
                                                   : NAN};
}

/* With two classes, F1 is the positive one's; with more, F1 and AUC are means over the classes. */
static void measure_classes(weir_scores *scores, weir_metrics *metrics) {
    weir_moments f1 = {0}, auc = {0};
    double correct = 0;
    for (int i = 0; i < scores->outputs; i++) {
        correct += scores->classes[i].correct;
        if (scores->outputs == 2 && i != scores->positive) continue;
        weir_class_scores own = weir_scores_of_class(scores, i);
        if (!isnan(own.f1)) weir_moments_add(&f1, own.f1);
        if (!isnan(own.auc)) weir_moments_add(&auc, own.auc);
    }
    metrics->of[WEIR_METRIC_ACCURACY] = ratio(correct, scores->weight);
    metrics->of[WEIR_METRIC_F1] = f1.count > 0 ? weir_moments_mean(&f1) : 0;
    metrics->of[WEIR_METRIC_AUC] = weir_moments_mean(&auc);
}

static void measure_targets(const weir_scores *scores, weir_metrics *metrics) {
    double squared_error = 0, absolute_error = 0, targets = 0;
    for (int i = 0; i < scores->outputs; i++) {
        if (scores->targets[i].truth.count == 0) continue;
        weir_target_scores own = weir_scores_of_target(scores, i);
        targets++;
        squared_error += own.rmse * own.rmse;
        absolute_error += own.mae;
    }
    metrics->of[WEIR_METRIC_RMSE] = sqrt(squared_error / targets);
    metrics->of[WEIR_METRIC_MAE] = absolute_error / targets;
    metrics->of[WEIR_METRIC_LOSS] = scores->loss_sum / (scores->value_weight / scores->outputs);
}

weir_metrics weir_scores_metrics(weir_scores *scores) {
    weir_metrics metrics;
    for (int i = 0; i < WEIR_METRIC_COUNT; i++) metrics.of[i] = NAN;
    if (scores->rows == 0) return metrics;
    metrics.of[WEIR_METRIC_LOSS] = scores->loss_sum / scores->weight;
    if (classifies(scores))
        measure_classes(scores, &metrics);
    else
        measure_targets(scores, &metrics);
    return metrics;
}

static bool has_two_classes(const weir_schema *schema) {
    return schema->task == WEIR_TASK_CLASSIFICATION && weir_model_outputs(schema) == 2;
}

static weir_status list_both(const weir_schema *schema, weir_positive both[2], weir_error *err) {
    int codes[2];
    WEIR_TRY(weir_column_sorted_codes(&schema->targets[0], codes, err));
    for (int place = 0; place < 2; place++)
        both[place] = (weir_positive){schema->targets[0].categories.names[codes[place]], place};
    return WEIR_OK;
}

static bool value_of(const char *label, double *value) {
    *value = strcasecmp(label, "true") == 0;
    return *value == 1 || strcasecmp(label, "false") == 0 || weir_number_parse(label, value);
}

/* Programs write the same label as 1, 1.0, true or True. */
static bool is_alike(const char *name, const char *given) {
    double a = 0, b = 0;
    return strcmp(name, given) == 0 || (value_of(name, &a) && value_of(given, &b) && a == b);
}

weir_status weir_positive_choose(weir_positive *positive, const weir_schema *schema,
                                 const char *given, const int64_t *class_rows, weir_error *err) {
    *positive = (weir_positive){0};
    if (!has_two_classes(schema) && !given) return WEIR_OK;
    if (!has_two_classes(schema))
        return weir_fail(err, WEIR_ERR_USAGE, "--positive is for two classes, and %s; leave it out",
                         schema->task == WEIR_TASK_CLASSIFICATION
                             ? "of more, F1 is the mean over all"
                             : "this dataset has numeric targets");
    weir_positive both[2];
    WEIR_TRY(list_both(schema, both, err));
    bool last = given ? strcmp(both[0].name, given) != 0 && is_alike(both[1].name, given)
                      : !class_rows || class_rows[1] <= class_rows[0];
    *positive = both[last];
    if (!given || last || is_alike(both[0].name, given)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE, "--positive takes the class '%s' or '%s', not '%s'",
                     both[0].name, both[1].name, given);
}

void weir_positive_describe(weir_positive positive, json_t **json) {
    if (positive.name) weir_json_put(json, "positive", weir_json_text(positive.name));
}
