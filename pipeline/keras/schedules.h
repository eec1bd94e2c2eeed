/* Keras' schedules of the learning rate. The host works each step's rate out, so that no back end
 * needs to know them. */
#ifndef WEIR_PIPELINE_KERAS_SCHEDULES_H
#define WEIR_PIPELINE_KERAS_SCHEDULES_H

#include "base/json.h"

typedef struct weir_rate_schedule weir_rate_schedule;

/* The other fields are the arguments of whichever class it is, and are floats as in Keras. */
struct weir_rate_schedule {
    /* For the step that follows `done` others. NULL if the rate stays at `initial`. */
    double (*rate_at)(const weir_rate_schedule *self, double done);
    float initial, decay_steps, decay_rate, end, power, alpha, t_mul, m_mul;
    float warmup_target, warmup_steps;
    bool staircase, cycle;
    json_t *boundaries, *values;
};

void weir_rate_schedule_free(weir_rate_schedule *schedule);

#endif
