#include "pipeline/prepare/profile.h"

#include <float.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/random.h"

/* The bulk is this share of the values that differ from the median, and all that follow on from it
 * with no gap of more than a factor in their distance from the median. */
#define BULK_SHARE 0.95
#define INPUT_GAP 2.0F
#define TARGET_GAP 20.0F
/* In median distances. A heavier tail would squeeze an input's ordinary values together. */
#define LONGEST_TAIL 50.0F

enum {
    MANY_ROWS = 30, /* Among fewer rows, no value counts as an outlier. */
    ROWS_PER_STRAY = 2000,
};

void weir_profile_begin(weir_profile *profile) {
    *profile = (weir_profile){profile->sample,
                              profile->capacity,
                              profile->covariances,
                              profile->targets,
                              {profile->knots.at, profile->knots.capacity},
                              .range = WEIR_NO_VALUES,
                              .stride = 1,
                              .fence = {-INFINITY, INFINITY},
                              .inside_range = WEIR_NO_VALUES,
                              .nearest_outside = INFINITY};
    for (int i = 0; i < profile->targets; i++) profile->covariances[i] = (weir_covariance){0};
}

/* One value from each stride, at a random place, so that periodic data is sampled fairly. A full
 * sample keeps one of each pair. */
static void take_sample(weir_profile *self, float value) {
    self->sample[self->sampled++] = value;
    if (self->sampled == self->capacity) {
        self->sampled /= 2;
        self->stride *= 2;
        for (int i = 0; i < self->sampled; i++)
            self->sample[i] = self->sample[2 * i + (int)(weir_random_at(self->stride, i) % 2)];
    }
    self->next_sampled =
        self->sampled * self->stride + (int64_t)(weir_random_at(0, self->others) % self->stride);
}

void weir_profile_add(weir_profile *profile, float value) {
    if (isnan(value)) return;
    weir_moments_add(&profile->all, value);
    weir_interval_cover(&profile->range, value);
    if (value != profile->all.origin && profile->others++ == profile->next_sampled &&
        profile->capacity > 0)
        take_sample(profile, value);
}

/* ---- The fence ------------------------------------------------------------------------------ */

/* Sorted values of equal weight, and one more with a weight of its own. */
typedef struct distribution {
    const float *values;
    int count;
    double weight;
    float extra;
    double extra_weight;
} distribution;

static int by_value(const void *a, const void *b) {
    float left = *(const float *)a, right = *(const float *)b;
    return (left > right) - (left < right);
}

/* It rounds down, so that even of two values it is not the larger. */
static float quantile(distribution of, double share) {
    if (of.count == 0) return of.extra;
    double rank = share * (of.count * of.weight + of.extra_weight - 1);
    int below = 0;
    while (below < of.count && of.values[below] < of.extra) below++;
    if (rank >= below * of.weight) {
        if (rank < below * of.weight + of.extra_weight) return of.extra;
        rank -= of.extra_weight;
    }
    return of.values[WEIR_MIN((int)(rank / of.weight), of.count - 1)];
}

static distribution sort_sample(weir_profile *self) {
    qsort(self->sample, (size_t)self->sampled, sizeof *self->sample, by_value);
    return (distribution){self->sample, self->sampled, (double)self->others / self->sampled,
                          (float)self->all.origin, (double)(self->all.count - self->others)};
}

/* Overwrites the sample by the distances from the median that are not 0. */
static distribution sort_distances(weir_profile *self, distribution values) {
    distribution distances = values;
    distances.count = 0;
    for (int i = 0; i < values.count; i++)
        if (values.values[i] != self->median)
            self->sample[distances.count++] = fabsf(values.values[i] - self->median);
    qsort(self->sample, (size_t)distances.count, sizeof *self->sample, by_value);
    distances.extra = fabsf(values.extra - self->median);
    if (distances.extra == 0) distances.extra_weight = 0;
    return distances;
}

/* A difference of two nearly equal doubles is a small multiple of a power of two. Three printed
 * digits are enough to tell. */
static bool has_binary_unit(distribution values) {
    float unit = values.extra == 0 ? INFINITY : fabsf(values.extra);
    int repeats = 0, exponent = 0;
    for (int i = 0; i < values.count; i++) {
        if (values.values[i] != 0) unit = fminf(unit, fabsf(values.values[i]));
        repeats += i > 0 && values.values[i] == values.values[i - 1];
    }
    float fraction = frexpf(unit, &exponent);
    return 2 * repeats >= values.count && (fraction < 0.502F || fraction > 0.996F);
}

/* Noise round another number spans a few of float32's steps. Noise round zero is what is left of
 * ordinary numbers in float64; measurements in tiny units seldom reach down to zero. */
static bool is_noise(weir_interval range, distribution values) {
    float width = range.high - range.low, size = fmaxf(-range.low, range.high);
    if (width < 1 && width <= 4 * FLT_EPSILON * size) return true;
    if (range.low > 0 || range.high < 0 || size > 1e-8F || size < 1e-18F) return false;
    return size < 1e-13F || has_binary_unit(values);
}

/* A column that is constant but for one row could only teach a model to memorise that row. */
static bool has_lone_exception(const weir_profile *self, distribution sorted) {
    bool first_is_lone =
        sorted.extra_weight == 1 && sorted.values[0] == sorted.values[sorted.count - 1];
    return self->all.count >= MANY_ROWS && (self->others == 1 || first_is_lone);
}

/* The distinct values in rising order, each with its weight. */
typedef struct distinct_walk {
    distribution of;
    int next;
    bool has_extra; /* Still to come. */
} distinct_walk;

static bool next_distinct(distinct_walk *walk, float *value, double *weight) {
    const distribution *of = &walk->of;
    if (walk->has_extra && (walk->next == of->count || of->extra < of->values[walk->next])) {
        walk->has_extra = false;
        *value = of->extra, *weight = of->extra_weight;
        return true;
    }
    if (walk->next == of->count) return false;
    *value = of->values[walk->next], *weight = 0;
    for (; walk->next < of->count && of->values[walk->next] == *value; walk->next++)
        *weight += of->weight;
    return true;
}

/* A value counts half by its rows and half as one of the distinct values, so a column that is
 * mostly 0 still has bins for the rest. A gap between two values has half of each one's share. */
static void place_knots(weir_knots *knots, distribution sorted) {
    const distinct_walk start = {sorted, 0, true};
    const double rows = sorted.count * sorted.weight + sorted.extra_weight;
    float value = 0;
    double weight = 0, share_before = 0, left = 1, gathered = 0;
    int distinct = 0;
    for (distinct_walk walk = start; next_distinct(&walk, &value, &weight);) distinct++;
    distinct_walk walk = start;
    for (int after = distinct - 1; next_distinct(&walk, &value, &weight); after--) {
        const double share = (weight / rows + 1.0 / distinct) / 2;
        const int room = knots->capacity - knots->count;
        gathered += (share_before + share) / 2;
        share_before = share;
        if (knots->count > 0 && after >= room && (room == 1 || gathered < left / room)) continue;
        knots->at[knots->count++] = value;
        left -= gathered;
        gathered = 0;
    }
}

void weir_profile_place_fence(weir_profile *profile, bool is_target) {
    profile->is_flat = profile->others == 0;
    if (profile->sampled == 0) return;
    distribution values = sort_sample(profile);
    profile->is_flat = is_noise(profile->range, values) || has_lone_exception(profile, values);
    if (profile->is_flat) return;
    if (profile->knots.capacity > 0) place_knots(&profile->knots, values);
    profile->median = quantile(values, 0.5);
    distribution distances = sort_distances(profile, values);
    float gap = is_target ? TARGET_GAP : INPUT_GAP, bulk = quantile(distances, BULK_SHARE),
          reach = bulk;
    for (int i = 0; i < distances.count && distances.values[i] <= gap * reach; i++)
        reach = fmaxf(reach, distances.values[i]);
    reach *= gap;
    if (!is_target)
        reach = fminf(reach, fmaxf(gap * bulk, LONGEST_TAIL * quantile(distances, 0.5)));
    profile->fence = (weir_interval){profile->median - reach, profile->median + reach};
}

/* ---- The values outside it ------------------------------------------------------------------ */

void weir_profile_add_again(weir_profile *profile, float value, const float *targets) {
    if (isnan(value)) return;
    float fenced = WEIR_MIN(WEIR_MAX(value, profile->fence.low), profile->fence.high);
    weir_moments_add(&profile->fenced, fenced);
    if (fenced == value) {
        weir_moments_add(&profile->inside, value);
        weir_interval_cover(&profile->inside_range, value);
    } else {
        ++*(value < fenced ? &profile->below : &profile->above);
        profile->nearest_outside = fminf(profile->nearest_outside, fabsf(value - profile->median));
    }
    for (int i = 0; i < profile->targets; i++) {
        weir_covariance *sums = &profile->covariances[i];
        weir_moments_add(&sums->target, targets[i]);
        double target = targets[i] - sums->target.origin;
        sums->raw_products += (value - profile->all.origin) * target;
        sums->fenced_products += (fenced - profile->fenced.origin) * target;
    }
}

/* The share of the target's variance that a straight line leaves; NaN if it has none. */
static double unexplained(const weir_moments *column, const weir_moments *target, double products) {
    double count = (double)column->count;
    double covariance = (products - column->sum * target->sum / count) / count;
    double share = 1 - covariance * covariance /
                           (weir_moments_variance(column) * weir_moments_variance(target));
    return share < DBL_EPSILON ? DBL_EPSILON : share;
}

/* The gain must be worth having, and as unlikely by chance as four standard deviations. */
bool weir_profile_is_followed(const weir_profile *profile) {
    for (int i = 0; i < profile->targets; i++) {
        const weir_covariance *sums = &profile->covariances[i];
        double gain = unexplained(&profile->fenced, &sums->target, sums->fenced_products) /
                          unexplained(&profile->all, &sums->target, sums->raw_products) -
                      1;
        if (gain > 0.02 && gain * (double)profile->all.count > 16) return true;
    }
    return false;
}

bool weir_profile_has_strays(const weir_profile *profile) {
    weir_interval inside = profile->inside_range;
    float reach = fmaxf(profile->median - inside.low, inside.high - profile->median);
    return profile->others >= MANY_ROWS &&
           profile->below + profile->above <= 2 + profile->all.count / ROWS_PER_STRAY &&
           profile->nearest_outside >= TARGET_GAP / 2 * reach;
}

weir_moments weir_profile_winsorised(const weir_profile *profile) {
    weir_moments moments = profile->inside;
    for (int64_t i = 0; i < profile->below; i++)
        weir_moments_add(&moments, profile->inside_range.low);
    for (int64_t i = 0; i < profile->above; i++)
        weir_moments_add(&moments, profile->inside_range.high);
    return moments;
}
