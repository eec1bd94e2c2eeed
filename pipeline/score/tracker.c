#include "pipeline/score/tracker.h"

#define PLATEAU_FACTOR 0.1
#define PLATEAU_LEAST_GAIN 1e-4

/* Data without noise improves by a hair for ever, so a gain must be of some size. */
#define LEAST_RELATIVE_GAIN 2e-3
#define LEAST_GAIN 1e-5
enum {
    MOST_PATIENCES = 100
}; /* A training ends after this many times its patience, since too low a rate would gain for days.
    */

static bool is_validated(const weir_epoch *epoch) {
    return !isnan(epoch->choosing.of[WEIR_METRIC_LOSS]);
}

/* The metric, with its sign turned so that less is better; the training loss without validation. */
static double cost_of(const weir_epoch *epoch, weir_metric metric) {
    if (!is_validated(epoch)) return epoch->loss;
    return weir_metric_cost(metric, epoch->choosing.of[metric]);
}

static void watch_for_plateau(weir_tracker *tracker, int patience, double cost) {
    /* A lower rate must get its turn before early stopping ends the training. */
    int most_epochs =
        patience < 0 ? WEIR_PLATEAU_EPOCHS : WEIR_MIN(WEIR_PLATEAU_EPOCHS, patience / 2);
    if (tracker->epochs == 1 || cost < tracker->plateau_level - PLATEAU_LEAST_GAIN) {
        tracker->plateau_level = cost;
        tracker->plateau_epochs = 0;
    } else if (++tracker->plateau_epochs >= most_epochs) {
        tracker->rate *= PLATEAU_FACTOR;
        tracker->plateau_epochs = 0;
    }
}

static bool lowers(double *level, double cost, double unit, bool first) {
    bool gains = first || cost < *level - LEAST_RELATIVE_GAIN * fabs(*level) - LEAST_GAIN * unit;
    if (gains) *level = cost;
    return gains;
}

/* The loss always counts, since F1 or accuracy may stand still while a model learns. RMSE and MAE
 * do not: they follow the loss, and in the targets' units no threshold would suit all data. */
static void watch_for_convergence(weir_convergence *self, weir_tracker_rule rule,
                                  const weir_epoch *epoch) {
    weir_metric metric = rule.metric;
    bool first = epoch->number == 1;
    bool gains = lowers(&self->loss, cost_of(epoch, WEIR_METRIC_LOSS), epoch->loss_unit, first);
    if (weir_metric_is_a_gain(metric))
        gains |= lowers(&self->cost, cost_of(epoch, metric), 1, first);
    if (gains) self->gain_epoch = epoch->number;
    int patience = rule.convergence_patience;
    if (epoch->number - self->gain_epoch >= patience || epoch->number / MOST_PATIENCES >= patience)
        self->epoch = epoch->number;
}

static bool is_flawless(const weir_epoch *epoch) {
    return epoch->choosing.of[WEIR_METRIC_ACCURACY] == 1;
}

/* Where all validation rows are right, their loss only tells how confident the model is. */
static bool is_better(const weir_epoch *epoch, const weir_epoch *best, weir_tracker_rule rule) {
    if (rule.prefers_later && (is_flawless(epoch) || is_flawless(best))) return is_flawless(epoch);
    return cost_of(epoch, rule.metric) < cost_of(best, rule.metric);
}

bool weir_tracker_add(weir_tracker *tracker, weir_tracker_rule rule, const weir_epoch *epoch) {
    double cost = cost_of(epoch, rule.metric);
    bool best = ++tracker->epochs <= rule.first_candidate || !is_validated(epoch) ||
                is_better(epoch, &tracker->best, rule);
    if (best) tracker->best = *epoch;
    if (tracker->epochs == 0) return best;
    if (tracker->convergence.epoch == 0) watch_for_convergence(&tracker->convergence, rule, epoch);
    tracker->stopped_early =
        !best && rule.patience >= 0 && tracker->epochs - tracker->best.number >= rule.patience;
    if (rule.lowers_rate) watch_for_plateau(tracker, rule.patience, cost);
    return best;
}

bool weir_tracker_has_stopped(const weir_tracker *tracker, int most_epochs) {
    return tracker->stopped_early ||
           (most_epochs == WEIR_UNLIMITED_EPOCHS && tracker->convergence.epoch > 0);
}

bool weir_tracker_is_done(const weir_tracker *tracker, int most_epochs) {
    return weir_tracker_has_stopped(tracker, most_epochs) || tracker->epochs >= most_epochs;
}

const weir_epoch *weir_tracker_epoch_zero(const weir_tracker *tracker) {
    bool scored = tracker->best.number == 0 && isnan(tracker->best.loss);
    return tracker->epochs == 0 && scored ? &tracker->best : NULL;
}

void weir_epoch_describe(const weir_epoch *epoch, json_t **json) {
    weir_json_put(json, "loss", weir_json_number(epoch->loss));
    for (int metric = 0; metric < WEIR_METRIC_COUNT; metric++)
        if (!isnan(epoch->val.of[metric]))
            weir_json_put(json, weir_metric_key(metric).text,
                          weir_json_number(epoch->val.of[metric]));
}

static json_t *convergence_to_json(const weir_convergence *self) {
    return json_pack("{sf sf si si}", "loss", self->loss, "cost", self->cost, "gain_epoch",
                     self->gain_epoch, "epoch", self->epoch);
}

/* All zero where the JSON is NULL, as in format 1. */
static weir_convergence convergence_from_json(const json_t *json) {
    return (weir_convergence){json_number_value(json_object_get(json, "loss")),
                              json_number_value(json_object_get(json, "cost")),
                              weir_json_int_at(json, "gain_epoch"),
                              weir_json_int_at(json, "epoch")};
}

json_t *weir_tracker_to_json(const weir_tracker *tracker) {
    json_t *json = json_pack("{si sb si sf sf si}", "epochs", tracker->epochs, "stopped_early",
                             tracker->stopped_early, "best_epoch", tracker->best.number, "rate",
                             tracker->rate, "plateau_level", tracker->plateau_level,
                             "plateau_epochs", tracker->plateau_epochs);
    weir_json_put(&json, "convergence", convergence_to_json(&tracker->convergence));
    weir_epoch_describe(&tracker->best, &json);
    json_t *choosing = json_object();
    for (int metric = 0; metric < WEIR_METRIC_COUNT; metric++)
        weir_json_put(&choosing, weir_metric_key(metric).text,
                      weir_json_number(tracker->best.choosing.of[metric]));
    weir_json_put(&json, "choosing", choosing);
    return json;
}

weir_tracker weir_tracker_from_json(const json_t *json) {
    weir_tracker tracker = {.epochs = weir_json_int_at(json, "epochs"),
                            .stopped_early = json_is_true(json_object_get(json, "stopped_early")),
                            .best = {.number = weir_json_int_at(json, "best_epoch"),
                                     .loss = weir_json_number_at(json, "loss")},
                            .rate = weir_json_number_at(json, "rate"),
                            .plateau_level = weir_json_number_at(json, "plateau_level"),
                            .plateau_epochs = weir_json_int_at(json, "plateau_epochs")};
    tracker.convergence = convergence_from_json(json_object_get(json, "convergence"));
    const json_t *choosing = json_object_get(json, "choosing"); /* Format 1 has none. */
    for (int metric = 0; metric < WEIR_METRIC_COUNT; metric++) {
        weir_phrase key = weir_metric_key(metric);
        tracker.best.val.of[metric] = weir_json_number_at(json, key.text);
        tracker.best.choosing.of[metric] =
            weir_json_number_at(choosing ? choosing : json, key.text);
    }
    return tracker;
}
