/* Antialiased bilinear resizing, as Pillow defines it: along each axis an output cell is a mean of
 * the input under a triangle, which widens with the reduction. */
#ifndef WEIR_BASE_RESAMPLE_H
#define WEIR_BASE_RESAMPLE_H

#include <stdbool.h>

/* The stretch from `begin` to `end` of an axis of `size` cells becomes `out_size` cells. */
typedef struct weir_axis {
    int size;
    double begin, end;
    int out_size;
    bool takes_nearest; /* Only the cell under the output's centre, as suits a mask. */
} weir_axis;

typedef struct weir_taps {
    int first, count;
} weir_taps;

int weir_axis_most_taps(weir_axis axis);
/* The input cells that make output cell `at`. Their weights, which sum to 1, go to `weights`. */
weir_taps weir_axis_taps(weir_axis axis, int at, float *weights);

#endif
