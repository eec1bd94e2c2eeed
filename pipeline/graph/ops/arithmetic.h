/* Arithmetic between buffers, for a definition that composes its work of it. */
#ifndef WEIR_PIPELINE_GRAPH_OPS_ARITHMETIC_H
#define WEIR_PIPELINE_GRAPH_OPS_ARITHMETIC_H

#include "pipeline/graph/operation.h"

typedef struct weir_operand {
    void *buffer;
    int sizes[WEIR_MOST_AXES]; /* From the last axis to the first, and then the rows; none is 0. */
} weir_operand;

weir_operand weir_operand_of(void *buffer, weir_shape shape, int rows);

/* These write into `result`, or into scratch if that is NULL. */

weir_operand weir_lower_combine(weir_lowering *to, weir_operand a, weir_operand b,
                                weir_binary function, void *result);
/* function(a, b), summed along the axes where `like` repeats. For WEIR_BINARY_ADD it is `a` alone.
 */
weir_operand weir_lower_sum_to(weir_lowering *to, weir_operand like, weir_operand a, weir_operand b,
                               weir_binary function, void *result);
weir_operand weir_lower_affine(weir_lowering *to, weir_operand x, float scale, float shift,
                               void *result);

#endif
