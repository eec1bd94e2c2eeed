/* A chart in SVG, in a section of the page. Its axes must cover every value before it is begun. A
 * `style` is a CSS class of the page. */
#ifndef WEIR_PIPELINE_REPORT_CHART_H
#define WEIR_PIPELINE_REPORT_CHART_H

#include <math.h>

#include "base/json.h"

typedef struct weir_chart_axis {
    const char *title;
    double low, high;
    bool whole;              /* Ticks stand only at whole numbers. */
    bool may_be_logarithmic; /* It is, if its values are positive and far apart. */
    bool logarithmic;
    const json_t *names; /* If not NULL, value i is the category names[i]. */
} weir_chart_axis;

static inline weir_chart_axis weir_chart_axis_of(const char *title) {
    return (weir_chart_axis){title, INFINITY, -INFINITY};
}

/* Ignores a value that is not finite. */
void weir_chart_axis_cover(weir_chart_axis *axis, double value);

typedef struct weir_point {
    double x, y;
} weir_point;

typedef struct weir_chart {
    FILE *page;
    weir_chart_axis x, y;
} weir_chart;

typedef struct weir_legend {
    const char *style, *meaning; /* An entry with no meaning is left out. */
} weir_legend;

/* Draws the title and the axes. */
WEIR_PRINTF(2) void weir_chart_begin(weir_chart *chart, const char *title, ...);
/* `tooltip` shows under the pointer, and may be NULL. */
void weir_chart_line(const weir_chart *chart, const char *style, const weir_point *points,
                     int count, const char *tooltip);
void weir_chart_dot(const weir_chart *chart, const char *style, weir_point point,
                    const char *tooltip);
/* Shades what lies between two lines. */
void weir_chart_band(const weir_chart *chart, const weir_point *low, const weir_point *high,
                     int count);
/* `legend` ends with a zeroed entry. */
void weir_chart_end(const weir_chart *chart, const weir_legend *legend);

enum { WEIR_MOST_CURVE_POINTS = 256 };

/* One column of a history.csv against the epoch, thinned to what a chart can show. */
typedef struct weir_curve {
    weir_point points[WEIR_MOST_CURVE_POINTS + 1]; /* The last epoch is always among them. */
    int count;
} weir_curve;

/* It is empty if the file or the column is missing: a history is a convenience, not a result. */
weir_status weir_curve_read(weir_curve *curve, const char *path, const char *column,
                            weir_error *err);
void weir_curve_cover(const weir_curve *curve, weir_chart *chart);

#endif
