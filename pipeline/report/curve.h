/* One column of a history.csv against the epoch, thinned to what a chart can show. */
#ifndef WEIR_PIPELINE_REPORT_CURVE_H
#define WEIR_PIPELINE_REPORT_CURVE_H

#include "pipeline/report/chart.h"

enum { WEIR_MOST_CURVE_POINTS = 256 };

typedef struct weir_curve {
    weir_point points[WEIR_MOST_CURVE_POINTS + 1]; /* The last epoch is always among them. */
    int count;
} weir_curve;

/* It is empty if the file or the column is missing: a history is a convenience, not a result. */
weir_status weir_curve_read(weir_curve *curve, const char *path, const char *column,
                            weir_error *err);
void weir_curve_cover(const weir_curve *curve, weir_chart *chart);

#endif
