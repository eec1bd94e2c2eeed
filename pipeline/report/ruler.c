#include "pipeline/report/ruler.h"

#include "pipeline/fit/settings.h"

#define MARGIN 0.04
#define FARTHEST 1e100 /* So that the difference and the ratio of the ends stay finite. */
enum { WANTED_TICKS = 6, LOGARITHMIC_RATIO = 8 };

void weir_ruler_cover(weir_ruler *ruler, double value) {
    if (!isfinite(value)) return;
    value = fmax(-FARTHEST, fmin(FARTHEST, value));
    ruler->low = fmin(ruler->low, value);
    ruler->high = fmax(ruler->high, value);
}

void weir_ruler_settle(weir_ruler *ruler) {
    if (ruler->names) {
        ruler->low = -0.5;
        ruler->high = (double)json_array_size(ruler->names) - 0.5;
        return;
    }
    if (ruler->low > ruler->high) ruler->low = ruler->high = 0;
    double low = ruler->low, high = ruler->high;
    ruler->logarithmic =
        ruler->may_be_logarithmic && low > 1 / FARTHEST && high >= LOGARITHMIC_RATIO * low;
    if (ruler->logarithmic) {
        ruler->low /= pow(high / low, MARGIN);
        ruler->high *= pow(high / low, MARGIN);
        return;
    }
    bool flat = high - low <= 1e-9 * fabs(high);
    double margin = !flat ? MARGIN * (high - low) : ruler->whole || high == 0 ? 1 : fabs(high) / 10;
    ruler->low -= low == 0 && !ruler->whole ? 0 : margin;
    ruler->high += margin;
}

double weir_ruler_place(const weir_ruler *ruler, double value) {
    value = fmax(ruler->low, fmin(ruler->high, value));
    if (ruler->logarithmic) return log(value / ruler->low) / log(ruler->high / ruler->low);
    return (value - ruler->low) / (ruler->high - ruler->low);
}

/* Powers of ten, with 2 and 5 times them where those are few. */
static int logarithmic_ticks(const weir_ruler *ruler, double *ticks) {
    static const int multiples[] = {1, 2, 5};
    double decades = log10(ruler->high / ruler->low);
    int count = 0, stride = (int)ceil(decades / WANTED_TICKS);
    for (int power = (int)floor(log10(ruler->low)); power <= log10(ruler->high); power += stride)
        for (int i = 0; i < (decades < 2.5 ? WEIR_COUNT(multiples) : 1); i++) {
            double tick = multiples[i] * pow(10, power);
            if (tick >= ruler->low && tick <= ruler->high && count < WEIR_MOST_TICKS)
                ticks[count++] = tick;
        }
    return count;
}

static double tick_step(const weir_ruler *ruler) {
    if (ruler->names) return ceil((ruler->high - ruler->low) / WEIR_MOST_TICKS);
    double least = (ruler->high - ruler->low) / WANTED_TICKS, power = pow(10, floor(log10(least)));
    double step = power * (least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
    return ruler->whole ? fmax(1, step) : step;
}

int weir_ruler_ticks(const weir_ruler *ruler, double ticks[WEIR_MOST_TICKS]) {
    if (ruler->logarithmic) return logarithmic_ticks(ruler, ticks);
    double step = tick_step(ruler), first = ceil(ruler->low / step);
    int count = 0;
    for (; count < WEIR_MOST_TICKS && (first + count) * step <= ruler->high; count++)
        ticks[count] = (first + count) * step;
    return count;
}

const char *weir_ruler_label(const weir_ruler *ruler, double tick, weir_phrase *room) {
    if (ruler->names) return weir_setting_text(json_array_get(ruler->names, (size_t)tick), room);
    double size = fabs(tick), unit = size >= 1e9 ? 1 : size >= 1e6 ? 1e6 : size >= 1e4 ? 1e3 : 1;
    snprintf(room->text, sizeof *room, "%.8g%s", tick / unit,
             unit == 1e6   ? "M"
             : unit == 1e3 ? "k"
                           : "");
    return room->text;
}
