#include "pipeline/report/curve.h"

#include <string.h>

#include "pipeline/run/history.h"

typedef struct thinning {
    weir_curve *curve;
    const char *column;
    int64_t seen, stride;
    weir_point last;
    bool last_is_kept;
} thinning;

static int find_column(char *heading, const char *column) {
    for (int index = 0; heading; index++)
        if (strcmp(strsep(&heading, ",\r\n"), column) == 0) return index;
    return -1;
}

static bool read_point(char *line, int index, weir_point *point) {
    const char *cell = strsep(&line, ",");
    if (!weir_number_parse(cell, &point->x)) return false;
    while (cell && index-- > 0) cell = strsep(&line, ",\r\n");
    return cell && weir_number_parse(cell, &point->y);
}

static void take_line(void *user, const char *heading, const char *line) {
    thinning *self = user;
    weir_curve *curve = self->curve;
    char cells[WEIR_HISTORY_LINE_BYTES];
    snprintf(cells, sizeof cells, "%s", heading);
    int index = find_column(cells, self->column);
    snprintf(cells, sizeof cells, "%s", line);
    weir_point point;
    if (index < 0 || !read_point(cells, index, &point)) return;
    if (curve->count == WEIR_MOST_CURVE_POINTS && self->seen % self->stride == 0) {
        curve->count /= 2;
        self->stride *= 2;
        for (size_t i = 0; i < (size_t)curve->count; i++) curve->points[i] = curve->points[2 * i];
    }
    self->last = point;
    self->last_is_kept = self->seen++ % self->stride == 0;
    if (self->last_is_kept) curve->points[curve->count++] = point;
}

weir_status weir_curve_read(weir_curve *curve, const char *path, const char *column,
                            weir_error *err) {
    curve->count = 0;
    thinning self = {curve, column, .stride = 1, .last_is_kept = true};
    WEIR_TRY(weir_history_visit(path, INT_MAX, take_line, &self, err));
    if (!self.last_is_kept) curve->points[curve->count++] = self.last;
    return WEIR_OK;
}

void weir_curve_cover(const weir_curve *curve, weir_chart *chart) {
    for (int i = 0; i < curve->count; i++) {
        weir_ruler_cover(&chart->x, curve->points[i].x);
        weir_ruler_cover(&chart->y, curve->points[i].y);
    }
}
