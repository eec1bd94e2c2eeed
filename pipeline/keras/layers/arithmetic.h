/* What the rows of arithmetic.c share with those of activations.c. */
#ifndef WEIR_PIPELINE_KERAS_LAYERS_ARITHMETIC_H
#define WEIR_PIPELINE_KERAS_LAYERS_ARITHMETIC_H

#include "pipeline/keras/call.h"

int weir_call_scalar(weir_call *call, double value);
/* Repeats a constant as the call's first input is, since no node takes constants alone. */
int weir_call_with_rows(weir_call *call, int x);
/* `yes` where `condition` is not 0, and elsewhere `no`. A NaN that is not chosen has no effect. */
int weir_call_where(weir_call *call, int condition, int yes, int no);

/* Gives a tensor for each of the call's arguments in `names`, which are between spaces and in the
 * order of both the signature and the alphabet. Each may be a tensor or a constant, and be given by
 * position or by name. They are made to line up as NumPy would have them. */
void weir_call_operands(weir_call *call, const char *names, int *tensors);

#endif
