#include "base/resample.h"

#include <math.h>

static double step_of(weir_axis axis) { return (axis.end - axis.begin) / axis.out_size; }

static double radius_of(weir_axis axis) { return fmax(1, step_of(axis)); }

int weir_axis_most_taps(weir_axis axis) { return 2 * (int)ceil(radius_of(axis)) + 1; }

static double triangle(int cell, double centre, double radius) {
    return fmax(0, 1 - fabs(cell + 0.5 - centre) / radius);
}

weir_taps weir_axis_taps(weir_axis axis, int at, float *weights) {
    double centre = axis.begin + (at + 0.5) * step_of(axis), radius = radius_of(axis), sum = 0;
    if (axis.takes_nearest) {
        *weights = 1;
        return (weir_taps){(int)fmin(axis.size - 1, centre), 1};
    }
    int first = (int)fmax(0, centre - radius + 0.5);
    int end = (int)fmin(axis.size, centre + radius + 0.5);
    for (int cell = first; cell < end; cell++) sum += triangle(cell, centre, radius);
    for (int cell = first; cell < end; cell++)
        weights[cell - first] = (float)(triangle(cell, centre, radius) / sum);
    return (weir_taps){first, end - first};
}
