#include "ingest/offset.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* Spreads, in steps of float32. Numbers that were written with no more digits than float32 has lose
 * less, and within two steps they are float32's own rounding noise. */
enum { NARROW_STEPS = 4096, SHORT_NARROW_STEPS = 256, NOISE_STEPS = 2 };

static const double float64_noise = 0x1p-44, exact_float32 = 0x1p24;

void weir_value_sample_widen(weir_value_sample *sample, double value) {
    if (!isfinite(value) || value == 0) return;
    if (sample->low == 0 || value < sample->low) sample->low = value;
    if (sample->high == 0 || value > sample->high) sample->high = value;
}

void weir_value_sample_add(weir_value_sample *sample, double value) {
    if (!isfinite(value) || value == 0) return;
    weir_value_sample_widen(sample, value);
    if (sample->offered++ % ((int64_t)1 << sample->halvings) != 0) return;
    if (sample->count == WEIR_SAMPLE_VALUES) {
        sample->count /= 2;
        sample->halvings++;
        for (size_t i = 0; i < (size_t)sample->count; i++)
            sample->values[i] = sample->values[2 * i];
    }
    sample->values[sample->count++] = value;
}

static int ascending(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double median_of(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, ascending);
    return values[(count - 1) / 2];
}

/* The sample with its extremes, which show how a column varies that seldom does. */
typedef struct outline {
    double values[WEIR_SAMPLE_VALUES + 2];
    int count;
    double centre;
    double spread; /* The median distance from the centre, of the values that are not at it. */
    bool whole, exact;
} outline;

static outline outline_of(const weir_value_sample *sample) {
    outline self = {{sample->low, sample->high}, sample->count + 2, .whole = true, .exact = true};
    memcpy(self.values + 2, sample->values, sample->count * sizeof(double));
    self.centre = median_of(self.values + 2, sample->count);
    double distances[WEIR_COUNT(self.values)];
    int apart = 0;
    for (int i = 0; i < self.count; i++) {
        double value = self.values[i];
        self.whole &= value == trunc(value) && fabs(value) < 0x1p63;
        self.exact &= value == (float)value;
        if (value != self.centre) distances[apart++] = fabs(value - self.centre);
    }
    self.spread = apart ? median_of(distances, apart) : 0;
    return self;
}

/* Whether each value is how some float32 prints, as 1013.25 and 37.88 are. */
static bool is_short(const outline *self) {
    for (int i = 0; i < self->count; i++) {
        double printed = NAN;
        weir_number_parse(weir_float_text((float)self->values[i]).text, &printed);
        if (printed != self->values[i]) return false;
    }
    return true;
}

static bool is_flattened(const outline *self, double unit) {
    double size = fabs(self->centre), spread = self->spread;
    if (self->exact || spread == 0 || spread > size / 8 || size > FLT_MAX / 2) return false;
    if (!self->whole && spread < size * float64_noise) return false;
    double step = nextafterf((float)size, INFINITY) - (float)size;
    if (step > unit) return true;
    if (spread > NARROW_STEPS * step) return false;
    return !is_short(self) || (spread > NOISE_STEPS * step && spread <= SHORT_NARROW_STEPS * step);
}

static bool keeps_whole(const weir_value_sample *sample, double offset) {
    return fmax(sample->high - offset, offset - sample->low) <= exact_float32;
}

static bool serves(const weir_value_sample *sample, const outline *self, bool exactly,
                   double offset) {
    return exactly ? keeps_whole(sample, offset) : fabs(offset - self->centre) <= 4 * self->spread;
}

double weir_offset_choose(const weir_value_sample *sample, double unit, double present) {
    if (sample->count == 0) return 0;
    const outline self = outline_of(sample);
    if (!is_flattened(&self, unit)) return 0;
    double middle = trunc((sample->low + sample->high) / 2);
    bool can_be_exact = self.whole && unit == 1 && keeps_whole(sample, middle);
    if (serves(sample, &self, can_be_exact, present)) return present;
    /* The first value does not depend on which rows were sampled, so all forms of a table agree. */
    double centre = sample->values[0];
    if (!serves(sample, &self, can_be_exact, centre))
        centre = can_be_exact && !keeps_whole(sample, self.centre) ? middle : self.centre;
    /* Under an offset that is itself a float32, 0 stays exact. */
    double rounded = (float)centre;
    bool is_near = can_be_exact ? keeps_whole(sample, rounded)
                                : fabs(rounded - centre) <= SHORT_NARROW_STEPS * self.spread;
    return is_near ? rounded : centre;
}
