#include "pipeline/report/chart.h"

#include <stdarg.h>
#include <string.h>

#include "pipeline/fit/settings.h"
#include "pipeline/report/html.h"
#include "pipeline/run/history.h"

#define MARGIN 0.04
#define FARTHEST 1e100 /* So that the difference and the ratio of the ends stay finite. */
enum { MOST_TICKS = 24, WANTED_TICKS = 6, LOGARITHMIC_RATIO = 8 };

void weir_chart_axis_cover(weir_chart_axis *axis, double value) {
    if (!isfinite(value)) return;
    value = fmax(-FARTHEST, fmin(FARTHEST, value));
    axis->low = fmin(axis->low, value);
    axis->high = fmax(axis->high, value);
}

/* Chooses the scale and the ends, once all values are covered. */
static void axis_settle(weir_chart_axis *axis) {
    if (axis->names) {
        axis->low = -0.5;
        axis->high = (double)json_array_size(axis->names) - 0.5;
        return;
    }
    if (axis->low > axis->high) axis->low = axis->high = 0;
    double low = axis->low, high = axis->high;
    axis->logarithmic =
        axis->may_be_logarithmic && low > 1 / FARTHEST && high >= LOGARITHMIC_RATIO * low;
    if (axis->logarithmic) {
        axis->low /= pow(high / low, MARGIN);
        axis->high *= pow(high / low, MARGIN);
        return;
    }
    bool flat = high - low <= 1e-9 * fabs(high);
    double margin = !flat ? MARGIN * (high - low) : axis->whole || high == 0 ? 1 : fabs(high) / 10;
    axis->low -= low == 0 && !axis->whole ? 0 : margin;
    axis->high += margin;
}

/* From 0 to 1. A value beyond the axis is put at its end. */
static double axis_place(const weir_chart_axis *axis, double value) {
    value = fmax(axis->low, fmin(axis->high, value));
    if (axis->logarithmic) return log(value / axis->low) / log(axis->high / axis->low);
    return (value - axis->low) / (axis->high - axis->low);
}

/* Powers of ten, with 2 and 5 times them where those are few. */
static int logarithmic_ticks(const weir_chart_axis *axis, double *ticks) {
    static const int multiples[] = {1, 2, 5};
    double decades = log10(axis->high / axis->low);
    int count = 0, stride = (int)ceil(decades / WANTED_TICKS);
    for (int power = (int)floor(log10(axis->low)); power <= log10(axis->high); power += stride)
        for (int i = 0; i < (decades < 2.5 ? WEIR_COUNT(multiples) : 1); i++) {
            double tick = multiples[i] * pow(10, power);
            if (tick >= axis->low && tick <= axis->high && count < MOST_TICKS)
                ticks[count++] = tick;
        }
    return count;
}

static double tick_step(const weir_chart_axis *axis) {
    if (axis->names) return ceil((axis->high - axis->low) / MOST_TICKS);
    double least = (axis->high - axis->low) / WANTED_TICKS, power = pow(10, floor(log10(least)));
    double step = power * (least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
    return axis->whole ? fmax(1, step) : step;
}

/* Returns how many there are. */
static int axis_ticks(const weir_chart_axis *axis, double ticks[MOST_TICKS]) {
    if (axis->logarithmic) return logarithmic_ticks(axis, ticks);
    double step = tick_step(axis), first = ceil(axis->low / step);
    int count = 0;
    for (; count < MOST_TICKS && (first + count) * step <= axis->high; count++)
        ticks[count] = (first + count) * step;
    return count;
}

static const char *axis_label(const weir_chart_axis *axis, double tick, weir_phrase *room) {
    if (axis->names) return weir_setting_text(json_array_get(axis->names, (size_t)tick), room);
    double size = fabs(tick), unit = size >= 1e9 ? 1 : size >= 1e6 ? 1e6 : size >= 1e4 ? 1e3 : 1;
    snprintf(room->text, sizeof *room, "%.8g%s", tick / unit,
             unit == 1e6   ? "M"
             : unit == 1e3 ? "k"
                           : "");
    return room->text;
}

enum { WIDTH = 400, HEIGHT = 250, LEFT = 54, RIGHT = 392, TOP = 8, BOTTOM = 212 };
enum { CHARACTER_WIDTH = 7 };

static double x_of(const weir_chart *chart, double value) {
    return LEFT + (RIGHT - LEFT) * axis_place(&chart->x, value);
}

static double y_of(const weir_chart *chart, double value) {
    return BOTTOM - (BOTTOM - TOP) * axis_place(&chart->y, value);
}

/* A label that is too long for `width` is cut, and shows whole under the pointer. */
static void put_label(FILE *page, const char *anchor, weir_point at, int width, const char *text) {
    size_t room = (size_t)WEIR_MAX(width / CHARACTER_WIDTH, 2);
    bool cut = strlen(text) > room;
    fprintf(page, "<text x=%.1f y=%.1f text-anchor=%s>", at.x, at.y, anchor);
    weir_html_element(page, "tspan", "%.*s%s",
                      (int)weir_utf8_prefix(text, cut ? room - 1 : strlen(text)), text,
                      cut ? "…" : "");
    if (cut) weir_html_element(page, "title", "%s", text);
    fputs("</text>\n", page);
}

/* Long names, such as models, might all read the same once cut. They get numbers and a key. */
static bool numbers_its_names(const weir_chart_axis *axis) {
    size_t count = json_array_size(axis->names);
    weir_phrase room;
    for (size_t i = 0; i < count; i++)
        if (strlen(axis_label(axis, (double)i, &room)) * CHARACTER_WIDTH * count > RIGHT - LEFT)
            return true;
    return false;
}

static void put_key(const weir_chart *chart) {
    weir_phrase room;
    for (size_t i = 0; i < json_array_size(chart->x.names); i++)
        weir_html_element(chart->page, "p", "#%zu is %s", i + 1,
                          axis_label(&chart->x, (double)i, &room));
}

static void put_axes(const weir_chart *chart) {
    FILE *page = chart->page;
    weir_phrase room;
    double ticks[MOST_TICKS];
    bool numbered = numbers_its_names(&chart->x);
    for (int i = 0, count = axis_ticks(&chart->x, ticks); i < count; i++) {
        double x = x_of(chart, ticks[i]);
        fprintf(page, "<path class=grid d='M%.1f %dV%d'/>", x, TOP, BOTTOM);
        if (numbered) snprintf(room.text, sizeof room, "#%.0f", ticks[i] + 1);
        put_label(page, "middle", (weir_point){x, BOTTOM + 15}, WIDTH,
                  numbered ? room.text : axis_label(&chart->x, ticks[i], &room));
    }
    for (int i = 0, count = axis_ticks(&chart->y, ticks); i < count; i++) {
        double y = y_of(chart, ticks[i]);
        fprintf(page, "<path class=grid d='M%d %.1fH%d'/>", LEFT, y, RIGHT);
        put_label(page, "end", (weir_point){LEFT - 5, y + 4}, WIDTH,
                  axis_label(&chart->y, ticks[i], &room));
    }
    put_label(page, "middle", (weir_point){(LEFT + RIGHT) / 2.0, HEIGHT - 4}, WIDTH,
              chart->x.title);
    fputs("<g transform='rotate(-90)'>", page);
    put_label(page, "middle", (weir_point){-(TOP + BOTTOM) / 2.0, 10}, HEIGHT, chart->y.title);
    fputs("</g>\n", page);
}

void weir_chart_begin(weir_chart *chart, const char *title, ...) {
    char text[256];
    va_list args;
    va_start(args, title);
    vsnprintf(text, sizeof text, title, args);
    va_end(args);
    axis_settle(&chart->x);
    axis_settle(&chart->y);
    fputs("<section>", chart->page);
    weir_html_element(chart->page, "h2", "%s", text);
    fprintf(chart->page, "\n<svg role=img viewBox='0 0 %d %d'>\n", WIDTH, HEIGHT);
    put_axes(chart);
}

static void end_shape(FILE *page, const char *tag, const char *tooltip) {
    if (tooltip) weir_html_element(page, "title", "%s", tooltip);
    fprintf(page, "</%s>\n", tag);
}

void weir_chart_line(const weir_chart *chart, const char *style, const weir_point *points,
                     int count, const char *tooltip) {
    if (count == 1) weir_chart_dot(chart, style, *points, tooltip);
    if (count < 2) return;
    fprintf(chart->page, "<polyline class=%s points='", style);
    for (int i = 0; i < count; i++)
        fprintf(chart->page, "%.1f,%.1f ", x_of(chart, points[i].x), y_of(chart, points[i].y));
    fputs("'>", chart->page);
    end_shape(chart->page, "polyline", tooltip);
}

void weir_chart_dot(const weir_chart *chart, const char *style, weir_point point,
                    const char *tooltip) {
    fprintf(chart->page, "<circle class=%s cx=%.1f cy=%.1f r=%s>", style, x_of(chart, point.x),
            y_of(chart, point.y), tooltip ? "3.5" : "1.8");
    end_shape(chart->page, "circle", tooltip);
}

void weir_chart_band(const weir_chart *chart, const weir_point *low, const weir_point *high,
                     int count) {
    enum { LONE_HALF_WIDTH = 4 }; /* One point alone would have no area. */
    fputs("<polygon class=band points='", chart->page);
    for (int i = 0; i < 2 * count; i++) {
        const weir_point at = i < count ? low[i] : high[2 * count - 1 - i];
        const double x = x_of(chart, at.x), y = y_of(chart, at.y);
        const double shift = count > 1 ? 0 : i ? LONE_HALF_WIDTH : -LONE_HALF_WIDTH;
        fprintf(chart->page, "%.1f,%.1f ", x + shift, y);
        if (count == 1) fprintf(chart->page, "%.1f,%.1f ", x - shift, y);
    }
    fputs("'/>\n", chart->page);
}

void weir_chart_end(const weir_chart *chart, const weir_legend *legend) {
    fputs("</svg><p>", chart->page);
    for (; legend->style; legend++) {
        if (!legend->meaning) continue;
        fprintf(chart->page, "<i class=%s>%s</i>", legend->style,
                strcmp(legend->style, "limit") == 0 ? "- -" : "&#9679;");
        weir_html_element(chart->page, "span", "%s", legend->meaning);
    }
    fputs("</p>", chart->page);
    if (numbers_its_names(&chart->x)) put_key(chart);
    fputs("</section>\n", chart->page);
}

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
        weir_chart_axis_cover(&chart->x, curve->points[i].x);
        weir_chart_axis_cover(&chart->y, curve->points[i].y);
    }
}
