/* Every operation in float64, as plainly as its definition allows. It shares no arithmetic with
 * any back end, except the random draws, which kernels/step.h defines. */
#ifndef WEIR_TESTS_KERNELS_REFERENCE_H
#define WEIR_TESTS_KERNELS_REFERENCE_H

#include "kernels/op.h"

/* One model. An operation's pointer `origin + i` stands for values[i], and is never followed. */
typedef struct reference_model {
    const float *origin;
    double *values;
    double *shared; /* Model 0's values, where the ring is. */
    weir_step_state state;
} reference_model;

/* A buffer of bytes or integers starts where a float could, and is kept in the storage of its
 * values. */
uint8_t *reference_bytes(const reference_model *model, const uint8_t *pointer);

void reference_run(reference_model *model, const weir_op *ops, int count);

/* For the operations that have files of their own. */
double *reference_values(const reference_model *m, const float *pointer);
double reference_activate(weir_activation kind, double x);
double reference_slope(weir_activation kind, double known); /* See weir_slope_needs_x. */

void reference_attention(const reference_model *m, const weir_attention_args *a);
void reference_attention_backward(const reference_model *m, const weir_attention_args *a);
void reference_recurrent(const reference_model *m, const weir_recurrent_args *a);
void reference_recurrent_backward(const reference_model *m, const weir_recurrent_args *a);

#endif
