#include "pipeline/series/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_CHANGES = 4, MONTHS = 12 };

/* The first two of each are plain enough to be taken for a date unasked. */
static const char *const unit_names[][8] = {
    [WEIR_UNIT_YEAR] = {"year", "yr", "yyyy", "jahr"},
    [WEIR_UNIT_QUARTER] = {"quarter", "qtr", "q", "quartal"},
    [WEIR_UNIT_MONTH] = {"month", "mnth", "mo", "mon", "monat"},
    [WEIR_UNIT_WEEK] = {"week", "wk", "weekofyear", "woy", "kw"},
    [WEIR_UNIT_DAY] = {"day", "dy", "dd", "doy", "dayofyear", "tag"},
    [WEIR_UNIT_HOUR] = {"hour", "hr", "hh", "he", "stunde", "hora", "heure"},
    [WEIR_UNIT_MINUTE] = {"minute", "min"},
    [WEIR_UNIT_SECOND] = {"second", "sec", "ss"},
};

weir_time_unit weir_time_unit_named(const char *name) {
    for (int unit = WEIR_UNIT_YEAR; unit < WEIR_COUNT(unit_names); unit++)
        for (const char *const *known = unit_names[unit]; *known; known++)
            if (strcasecmp(name, *known) == 0) return (weir_time_unit)unit;
    return WEIR_UNIT_NONE;
}

double weir_unix_ticks(double low, double high) {
    for (int thousands = 0; thousands <= 3; thousands++) {
        double ticks = pow(1000, thousands);
        if (low > 6e8 * ticks && high < 4e9 * ticks) return ticks;
    }
    return 0;
}

/* Many amounts lie in that range too, so the name must agree. */
bool weir_is_serial_date(const char *name, double low, double high) {
    return (strcasestr(name, "date") || strcasecmp(name, "day") == 0) && low > 18264 &&
           high < 73051;
}

/* From 1, or 0 if it names none. */
static int month_named(const char *name) {
    size_t length = 0;
    const int month = weir_month_at(name, strlen(name), &length);
    return name[length] == '\0' || name[length] == '.' ? month : 0;
}

static bool names_months(const weir_dictionary *categories) {
    for (int code = 0; code < categories->count; code++)
        if (month_named(categories->names[code]) == 0) return false;
    return categories->count > 0;
}

static weir_status rank_categories(weir_clock_part *part, const weir_column *column,
                                   weir_error *err) {
    int count = column->categories.count, *codes = calloc((size_t)count + 1, sizeof *codes);
    part->places = calloc((size_t)count + 1, sizeof *part->places);
    part->low = 0;
    part->span = count;
    weir_status status = codes && part->places ? weir_column_sorted_codes(column, codes, err)
                                               : weir_fail_memory(err);
    for (int place = 0; status == WEIR_OK && place < count; place++)
        part->places[codes[place]] = place;
    if (status == WEIR_OK && names_months(&column->categories)) {
        part->span = MONTHS;
        for (int code = 0; code < count; code++)
            part->places[code] = month_named(column->categories.names[code]) - 1;
    }
    free(codes);
    return status;
}

static weir_status add_part(weir_clock *clock, const weir_dataset *dataset, int column,
                            weir_error *err) {
    const weir_spread *spread = &dataset->manifest.statistics.spreads[column];
    const weir_column *feature = &dataset->info.schema.features[column];
    weir_clock_part *part = &clock->parts[clock->part_count++];
    *part = (weir_clock_part){column, spread->min, spread->max - spread->min + 1};
    return feature->kind == WEIR_COLUMN_CATEGORY ? rank_categories(part, feature, err) : WEIR_OK;
}

static int find_feature(const weir_schema *schema, const char *name,
                        int (*compare)(const char *, const char *)) {
    for (int i = 0; name && i < weir_schema_feature_count(schema); i++)
        if (compare(schema->features[i].name, name) == 0) return i;
    return -1;
}

static weir_status add_named(weir_clocks *clocks, const weir_dataset *dataset, const json_t *names,
                             weir_error *err) {
    weir_clock *clock = &clocks->candidates[clocks->count++];
    clocks->named = true;
    if (dataset->info.schema.keys && weir_schema_time_name(&dataset->info.schema) &&
        json_object_get(dataset->info.schema.reading, "index")) {
        clock->parts[clock->part_count++].column = -1;
        return WEIR_OK;
    }
    for (size_t i = 0; i < json_array_size(names); i++) {
        int column = find_feature(&dataset->info.schema,
                                  json_string_value(json_array_get(names, i)), strcmp);
        if (column < 0 || i == WEIR_CLOCK_PARTS)
            return weir_fail(err, WEIR_ERR_DAMAGED,
                             "%s lacks a column of its --time; ingest it again",
                             dataset->info.path);
        WEIR_TRY(add_part(clock, dataset, column, err));
    }
    return WEIR_OK;
}

/* A date that is spread over columns named year, month and so on. */
static weir_status add_calendar(weir_clocks *clocks, const weir_dataset *dataset, weir_error *err) {
    static const weir_time_unit units[WEIR_CLOCK_PARTS] = {WEIR_UNIT_YEAR,   WEIR_UNIT_MONTH,
                                                           WEIR_UNIT_DAY,    WEIR_UNIT_HOUR,
                                                           WEIR_UNIT_MINUTE, WEIR_UNIT_SECOND};
    const weir_schema *schema = &dataset->info.schema;
    weir_clock *clock = &clocks->candidates[clocks->count];
    for (int i = 0; i < WEIR_CLOCK_PARTS; i++) {
        int column = find_feature(schema, unit_names[units[i]][0], strcasecmp);
        if (column < 0) column = find_feature(schema, unit_names[units[i]][1], strcasecmp);
        if (column < 0) break;
        const weir_dictionary *categories = &schema->features[column].categories;
        double number = 0;
        if (categories->count > 0 && !weir_number_parse(categories->names[0], &number) &&
            !names_months(categories))
            break;
        clocks->count += i == 0;
        WEIR_TRY(add_part(clock, dataset, column, err));
    }
    return WEIR_OK;
}

static bool may_be_time(const weir_column *column, const weir_spread *spread) {
    if (column->kind != WEIR_COLUMN_NUMBER) return column->kind == WEIR_COLUMN_DATE;
    const double low = spread->min + column->offset, high = spread->max + column->offset;
    return weir_unix_ticks(low, high) > 0 || weir_is_serial_date(column->name, low, high);
}

weir_status weir_clocks_init(weir_clocks *clocks, const weir_dataset *dataset, weir_error *err) {
    const weir_schema *schema = &dataset->info.schema;
    const json_t *named = json_object_get(schema->reading, "time");
    *clocks = (weir_clocks){0};
    if (named) return add_named(clocks, dataset, named, err);
    for (int i = 0;
         i < weir_schema_feature_count(schema) && clocks->count < WEIR_CLOCK_CANDIDATES - 1; i++)
        if (may_be_time(&schema->features[i], &dataset->manifest.statistics.spreads[i]))
            WEIR_TRY(add_part(&clocks->candidates[clocks->count++], dataset, i, err));
    return add_calendar(clocks, dataset, err);
}

void weir_clocks_free(weir_clocks *clocks) {
    for (weir_clock *clock = clocks->candidates; clock < clocks->candidates + clocks->count;
         clock++)
        for (int i = 0; i < clock->part_count; i++) free(clock->parts[i].places);
    *clocks = (weir_clocks){0};
}

const char *weir_clock_name(const weir_clock *clock, const weir_schema *schema, int part) {
    const int column = clock->parts[part].column;
    return column < 0 ? weir_schema_time_name(schema) : schema->features[column].name;
}

double weir_clock_read(const weir_clock *clock, const weir_row_view *row) {
    double time = clock->part_count == 0 ? (double)row->number : 0;
    for (const weir_clock_part *part = clock->parts; part < clock->parts + clock->part_count;
         part++) {
        double value = part->column < 0 ? row->keys.time : row->x[part->column];
        if (part->places && !isnan(value)) value = part->places[(int)value];
        time = time * part->span + value - part->low;
    }
    return time;
}

void weir_clocks_watch(weir_clocks *clocks, const weir_row_view *row) {
    for (weir_clock *clock = clocks->candidates; clock < clocks->candidates + clocks->count;
         clock++) {
        double time = weir_clock_read(clock, row);
        if (row->number == 0) clock->last = NAN;
        clock->rises += time > clock->last;
        clock->falls += time < clock->last;
        if (!isnan(time)) clock->last = time;
    }
}

/* Shuffled rows rise as often as they fall. Sorted ones go one way, but for late entries, or where
 * the series of one shop ends and that of the next begins. */
static bool is_sorted(const weir_clock *clock) {
    double with = (double)WEIR_MAX(clock->rises, clock->falls);
    double against = (double)WEIR_MIN(clock->rises, clock->falls);
    if (against == 0) return with >= FEWEST_CHANGES;
    return with >= 3 * against && with - against >= 4 * sqrt(with + against);
}

const weir_clock *weir_clocks_choose(const weir_clocks *clocks) {
    for (int i = 0; i < clocks->count; i++)
        if (clocks->named || is_sorted(&clocks->candidates[i])) return &clocks->candidates[i];
    return NULL;
}
