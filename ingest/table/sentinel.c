#include "ingest/table/sentinel.h"

#include <inttypes.h>

#include "base/context.h"

enum {
    FEWEST_OTHER_CELLS = 3,
    FEWEST_VARIED_VALUES = 8, /* Fewer may be levels, such as the heights of three stations. */
};

/* Its digits without the zeros at the end; 0 if it has over three decimals or is huge. */
static uint64_t digits_of(double number) {
    double size = fabs(number);
    uint64_t digits = size < 1e15 ? (uint64_t)(size * 1000 + 0.5) : 0;
    if (digits == 0 || (double)digits / 1000 != size) return 0;
    while (digits % 10 == 0) digits /= 10;
    return digits;
}

bool weir_has_sentinel_digits(double number) {
    uint64_t digits = digits_of(number);
    if (digits == 0) return fabs(number) >= 1e20;
    if (digits < 100) return digits >= 96 || digits == 88 || digits == 77 || fabs(number) == 9;
    /* The digits between the first and the last must all be the same. */
    uint64_t last = digits % 10, middle = digits / 10 % 10;
    if (middle < 7 || (middle != 9 && middle != last)) return false;
    int length = 3;
    for (digits /= 100; digits >= 10; digits /= 10, length++)
        if (digits % 10 != middle) return false;
    return digits == middle || (middle == 9 && last == 9 && length > 3);
}

/* 255, -32768 or 3276.7: the end of an integer type, as it is or in tenths or hundredths. */
static bool is_integer_limit(double number) {
    uint64_t digits = digits_of(number);
    for (int bits = 7; bits <= 32; bits += bits % 8 ? 1 : 7)
        if (digits == (uint64_t)1 << bits || digits == ((uint64_t)1 << bits) - 1)
            return bits > 8 || number == trunc(number);
    return false;
}

static bool has(const weir_sentinels *sentinels, double number) {
    for (int i = 0; i < sentinels->count; i++)
        if (sentinels->values[i] == number) return true;
    return false;
}

/* How far from the `rest` a recurring number must lie, in ranges of that rest. The only negative
 * number among many others needs hardly any distance. */
static double least_gap(double number, uint32_t count, const weir_sentinel_finding *rest,
                        bool varied) {
    bool usual = weir_has_sentinel_digits(number), limit = is_integer_limit(number);
    bool long_nines = usual && (digits_of(number) > 100 || fabs(number) >= 1e20);
    if (number == -1) return varied && count >= 3 && rest->low > 0 ? 1 : INFINITY;
    if (number < 0) {
        bool alone = rest->low >= 0, round = number <= -100 && digits_of(number) < 10;
        if (long_nines) return alone ? 0 : 0.5;
        if (usual || round || limit) return alone && varied ? 0.05 : 2;
        return count < 3 || !varied ? INFINITY : alone ? 1 : 10;
    }
    bool among_prices = digits_of(rest->low) % 10 == 9 && digits_of(rest->high) % 10 == 9;
    if (long_nines) return among_prices && !varied ? 20 : 1.5;
    if (usual && number > 70 && number <= 99)
        return among_prices || (number < 97 && !varied) ? 15 : 2.5;
    if (!varied) return INFINITY;
    return limit ? 3 : count < 3 ? INFINITY : 20;
}

/* The lowest number of a tail once `taken` are gone. */
static double edge_of(const weir_tail *tail, int taken) {
    return taken < tail->length ? tail->values[taken] : tail->rest;
}

/* Whether just the outermost `taken` of the two tails are sentinels. */
static bool holds(const weir_tally *tally, const weir_list *real, const weir_sentinels *known,
                  const int taken[2], weir_sentinel_finding *found) {
    const weir_tail *tails = tally->tails;
    *found = (weir_sentinel_finding){.low = edge_of(&tails[0], taken[0]),
                                     .high = -edge_of(&tails[1], taken[1])};
    double range = found->high - found->low;
    if (!(range >= 0)) return false;
    bool varied =
        __builtin_popcountll(tally->variety) >= FEWEST_VARIED_VALUES + taken[0] + taken[1];
    for (int side = 0; side < 2; side++) {
        const weir_tail *tail = &tails[side];
        int64_t cells = 0; /* One -9998 beside many -9999 counts as recurring. */
        for (int i = 0; i < taken[side]; i++) cells += tail->counts[i];
        for (int i = 0; i < taken[side]; i++) {
            double number = side ? -tail->values[i] : tail->values[i], least = INFINITY;
            if (range > 0 &&
                (tail->counts[i] > 1 || (cells > taken[side] && weir_has_sentinel_digits(number))))
                least = least_gap(number, tail->counts[i], found, varied);
            bool is_known = has(known, number) && number != -1; /* Which is often a class. */
            if (is_known && number < 0) least = fmin(least, found->low >= 0 ? 0 : 0.5);
            if (is_known && range > 0) least = fmin(least, 1);
            if (isinf(least) || edge_of(tail, taken[side]) - tail->values[i] < least * range ||
                weir_marks_have(real, (weir_cell){""}, number))
                return false;
            found->sentinels.values[found->sentinels.count++] = number;
        }
        found->cells += cells;
    }
    return weir_tally_count(tally, WEIR_NUMBERS) - found->cells >= FEWEST_OTHER_CELLS;
}

weir_sentinel_finding weir_sentinels_find(const weir_tally *tally, const weir_list *real,
                                          const weir_sentinels *known) {
    weir_sentinel_finding best = {0}, found;
    for (int below = 0; below <= tally->tails[0].length; below++)
        for (int above = 0; above <= tally->tails[1].length; above++)
            if (below + above > best.sentinels.count &&
                holds(tally, real, known, (int[]){below, above}, &found))
                best = found;
    return best;
}

void weir_sentinels_join(weir_sentinels *all, const weir_sentinels *more) {
    for (int i = 0; i < more->count && all->count < WEIR_MOST_SENTINELS; i++)
        if (!has(all, more->values[i])) all->values[all->count++] = more->values[i];
}

void weir_sentinels_strip(const weir_sentinel_finding *found, weir_value_sample *sample) {
    if (found->sentinels.count == 0) return;
    const weir_value_sample whole = *sample;
    *sample = (weir_value_sample){0};
    /* An offset is drawn from the first value, which must not depend on the rows sampled. */
    if (has(&found->sentinels, whole.values[0])) weir_value_sample_add(sample, found->low);
    for (int i = 0; i < whole.count; i++)
        if (!has(&found->sentinels, whole.values[i]))
            weir_value_sample_add(sample, whole.values[i]);
    weir_value_sample_widen(sample, found->low);
    weir_value_sample_widen(sample, found->high);
}

weir_sentinel_text weir_sentinels_text(const weir_sentinels *sentinels) {
    weir_sentinel_text list = {""};
    for (int i = 0, length = 0; i < sentinels->count; i++)
        length += snprintf(list.text + length, sizeof list.text - length, "%s%s",
                           i == 0                     ? ""
                           : i + 1 < sentinels->count ? ", "
                                                      : " and ",
                           weir_double_text(sentinels->values[i]).text);
    return list;
}

weir_status weir_sentinels_refuse(const weir_sentinel_finding *found, const char *target,
                                  weir_error *err) {
    weir_phrase first = weir_double_text(found->sentinels.values[0]);
    return weir_fail(err, WEIR_ERR_INPUT,
                     "the target '%s' has %s in %" PRId64 " row%s, and is otherwise from %g to "
                     "%g. Give --na=%s if that marks a missing value, or --not-na=%s if it is real",
                     target, weir_sentinels_text(&found->sentinels).text, found->cells,
                     weir_plural(found->cells), found->low, found->high, first.text, first.text);
}

void weir_sentinels_tell(const weir_sentinel_finding *found, const char *column,
                         const weir_context *context) {
    weir_notice(context,
                "column '%s' has %s in %" PRId64 " row%s, and is otherwise from %g to %g, so "
                "that is taken as missing; --not-na keeps a value that is real",
                column, weir_sentinels_text(&found->sentinels).text, found->cells,
                weir_plural(found->cells), found->low, found->high);
}
