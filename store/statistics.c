#include "store/statistics.h"

#include <math.h>
#include <stdlib.h>

#include "base/wide.h"

enum { LANES = 64 }; /* Columns measured side by side. */

/* The real-valued fields of a spread, as the manifest names them. */
static const struct {
    const char *key;
    size_t at;
} measures[] = {
    {"mean", offsetof(weir_spread, mean)},
    {"m2", offsetof(weir_spread, m2)},
    {"min", offsetof(weir_spread, min)},
    {"max", offsetof(weir_spread, max)},
};

static double *measure_of(weir_spread *spread, int measure) {
    return (double *)((char *)spread + measures[measure].at);
}

int weir_spread_count(const weir_schema *schema) {
    bool by_column = schema->kind == WEIR_ROWS_TABLE || schema->offsets;
    return (by_column ? schema->shape[0] : 1) + schema->target_count;
}

int weir_spread_index(const weir_schema *schema, int column) {
    return column + weir_spread_count(schema) - weir_schema_column_count(schema);
}

/* Two passes, so that a column whose mean dwarfs its spread loses nothing to cancellation. */
WEIR_WIDE static void measure_lanes(weir_spread *spreads, const float *values, size_t rows,
                                    size_t stride, size_t lanes) {
    int32_t counts[LANES] = {0};
    double means[LANES] = {0}, m2[LANES] = {0};
    float least[LANES], most[LANES];
    for (size_t i = 0; i < lanes; i++) least[i] = INFINITY, most[i] = -INFINITY;
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < lanes; i++) {
            float value = values[row * stride + i];
            counts[i] += !isnan(value);
            means[i] += isnan(value) ? 0 : value;
            least[i] = value < least[i] ? value : least[i];
            most[i] = value > most[i] ? value : most[i];
        }
    for (size_t i = 0; i < lanes; i++) means[i] /= WEIR_MAX(counts[i], 1);
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < lanes; i++) {
            double distance = values[row * stride + i] - means[i];
            m2[i] += isnan(distance) ? 0 : distance * distance;
        }
    for (size_t i = 0; i < lanes; i++)
        spreads[i] = (weir_spread){counts[i], means[i], m2[i], least[i], most[i]};
}

void weir_spreads_measure(weir_spread *spreads, const float *values, size_t rows, size_t columns) {
    for (size_t at = 0; at < columns; at += LANES)
        measure_lanes(spreads + at, values + at, rows, columns, WEIR_MIN(columns - at, LANES));
}

/* One pass does where nothing is missing, and the first value is as good a centre as any. */
WEIR_WIDE static weir_spread measure_whole(const float *values, size_t rows) {
    const double centre = values[0];
    double sums[LANES] = {0}, squares[LANES] = {0};
    float least[LANES], most[LANES];
    for (size_t i = 0; i < LANES; i++) least[i] = most[i] = values[0];
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < LANES; i++) {
            float value = values[row * LANES + i];
            sums[i] += value - centre;
            squares[i] += (value - centre) * (value - centre);
            least[i] = value < least[i] ? value : least[i];
            most[i] = value > most[i] ? value : most[i];
        }
    for (size_t i = 1; i < LANES; i++) {
        sums[0] += sums[i], squares[0] += squares[i];
        least[0] = WEIR_MIN(least[0], least[i]), most[0] = WEIR_MAX(most[0], most[i]);
    }
    const int64_t count = (int64_t)rows * LANES;
    const double offset = sums[0] / (double)count;
    return (weir_spread){count, centre + offset, fmax(0, squares[0] - offset * sums[0]), least[0],
                         most[0]};
}

weir_spread weir_spread_of_all(const float *values, size_t count) {
    weir_spread lanes[LANES], all;
    size_t rows = count / LANES;
    weir_spreads_measure(&all, values + rows * LANES, count % LANES, 1);
    lanes[0] = rows > 0 ? measure_whole(values, rows) : (weir_spread){0};
    bool has_gaps = isnan(lanes[0].mean);
    if (has_gaps) weir_spreads_measure(lanes, values, rows, LANES);
    for (int i = 0; i < (has_gaps ? LANES : 1); i++) weir_spread_merge(&all, &lanes[i]);
    return all;
}

/* Chan, Golub and LeVeque's update. */
void weir_spread_merge(weir_spread *into, const weir_spread *other) {
    if (other->count == 0) return;
    if (into->count == 0) {
        *into = *other;
        return;
    }
    double share = (double)other->count / (double)(into->count + other->count);
    double distance = other->mean - into->mean;
    into->m2 += other->m2 + distance * distance * (double)into->count * share;
    into->mean += distance * share;
    into->count += other->count;
    into->min = WEIR_MIN(into->min, other->min);
    into->max = WEIR_MAX(into->max, other->max);
}

weir_status weir_statistics_fit(weir_statistics *statistics, const weir_schema *schema,
                                weir_error *err) {
    if (!statistics->spreads) {
        statistics->spread_count = weir_spread_count(schema);
        statistics->spreads = calloc((size_t)statistics->spread_count, sizeof(weir_spread));
        if (!statistics->spreads) return weir_fail_memory(err);
    }
    bool classifies = schema->task == WEIR_TASK_CLASSIFICATION;
    int classes = classifies ? schema->targets[0].categories.count : 0;
    if (classes == 0 || classes <= statistics->class_count) return WEIR_OK;
    int64_t *class_rows = realloc(statistics->class_rows, (size_t)classes * sizeof *class_rows);
    if (!class_rows) return weir_fail_memory(err);
    statistics->class_rows = class_rows;
    while (statistics->class_count < classes) class_rows[statistics->class_count++] = 0;
    return WEIR_OK;
}

void weir_statistics_add(weir_statistics *total, const weir_statistics *part) {
    for (int i = 0; i < part->spread_count; i++)
        weir_spread_merge(&total->spreads[i], &part->spreads[i]);
    for (int code = 0; code < part->class_count; code++)
        total->class_rows[code] += part->class_rows[code];
}

weir_spread weir_spread_of_targets(const weir_statistics *statistics, const weir_schema *schema) {
    weir_spread all = {0};
    for (int i = statistics->spread_count - schema->target_count; i < statistics->spread_count; i++)
        weir_spread_merge(&all, &statistics->spreads[i]);
    return all;
}

void weir_statistics_free(weir_statistics *statistics) {
    free(statistics->spreads);
    free(statistics->class_rows);
    *statistics = (weir_statistics){0};
}

json_t *weir_statistics_to_json(const weir_statistics *statistics) {
    json_t *json = json_object(), *counts = json_array(), *class_rows = json_array();
    for (int i = 0; i < statistics->spread_count; i++)
        weir_json_push(&counts, json_integer(statistics->spreads[i].count));
    weir_json_put(&json, "count", counts);
    for (int measure = 0; measure < WEIR_COUNT(measures); measure++) {
        json_t *list = json_array();
        for (int i = 0; i < statistics->spread_count; i++) {
            weir_spread *spread = &statistics->spreads[i];
            weir_json_push(&list,
                           weir_json_number(spread->count ? *measure_of(spread, measure) : NAN));
        }
        weir_json_put(&json, measures[measure].key, list);
    }
    for (int code = 0; code < statistics->class_count; code++)
        weir_json_push(&class_rows, json_integer(statistics->class_rows[code]));
    weir_json_put(&json, "class_rows", class_rows);
    return json;
}

weir_status weir_statistics_from_json(weir_statistics *statistics, const weir_schema *schema,
                                      int64_t rows, const json_t *json, weir_error *err) {
    WEIR_TRY(weir_statistics_fit(statistics, schema, err));
    const json_t *counts = json_object_get(json, "count");
    const json_t *class_rows = json_object_get(json, "class_rows");
    bool valid = json_array_size(counts) == (size_t)statistics->spread_count &&
                 json_array_size(class_rows) == (size_t)statistics->class_count;
    for (int i = 0; valid && i < statistics->spread_count; i++) {
        weir_spread *spread = &statistics->spreads[i];
        spread->count = json_integer_value(json_array_get(counts, i));
        valid = spread->count >= 0;
        for (int measure = 0; measure < WEIR_COUNT(measures); measure++)
            *measure_of(spread, measure) = weir_json_number_value(
                json_array_get(json_object_get(json, measures[measure].key), i));
    }
    int64_t unclassed = schema->task == WEIR_TASK_CLASSIFICATION ? rows : 0;
    if (unclassed > 0 && weir_schema_is_timed(schema))
        unclassed = WEIR_MIN(rows, statistics->spreads[statistics->spread_count - 1].count);
    if (valid && unclassed > 0 && schema->target_steps > 0)
        unclassed = statistics->spreads[statistics->spread_count - 1].count;
    for (int code = 0; valid && code < statistics->class_count; code++) {
        int64_t count = json_integer_value(json_array_get(class_rows, code));
        valid = count >= 0 && count <= unclassed;
        if (valid) unclassed -= statistics->class_rows[code] = count;
    }
    if (valid && unclassed == 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_DAMAGED, "the statistics do not match the schema and the rows");
}
