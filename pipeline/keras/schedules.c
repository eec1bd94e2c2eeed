#include "pipeline/keras/schedules.h"

#include <float.h>

#include "pipeline/keras/classes.h"

enum { MOST_BOUNDARIES = 4096 };

static double periods(const weir_rate_schedule *self, double done) {
    const double count = (float)done / self->decay_steps;
    return self->staircase ? floor(count) : count;
}

static double exponential(const weir_rate_schedule *self, double done) {
    return self->initial * pow(self->decay_rate, periods(self, done));
}

static double inverse_time(const weir_rate_schedule *self, double done) {
    return self->initial / (1 + self->decay_rate * periods(self, done));
}

static double number_at(const json_t *list, size_t index) {
    return json_number_value(json_array_get(list, index));
}

/* A boundary's own step still has the value before it. */
static double piecewise(const weir_rate_schedule *self, double done) {
    size_t piece = 0;
    while (piece < json_array_size(self->boundaries) && done > number_at(self->boundaries, piece))
        piece++;
    return number_at(self->values, piece);
}

static double polynomial(const weir_rate_schedule *self, double done) {
    const double cycles = self->cycle ? fmax(1, ceil(periods(self, done))) : 1;
    const double left = fmax(0, 1 - done / (self->decay_steps * cycles));
    return (self->initial - self->end) * pow(left, self->power) + self->end;
}

/* The share of the peak rate that is left when `progress` of the way down a cosine. */
static double cosine_share(const weir_rate_schedule *self, double height, double progress) {
    return self->alpha + (1 - self->alpha) * height * (0.5 + 0.5 * cos(M_PI * progress));
}

static double cosine(const weir_rate_schedule *self, double done) {
    if (done < self->warmup_steps)
        return self->initial + (self->warmup_target - self->initial) * done / self->warmup_steps;
    return self->warmup_target *
           cosine_share(self, 1, fmin(1, (done - self->warmup_steps) / self->decay_steps));
}

/* Rounding decides whether the step at a cycle's very end restarts, so it is as in Keras. */
static double cosine_restarts(const weir_rate_schedule *self, double done) {
    const float growth = self->t_mul, first_cycles = (float)periods(self, done);
    const double restarts =
        floorf(growth == 1 ? first_cycles : logf(1 - first_cycles * (1 - growth)) / logf(growth));
    const double length = pow(growth, restarts);
    const double start = growth == 1 ? restarts : (1 - length) / (1 - growth);
    return self->initial *
           cosine_share(self, pow(self->m_mul, restarts), (first_cycles - start) / length);
}

#define DECAYS "initial_learning_rate decay_steps "

/* The two tables are in the same order. */
static const weir_keras_class classes[] = {
    {"ExponentialDecay", DECAYS "decay_rate staircase"},
    {"InverseTimeDecay", DECAYS "decay_rate staircase"},
    {"PiecewiseConstantDecay", "boundaries values", .limits = "Up to 4,096 boundaries, in order"},
    {"PolynomialDecay", DECAYS "end_learning_rate power cycle"},
    {"CosineDecay", DECAYS "alpha warmup_target warmup_steps"},
    {"CosineDecayRestarts", "initial_learning_rate first_decay_steps t_mul m_mul alpha"},
    {0},
};

static double (*const functions[])(const weir_rate_schedule *, double) = {
    exponential, inverse_time, piecewise, polynomial, cosine, cosine_restarts};

const weir_keras_group weir_keras_schedules = {"Schedules of the learning rate", classes};

static void read_pieces(weir_call *call, weir_rate_schedule *to) {
    const json_t *boundaries = weir_keras_items(weir_call_argument(call, "boundaries")),
                 *values = weir_keras_items(weir_call_argument(call, "values"));
    const size_t count = json_array_size(boundaries);
    bool suits = count <= MOST_BOUNDARIES && json_array_size(values) == count + 1;
    for (size_t i = 0; suits && i <= count; i++)
        suits = fabs(weir_json_number_value(json_array_get(values, i))) <= FLT_MAX;
    for (size_t i = 0; suits && i < count; i++)
        suits = weir_json_number_value(json_array_get(boundaries, i)) >=
                (i > 0 ? number_at(boundaries, i - 1) : 0);
    if (!suits)
        weir_call_refuse(call, "it needs up to %d boundaries that rise from 0, and one value more",
                         MOST_BOUNDARIES);
    to->boundaries = json_incref((json_t *)boundaries);
    to->values = json_incref((json_t *)values);
}

static float read_required(weir_call *call, const char *name) {
    if (!weir_call_argument(call, name)) weir_call_refuse(call, "it needs %s", name);
    return weir_call_float(call, name, 1);
}

/* The class's row has refused the arguments that it lacks, so all are read alike. */
static void read_decay(weir_call *call, weir_rate_schedule *to) {
    const char *steps = to->rate_at == cosine_restarts ? "first_decay_steps" : "decay_steps";
    to->initial = read_required(call, "initial_learning_rate");
    to->decay_steps = read_required(call, steps);
    if (to->decay_steps <= 0) weir_call_refuse(call, "%s must be above 0", steps);
    if (to->rate_at == exponential || to->rate_at == inverse_time)
        to->decay_rate = read_required(call, "decay_rate");
    to->staircase = weir_call_flag(call, "staircase", false);
    to->end = weir_call_float(call, "end_learning_rate", 1e-4F);
    to->power = weir_call_float(call, "power", 1);
    to->cycle = weir_call_flag(call, "cycle", false);
    to->alpha = weir_call_float(call, "alpha", 0);
    to->t_mul = weir_call_float(call, "t_mul", 2);
    to->m_mul = weir_call_float(call, "m_mul", 1);
    to->warmup_target = weir_call_float(call, "warmup_target", to->initial);
    if (weir_call_argument(call, "warmup_target"))
        to->warmup_steps = weir_call_float(call, "warmup_steps", 0);
}

void weir_call_schedule(weir_call *optimizer, const char *name, weir_rate_schedule *schedule) {
    const json_t *given = weir_call_argument(optimizer, name);
    if (!json_is_object(weir_keras_items(given))) {
        schedule->initial = weir_call_float(optimizer, name, 0);
        return;
    }
    weir_call call = weir_call_for(optimizer->importer, name, given);
    if (!weir_call_choose_row(&call, &weir_keras_schedules, given)) return;
    schedule->rate_at = functions[call.row - classes];
    (schedule->rate_at == piecewise ? read_pieces : read_decay)(&call, schedule);
}

void weir_rate_schedule_free(weir_rate_schedule *schedule) {
    json_decref(schedule->boundaries);
    json_decref(schedule->values);
    *schedule = (weir_rate_schedule){0};
}
