#include "pipeline/score/scores.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "kernels/op.h"
#include "pipeline/options.h"

enum { LEAST_CURVE_POINTS = 1 << 10, MOST_CURVE_POINTS = 1 << 16, ALL_CURVES_POINTS = 1 << 19 };

weir_phrase weir_metric_name(weir_metric metric) {
    return weir_option_choice_name(&weir_train_table, "metric", (int)metric);
}

weir_phrase weir_metric_key(weir_metric metric) {
    return weir_phrase_of("val_%.16s", weir_metric_name(metric).text);
}

weir_metric weir_metric_shown(weir_metric chosen, const weir_schema *schema) {
    if (chosen != WEIR_METRIC_LOSS) return chosen;
    if (weir_schema_has_masks(schema)) return WEIR_METRIC_IOU;
    return weir_schema_has_choices(schema) ? WEIR_METRIC_ACCURACY : WEIR_METRIC_RMSE;
}

static bool has_labels(const weir_scores *scores) { return weir_link_has_labels(scores->link); }
static int choices_of(const weir_scores *scores) { return weir_link_choices(scores->link); }
static int targets_of(const weir_scores *scores) { return scores->link->scaling->targets.count; }
static bool is_binary(const weir_scores *scores) { return scores->link->scaling->classes == 2; }

/* Each curve is followed by those of its two halves, if the threshold is cross-fitted. */
static int copies_of(const weir_scores *scores) { return scores->cross_fits ? 3 : 1; }

static weir_roc *curve_of(const weir_scores *scores, int choice) {
    if (scores->curve_count == 0 || (is_binary(scores) && choice != scores->positive)) return NULL;
    return &scores->curves[is_binary(scores) ? 0 : choice * copies_of(scores)];
}

static void lay_out_curves(weir_scores *scores, weir_arena *arena) {
    scores->curve_count = (is_binary(scores) ? 1 : choices_of(scores)) * copies_of(scores);
    int64_t points = WEIR_MIN(ALL_CURVES_POINTS / scores->curve_count, MOST_CURVE_POINTS);
    points = WEIR_MAX(WEIR_MIN(points, scores->ranked_rows), LEAST_CURVE_POINTS);
    scores->curves = weir_arena_take(arena, scores->curve_count, sizeof *scores->curves);
    for (int i = 0; i < scores->curve_count; i++) {
        weir_roc curve = {weir_arena_take(arena, points, sizeof(weir_roc_point)), (int)points};
        if (scores->curves) scores->curves[i] = curve;
    }
}

void weir_scores_layout(weir_scores *scores, weir_arena *arena) {
    if (choices_of(scores) > 0) {
        scores->classes = weir_arena_take(arena, choices_of(scores), sizeof *scores->classes);
        if (scores->ranked_rows > 0) lay_out_curves(scores, arena);
        return;
    }
    scores->targets = weir_arena_take(arena, targets_of(scores), sizeof *scores->targets);
    if (scores->link->quantiles.count == 0) return;
    scores->coverage = weir_arena_take(arena, targets_of(scores), sizeof *scores->coverage);
    scores->intervals = weir_intervals_of(&scores->link->quantiles);
}

void weir_scores_clear(weir_scores *scores) {
    const size_t targets = (size_t)targets_of(scores);
    scores->rows = 0;
    scores->weight = scores->value_weight = scores->loss_sum = scores->right_weight = 0;
    scores->reliability = (weir_reliability){0};
    if (scores->classes) memset(scores->classes, 0, choices_of(scores) * sizeof *scores->classes);
    if (scores->targets) memset(scores->targets, 0, targets * sizeof *scores->targets);
    if (scores->coverage) memset(scores->coverage, 0, targets * sizeof *scores->coverage);
    for (int i = 0; i < scores->curve_count; i++)
        scores->curves[i] = (weir_roc){scores->curves[i].points, scores->curves[i].capacity};
}

/* ---- Classes and labels --------------------------------------------------------------------- */

static void tally_choice(weir_class_tally *tally, bool is_true, bool is_chosen, float weight) {
    tally->rows += is_true;
    tally->actual += is_true ? weight : 0;
    tally->predicted += is_chosen ? weight : 0;
    tally->correct += is_true && is_chosen ? weight : 0;
}

/* Log odds rank as probabilities do, but do not run together near 1. */
static void rank(const weir_scores *scores, weir_roc *curve, double log_odds, bool is_true,
                 float weight) {
    weir_roc_add(curve, (float)log_odds, is_true, weight);
    if (!scores->cross_fits) return;
    const int half = (int)(weir_random_at(0, (uint64_t)scores->rows) & 1);
    weir_roc_add(curve + 1 + half, (float)log_odds, is_true, weight);
}

static void add_class(weir_scores *scores, const float *logits, int truth, float weight) {
    const int classes = choices_of(scores), likeliest = weir_largest_at(logits, classes);
    const int chosen = weir_link_choose_class(scores->link, logits);
    const double log_total = weir_log_sum_exp(logits, classes, -1);
    scores->loss_sum += weight * (log_total - logits[truth]);
    scores->right_weight += chosen == truth ? weight : 0;
    tally_choice(&scores->classes[truth], true, chosen == truth, weight);
    if (chosen != truth) tally_choice(&scores->classes[chosen], false, true, weight);
    const int judged = classes == 2 ? scores->positive : likeliest;
    weir_reliability_add(&scores->reliability, exp(logits[judged] - log_total), judged == truth,
                         weight);
    for (int i = 0; scores->curve_count > 0 && i < classes; i++) {
        if (!curve_of(scores, i)) continue;
        const double log_others = i == likeliest ? weir_log_sum_exp(logits, classes, i)
                                                 : log_total + log1p(-exp(logits[i] - log_total));
        rank(scores, curve_of(scores, i), logits[i] - log_others, i == truth, weight);
    }
}

static void add_labels(weir_scores *scores, const float *probabilities, const float *targets,
                       float weight) {
    bool all_right = true;
    for (int i = 0; i < choices_of(scores); i++) {
        if (isnan(targets[i])) continue;
        const double yes = WEIR_MAX(probabilities[i], FLT_MIN),
                     no = WEIR_MAX(1 - (double)probabilities[i], FLT_EPSILON / 4);
        const bool is_true = targets[i] > 0,
                   is_chosen = probabilities[i] > weir_link_threshold(scores->link, i);
        scores->value_weight += weight;
        scores->loss_sum -= isfinite(probabilities[i])
                                ? weight * log(is_true ? yes : no) / choices_of(scores)
                                : NAN;
        all_right &= is_true == is_chosen;
        tally_choice(&scores->classes[i], is_true, is_chosen, weight);
        weir_reliability_add(&scores->reliability, probabilities[i], is_true, weight);
        if (curve_of(scores, i)) rank(scores, curve_of(scores, i), log(yes / no), is_true, weight);
    }
    scores->right_weight += all_right ? weight : 0;
}

/* ---- Amounts -------------------------------------------------------------------------------- */

static double regression_loss(weir_loss loss, double output, double truth) {
    const double distance = fabs(output - truth);
    if (loss == WEIR_LOSS_MSE) return distance * distance;
    if (loss == WEIR_LOSS_MAE) return distance;
    if (loss == WEIR_LOSS_POISSON)
        return 2 * ((truth > 0 ? truth * log(truth / fmax(output, FLT_MIN)) : 0) - truth + output);
    double near = fmin(distance, WEIR_HUBER_DELTA);
    return near * (distance - near / 2);
}

/* Of one target's outputs. */
static double loss_of(weir_loss loss, const weir_quantiles *quantiles, const float *outputs,
                      float truth) {
    if (quantiles->count == 0) return regression_loss(loss, *outputs, truth);
    double sum = 0;
    for (int i = 0; i < quantiles->count; i++)
        sum += weir_pinball_slope(quantiles->levels[i], outputs[i] - truth) *
               ((double)outputs[i] - truth);
    return sum / quantiles->count;
}

static void add_value(weir_scores *scores, int target, double truth, double distance, double loss,
                      double weight) {
    scores->value_weight += weight;
    scores->loss_sum += weight * loss / targets_of(scores);
    scores->targets[target].squared_error += weight * distance * distance;
    scores->targets[target].absolute_error += weight * distance;
    weir_moments_add_weighted(&scores->targets[target].truth, truth, weight);
}

static void add_amount(weir_scores *scores, int target, const float *outputs, float truth,
                       float weight) {
    const weir_quantiles *quantiles = &scores->link->quantiles;
    add_value(scores, target, truth, fabs((double)outputs[weir_quantiles_point(quantiles)] - truth),
              loss_of(scores->loss, quantiles, outputs, truth), weight);
    if (!scores->coverage) return;
    const double std = scores->link->scaling->targets.std[target];
    double values[WEIR_MOST_QUANTILES];
    for (int i = 0; i < quantiles->count; i++) values[i] = outputs[i] * std;
    /* A truth of 0 and a prediction at the floor are equal, though they round apart. */
    const float floor = scores->link->floors[target];
    const float level = fabsf(truth - floor) <= 2 * FLT_EPSILON * fabsf(truth) ? floor : truth;
    weir_coverage_add(&scores->coverage[target], quantiles, &scores->intervals, values, level * std,
                      weight);
}

/* The loss is in each series' own units, as in training, and the errors are in the target's. */
void weir_scores_add_window(weir_scores *scores, const weir_forecast *forecast, float *outputs,
                            const float *targets, const weir_frame *frames) {
    const int median = weir_forecast_median(forecast);
    weir_forecast_uncross(forecast, outputs);
    scores->rows++;
    scores->weight++;
    for (int at = 0; at < forecast->horizon * targets_of(scores);
         at++, outputs += weir_forecast_width(forecast)) {
        if (isnan(targets[at])) continue;
        const int i = at % targets_of(scores);
        const double distance = fabs((double)outputs[median] - targets[at]);
        const double std = scores->link->scaling->targets.std[i];
        add_value(scores, i, weir_frame_undo(frames[i], 0, targets[at]) / std,
                  distance * frames[i].unit / std,
                  loss_of(scores->loss, &forecast->quantiles, outputs, targets[at]), 1);
    }
}

void weir_scores_add(weir_scores *scores, const float *outputs, const float *targets,
                     float weight) {
    if (weight == 0) return;
    scores->rows++;
    scores->weight += weight;
    if (has_labels(scores))
        add_labels(scores, outputs, targets, weight);
    else if (scores->classes)
        add_class(scores, outputs, (int)targets[0], weight);
    const int width = weir_quantiles_width(&scores->link->quantiles);
    for (int i = 0; scores->targets && i < targets_of(scores); i++, outputs += width)
        if (!isnan(targets[i])) add_amount(scores, i, outputs, targets[i], weight);
}

void weir_scores_add_steps(weir_scores *scores, int steps, const float *outputs,
                           const float *targets, float weight) {
    const int count = WEIR_MAX(targets_of(scores), 1), width = weir_link_outputs(scores->link);
    for (int step = 0; step < steps; step++, outputs += width, targets += count) {
        bool has_target = false;
        for (int i = 0; i < count; i++) has_target |= !isnan(targets[i]);
        if (has_target) weir_scores_add(scores, outputs, targets, weight);
    }
}

/* ---- The figures ---------------------------------------------------------------------------- */

static double ratio(double part, double whole) { return whole > 0 ? part / whole : NAN; }

/* Each half of the rows is judged at the threshold that suits the other, so that no row is judged
 * at one that was chosen for it. */
static weir_class_tally tally_of(const weir_scores *scores, int index) {
    weir_class_tally tally = scores->classes[index];
    weir_roc *curve = curve_of(scores, index);
    if (!scores->cross_fits || !curve) return tally;
    tally.predicted = tally.correct = 0;
    for (int half = 0; half < 2; half++) {
        const weir_roc_counts chosen =
            weir_roc_above(curve + 1 + half, weir_roc_best_threshold(curve + 2 - half));
        tally.predicted += chosen.positives + chosen.negatives;
        tally.correct += chosen.positives;
    }
    return tally;
}

weir_class_scores weir_scores_of_class(weir_scores *scores, int index) {
    const weir_class_tally tally = tally_of(scores, index);
    weir_roc *own = curve_of(scores, index);
    weir_roc *ranked = is_binary(scores) ? curve_of(scores, scores->positive) : own;
    return (weir_class_scores){
        .recall = ratio(tally.correct, tally.actual),
        .precision = ratio(tally.correct, tally.predicted),
        .f1 = ratio(2 * tally.correct, tally.actual + tally.predicted),
        .auc = ranked ? weir_roc_area(ranked) : NAN,
        .pr_auc = own ? weir_roc_average_precision(own) : NAN,
        .iou = ratio(tally.correct, tally.actual + tally.predicted - tally.correct)};
}

weir_target_scores weir_scores_of_target(const weir_scores *scores, int index) {
    const weir_target_tally *tally = &scores->targets[index];
    double weight = tally->truth.weight, std = scores->link->scaling->targets.std[index];
    double variance = weir_moments_variance(&tally->truth);
    return (weir_target_scores){.rmse = sqrt(tally->squared_error / weight) * std,
                                .mae = tally->absolute_error / weight * std,
                                .r2 = variance > 0 ? 1 - tally->squared_error / weight / variance
                                                   : NAN};
}

/* Labels at cross-fitted thresholds have none, since no row's choices are kept together. */
static double accuracy_of(const weir_scores *scores) {
    if (!scores->cross_fits) return ratio(scores->right_weight, scores->weight);
    if (!is_binary(scores)) return NAN;
    const weir_class_tally tally = tally_of(scores, scores->positive);
    return 1 - (tally.actual + tally.predicted - 2 * tally.correct) / scores->weight;
}

/* Of two classes, the scores are the positive one's. Otherwise they are means over all. */
static void measure_choices(weir_scores *scores, weir_metrics *metrics) {
    weir_moments f1 = {0}, auc = {0}, pr_auc = {0}, iou = {0};
    for (int i = 0; i < choices_of(scores); i++) {
        if (is_binary(scores) && i != scores->positive) continue;
        weir_class_scores own = weir_scores_of_class(scores, i);
        if (!isnan(own.f1)) weir_moments_add(&f1, own.f1);
        if (!isnan(own.iou)) weir_moments_add(&iou, own.iou);
        if (!isnan(own.auc)) weir_moments_add(&auc, own.auc);
        if (!isnan(own.pr_auc)) weir_moments_add(&pr_auc, own.pr_auc);
    }
    metrics->of[WEIR_METRIC_ACCURACY] = accuracy_of(scores);
    metrics->of[WEIR_METRIC_F1] = f1.count > 0 ? weir_moments_mean(&f1) : 0;
    metrics->of[WEIR_METRIC_AUC] = weir_moments_mean(&auc);
    metrics->of[WEIR_METRIC_PR_AUC] = weir_moments_mean(&pr_auc);
    if (!scores->are_pixels) return;
    metrics->of[WEIR_METRIC_DICE] = metrics->of[WEIR_METRIC_F1];
    metrics->of[WEIR_METRIC_IOU] = iou.count > 0 ? weir_moments_mean(&iou) : 0;
}

static void measure_targets(const weir_scores *scores, weir_metrics *metrics) {
    double squared_error = 0, absolute_error = 0, targets = 0;
    for (int i = 0; i < targets_of(scores); i++) {
        if (scores->targets[i].truth.count == 0) continue;
        weir_target_scores own = weir_scores_of_target(scores, i);
        targets++;
        squared_error += own.rmse * own.rmse;
        absolute_error += own.mae;
    }
    metrics->of[WEIR_METRIC_RMSE] = sqrt(squared_error / targets);
    metrics->of[WEIR_METRIC_MAE] = absolute_error / targets;
}

weir_metrics weir_scores_metrics(weir_scores *scores) {
    weir_metrics metrics;
    for (int i = 0; i < WEIR_METRIC_COUNT; i++) metrics.of[i] = NAN;
    if (scores->rows == 0) return metrics;
    const int targets = targets_of(scores);
    metrics.of[WEIR_METRIC_LOSS] =
        scores->loss_sum / (targets > 0 ? scores->value_weight / targets : scores->weight);
    if (scores->classes)
        measure_choices(scores, &metrics);
    else
        measure_targets(scores, &metrics);
    return metrics;
}

void weir_scores_fit_thresholds(weir_scores *scores, float *biases) {
    for (int i = 0; i < choices_of(scores); i++)
        biases[i] = curve_of(scores, i) ? -weir_roc_best_threshold(curve_of(scores, i)) : 0;
}

void weir_scores_describe_calibration(const weir_scores *scores, json_t **json) {
    if (scores->classes) weir_reliability_describe(&scores->reliability, json);
    if (scores->coverage)
        weir_coverage_describe(scores->coverage, targets_of(scores), &scores->link->quantiles,
                               json);
}

json_t *weir_scores_choice_to_json(weir_scores *scores, int index, const char *name) {
    const weir_class_scores own = weir_scores_of_class(scores, index);
    json_t *json =
        json_pack("{so sI so so so so so}", "name", weir_json_text(name), "rows",
                  (json_int_t)scores->classes[index].rows, "recall", weir_json_number(own.recall),
                  "precision", weir_json_number(own.precision), "f1", weir_json_number(own.f1),
                  "auc", weir_json_number(own.auc), "pr_auc", weir_json_number(own.pr_auc));
    if (!scores->are_pixels) return json;
    weir_json_put(&json, "dice", weir_json_number(own.f1));
    weir_json_put(&json, "iou", weir_json_number(own.iou));
    return json;
}

/* ---- The positive class --------------------------------------------------------------------- */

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
