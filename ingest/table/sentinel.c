#include "ingest/table/sentinel.h"

enum {
    FEWEST_OTHER_CELLS = 3,
    FEWEST_VARIED_VALUES = 6, /* Fewer may be levels, such as the heights of three stations. */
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
    if (digits < 100) return digits >= 96 || digits == 88 || digits == 77 || digits == 9;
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

/* Whether the sample has several different values between `low` and `high`. */
static bool is_varied(const weir_value_sample *sample, double low, double high) {
    int distinct = 0;
    for (int i = 0; i < sample->count; i++) {
        int first = 0;
        while (first < i && sample->values[first] != sample->values[i]) first++;
        distinct += first == i && sample->values[i] >= low && sample->values[i] <= high;
    }
    return distinct >= FEWEST_VARIED_VALUES;
}

/* How far from the `rest` a recurring number must lie, in ranges of that rest. */
static double least_gap(double number, uint32_t count, const weir_sentinel_finding *rest,
                        bool varied) {
    bool usual = weir_has_sentinel_digits(number), limit = is_integer_limit(number);
    bool long_nines = usual && (digits_of(number) > 100 || fabs(number) >= 1e20);
    if (number < 0) {
        bool round = number <= -100 && digits_of(number) < 10;
        bool only_negative = rest->low >= 0;
        if (usual) return only_negative ? (number < -9 ? 0 : 0.25) : long_nines ? 0.5 : 2;
        if (round || limit) return only_negative ? 0.05 : 2;
        return count < 3 || !varied ? INFINITY : only_negative ? 1 : 10;
    }
    bool among_prices = digits_of(rest->low) % 10 == 9 && digits_of(rest->high) % 10 == 9;
    if (long_nines) return among_prices && !varied ? 20 : 1.5;
    if (number >= 97 && number <= 99 && usual) return among_prices ? 20 : 2.5;
    if (!varied) return INFINITY;
    return limit ? 3 : count < 3 ? INFINITY : 20;
}

/* The lowest number of a tail once `taken` are gone. */
static double edge_of(const weir_tail *tail, int taken) {
    return taken < tail->length ? tail->values[taken] : tail->rest;
}

/* Whether just the outermost `taken` of the two tails are sentinels. */
static bool holds(const weir_table *table, const weir_field *field, const weir_sentinels *known,
                  const int taken[2], weir_sentinel_finding *found) {
    const weir_tail *tails = field->tally.tails;
    *found = (weir_sentinel_finding){.low = edge_of(&tails[0], taken[0]),
                                     .high = -edge_of(&tails[1], taken[1])};
    double range = found->high - found->low;
    if (!(range >= 0)) return false;
    bool varied = is_varied(&field->sample, found->low, found->high);
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < taken[side]; i++) {
            double number = side ? -tails[side].values[i] : tails[side].values[i];
            uint32_t count = tails[side].counts[i];
            double least = INFINITY,
                   gap = edge_of(&tails[side], taken[side]) - tails[side].values[i];
            /* One -9998 beside many -9999 counts as recurring. */
            if (range > 0 &&
                (count > 1 || tails[side].counts[0] + tails[side].counts[taken[side] - 1] > 2))
                least = least_gap(number, count, found, varied);
            if (has(known, number) && number < 0) least = fmin(least, found->low >= 0 ? 0 : 0.5);
            if (has(known, number) && range > 0) least = fmin(least, 1);
            if (isinf(least) || gap < least * range ||
                weir_marks_have(&table->real, (weir_cell){""}, number))
                return false;
            found->sentinels.values[found->sentinels.count++] = number;
            found->cells += count;
        }
    int64_t others = weir_tally_count(&field->tally, WEIR_NUMBERS) - found->cells;
    return others >= FEWEST_OTHER_CELLS;
}

weir_sentinel_finding weir_field_find_sentinels(const weir_table *table, const weir_field *field,
                                                const weir_sentinels *known) {
    weir_sentinel_finding best = {0}, found;
    for (int below = 0; below <= field->tally.tails[0].length; below++)
        for (int above = 0; above <= field->tally.tails[1].length; above++)
            if (below + above > best.sentinels.count &&
                holds(table, field, known, (int[]){below, above}, &found))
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
    for (int i = 0; i < whole.count; i++)
        if (!has(&found->sentinels, whole.values[i]))
            weir_value_sample_add(sample, whole.values[i]);
    weir_value_sample_widen(sample, found->low);
    weir_value_sample_widen(sample, found->high);
    weir_value_sample_add(sample, found->low); /* In case sentinels were all that was sampled. */
}
