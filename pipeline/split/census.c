#include "pipeline/split/census.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/random.h"
#include "base/sketch.h"
#include "pipeline/split/identity.h"

/* Whether a dataset's identical rows are copies, which must not be on both sides of a split. In a
 * table of a few columns with a few values each, rows also repeat by chance, as new rows will. */

/* A zeroed one may be freed. */
typedef struct repeat_counter {
    const weir_dataset_info *info;
    weir_sketch features;
    /* How often each column agrees between unrelated rows, on a sample of them. */
    int columns, compared;
    int *agreements;  /* (columns) */
    float *reference; /* (columns): the row that the next ones are compared with. */
    uint64_t reference_hash;
} repeat_counter;

typedef struct repeats_verdict {
    int64_t rows; /* About this many repeat an earlier row. */
    bool are_copies;
} repeats_verdict;

enum {
    MOST_SAMPLED_ROWS = 40000,
    MOST_COMPARISONS = 4096,
    COMPARISONS_PER_REFERENCE = 16,
    TIMES_CHANCE = 10, /* Columns depend on one another, which makes more repeats than we expect. */
    FEWEST_DISTINCT_ROWS = 20,
};

/* The rows that have one set of features. */
typedef struct tally {
    uint32_t rows, other_targets;
    uint32_t first_target; /* Its hash. */
} tally;

static weir_status repeats_init(repeat_counter *repeats, const weir_dataset_info *info,
                                weir_error *err) {
    int columns =
        weir_stores_fingerprints(&info->schema) ? 0 : weir_schema_row_values(&info->schema);
    *repeats = (repeat_counter){info, .columns = columns,
                                .agreements = calloc((size_t)columns + 1, sizeof(int)),
                                .reference = calloc((size_t)columns + 1, sizeof(float))};
    if (!repeats->agreements || !repeats->reference) return weir_fail_memory(err);
    return weir_sketch_init(&repeats->features, (int)WEIR_MIN(info->rows, MOST_SAMPLED_ROWS),
                            sizeof(tally), err);
}

static void repeats_free(repeat_counter *repeats) {
    weir_sketch_free(&repeats->features);
    free(repeats->agreements);
    free(repeats->reference);
    *repeats = (repeat_counter){0};
}

static void compare(repeat_counter *self, int64_t turn, const float *x, uint64_t hash) {
    if (turn % COMPARISONS_PER_REFERENCE == 0) {
        memcpy(self->reference, x, self->columns * sizeof *x);
        self->reference_hash = hash;
    }
    if (hash == self->reference_hash) return;
    self->compared++;
    for (int i = 0; i < self->columns; i++)
        self->agreements[i] +=
            x[i] == self->reference[i] || (isnan(x[i]) && isnan(self->reference[i]));
}

/* Call it for every row, in order, with its two hashes. */
static void repeats_watch(repeat_counter *repeats, const weir_row_view *row, uint64_t features,
                          uint64_t targets) {
    int64_t stride = weir_divide_up(repeats->info->rows, MOST_COMPARISONS);
    if (repeats->columns > 0 && row->number % stride == 0)
        compare(repeats, row->number / stride, row->x, features);
    int slot = weir_sketch_add(&repeats->features, features);
    if (slot < 0) return;
    tally *same = weir_sketch_record(&repeats->features, slot);
    if (same->rows++ == 0) same->first_target = (uint32_t)targets;
    same->other_targets += same->first_target != (uint32_t)targets;
}

/* How many pairs of rows would be identical if the columns were independent. */
static double pairs_by_chance(const repeat_counter *self) {
    double rows = (double)self->info->rows, pairs = rows * (rows - 1) / 2;
    for (int i = 0; i < self->columns; i++)
        pairs *= (self->agreements[i] + 1.0) / (self->compared + 1.0);
    return pairs;
}

static repeats_verdict repeats_judge(const repeat_counter *repeats) {
    const weir_sketch *sketch = &repeats->features;
    double share = weir_sketch_share(sketch), later = 0, other_targets = 0, pairs = 0;
    for (int slot = 0; slot < sketch->slots; slot++) {
        const tally *same = weir_sketch_record(sketch, slot);
        if (same->rows == 0) continue;
        later += same->rows - 1;
        other_targets += same->other_targets;
        pairs += same->rows * (same->rows - 1.0) / 2;
    }
    /* A copy has its original's target too. Fresh draws of the same features often have another. */
    bool beyond_chance = sketch->count >= FEWEST_DISTINCT_ROWS && other_targets <= later / 5 &&
                         pairs / share > TIMES_CHANCE * pairs_by_chance(repeats);
    return (repeats_verdict){llround(later / share),
                             later > 0 && (repeats->columns == 0 || beyond_chance)};
}

enum { MOST_UNITS = 10000, MOST_INSTANTS = 16384, DEALING_BYTES_PER_BUCKET = 40 };

/* The first look at the rows. */
typedef struct examination {
    weir_census *census;
    int64_t rows_before_tail; /* How many of them are still to be visited. */
    repeat_counter repeats;
    weir_overlap all, tail;
    bool has_groups;
} examination;

static void examine(void *user, const weir_row_view *row) {
    examination *self = user;
    weir_census *census = self->census;
    uint64_t features = weir_hash_features(&census->hasher, row);
    uint64_t targets = weir_hash_targets(&census->hasher, row);
    repeats_watch(&self->repeats, row, features, targets);
    weir_clocks_watch(&census->clocks, row);
    self->has_groups |= row->keys.group != 0;
    if (census->seen.count == 0) return;
    weir_overlap_add(&self->all, features + targets);
    if (self->rows_before_tail-- <= 0) weir_overlap_add(&self->tail, features + targets);
}

static void conclude(weir_census *census, const examination *found, weir_split_kind asked) {
    repeats_verdict repeats = repeats_judge(&found->repeats);
    census->copies = repeats.are_copies ? repeats.rows : 0;
    census->clock = weir_clocks_choose(&census->clocks);
    census->natural = found->has_groups ? WEIR_SPLIT_GROUP
                      : census->clock   ? WEIR_SPLIT_TIME
                                        : WEIR_SPLIT_RANDOM;
    census->kind = asked == WEIR_SPLIT_AUTO ? census->natural : asked;
    /* Where most rows repeat by chance, so do those of fresh data, and a match shows nothing. */
    if (!repeats.are_copies && 2 * repeats.rows > census->rows) return;
    census->trained_rows = weir_overlap_rows(&found->all);
    census->trained_tail_rows = weir_overlap_rows(&found->tail);
    census->follows_seen = census->trained_rows > 0 && weir_sketch_is_complete(&census->seen) &&
                           (census->kind == WEIR_SPLIT_RANDOM || census->kind == WEIR_SPLIT_GROUP);
}

static weir_status examine_all(weir_census *census, weir_census_request request,
                               const weir_context *context, weir_error *err) {
    const weir_dataset_info *info = &census->dataset->info;
    examination found = {census, census->rows - request.tail_rows, .all = {&census->seen},
                         .tail = {&census->seen}};
    weir_status status = repeats_init(&found.repeats, info, err);
    if (status == WEIR_OK)
        status = weir_set_visit(census->dataset, WEIR_SET_TRAIN, examine, &found, context, err);
    if (status == WEIR_OK) conclude(census, &found, request.kind);
    if (census->trained_rows == 0) weir_sketch_free(&census->seen);
    repeats_free(&found.repeats);
    return status;
}

static weir_status check_kind(const weir_census *census, weir_error *err) {
    const char *path = census->dataset->info.path;
    if (census->kind == WEIR_SPLIT_GROUP && census->natural != WEIR_SPLIT_GROUP)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--split group needs groups, and %s has none; ingest it with --group COLUMN", path);
    if (census->kind == WEIR_SPLIT_TIME && !census->clock)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--split time needs an order, and %s is not sorted by a date; ingest it "
                         "with --time COLUMN, or --time row",
                         path);
    return WEIR_OK;
}

/* A row whose group is missing stays only with its copies. */
static uint64_t unit_of(const weir_census *census, const weir_row_view *row) {
    bool grouped = census->kind == WEIR_SPLIT_GROUP && row->keys.group;
    return grouped ? weir_random_mix(row->keys.group) : weir_hash_features(&census->hasher, row);
}

static void note_unit(void *user, const weir_row_view *row) {
    weir_census *census = user;
    weir_sketch_add(&census->units, unit_of(census, row));
}

static weir_status list_units(weir_census *census, const weir_context *context, weir_error *err) {
    WEIR_TRY(weir_sketch_init(&census->units, (int)WEIR_MIN(census->rows, MOST_UNITS), 0, err));
    census->bucket_count = WEIR_FIRST_FREE_BUCKET + census->units.slots;
    return weir_set_visit(census->dataset, WEIR_SET_TRAIN, note_unit, census, context, err);
}

static void note_instant(void *user, const weir_row_view *row) {
    weir_census *census = user;
    if (row->number % weir_divide_up(census->dataset->info.rows, MOST_INSTANTS) != 0) return;
    double time = weir_clock_read(census->clock, row);
    if (!isnan(time)) census->instants[census->instant_count++] = time;
}

static int compare_instants(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static weir_status list_instants(weir_census *census, const weir_context *context,
                                 weir_error *err) {
    census->instants =
        calloc((size_t)WEIR_MIN(census->dataset->info.rows, MOST_INSTANTS), sizeof(double));
    if (!census->instants) return weir_fail_memory(err);
    WEIR_TRY(weir_set_visit(census->dataset, WEIR_SET_TRAIN, note_instant, census, context, err));
    qsort(census->instants, (size_t)census->instant_count, sizeof(double), compare_instants);
    census->bucket_count = WEIR_FIRST_FREE_BUCKET + WEIR_MAX(census->instant_count, 1);
    return WEIR_OK;
}

/* Rows of one instant share a bucket. A row with no time cannot be among the latest. */
static int bucket_by_time(const weir_census *census, double time) {
    if (isnan(time)) return WEIR_USE_TRAINED;
    /* Finds the last bucket that begins no later than this time, or else the first. */
    int last = 0;
    for (int count = census->instant_count; count > 1; count -= count / 2)
        if (census->instants[last + count / 2] <= time) last += count / 2;
    return WEIR_FIRST_FREE_BUCKET + last;
}

static weir_use earlier_use(const weir_census *census, const weir_row_view *row) {
    if (census->seen.count == 0) return WEIR_USE_NONE;
    return weir_seen_use(&census->seen, weir_hash_row(&census->hasher, row));
}

int weir_census_bucket_of(const weir_census *census, const weir_row_view *row) {
    if (census->kind == WEIR_SPLIT_TIME)
        return bucket_by_time(census, weir_clock_read(census->clock, row));
    /* A row that --init has seen gets a bucket apart, so that it does not decide the side of the
     * other rows in its own. */
    weir_use use = census->follows_seen && census->kind == WEIR_SPLIT_RANDOM
                       ? earlier_use(census, row)
                       : WEIR_USE_NONE;
    if (use != WEIR_USE_NONE) return (int)use;
    uint64_t unit = unit_of(census, row);
    int slot = weir_sketch_is_complete(&census->units)
                   ? weir_sketch_find(&census->units, unit)
                   : (int)(unit % (uint64_t)census->units.slots);
    return WEIR_FIRST_FREE_BUCKET + slot;
}

static void count_row(void *user, const weir_row_view *row) {
    weir_census *census = user;
    const int64_t *class_rows = census->dataset->info.class_rows;
    weir_bucket *bucket = &census->buckets[weir_census_bucket_of(census, row)];
    if (weir_schema_has_row_classes(&census->dataset->info.schema)) {
        int code = (int)row->y[0];
        if (bucket->rows == 0 || class_rows[code] < class_rows[bucket->stratum])
            bucket->stratum = code;
    }
    bucket->rows++;
    weir_use use = earlier_use(census, row);
    bucket->trained_rows += use == WEIR_USE_TRAINED;
    if (census->follows_seen) bucket->use = WEIR_MAX(bucket->use, use);
}

static weir_status fill_buckets(weir_census *census, const weir_context *context, weir_error *err) {
    WEIR_TRY(census->kind == WEIR_SPLIT_TIME ? list_instants(census, context, err)
                                             : list_units(census, context, err));
    census->buckets = calloc((size_t)census->bucket_count, sizeof *census->buckets);
    if (!census->buckets) return weir_fail_memory(err);
    census->buckets[WEIR_USE_TRAINED].use = WEIR_USE_TRAINED;
    return weir_set_visit(census->dataset, WEIR_SET_TRAIN, count_row, census, context, err);
}

weir_status weir_census_take(weir_census *census, weir_dataset *dataset,
                             weir_census_request request, const weir_context *context,
                             weir_error *err) {
    *census = (weir_census){dataset, weir_manifest_rows_in(&dataset->manifest, WEIR_SET_TRAIN)};
    const weir_schema *schema = &dataset->info.schema;
    const weir_schema unweighted = weir_schema_unweighted(schema);
    WEIR_TRY(weir_hasher_init(&census->hasher, &unweighted, schema, err));
    WEIR_TRY(weir_clocks_init(&census->clocks, dataset, err));
    if (request.earlier) {
        WEIR_TRY(weir_seen_init(&census->seen, err));
        WEIR_TRY(weir_seen_load(&census->seen, request.earlier, err));
    }
    WEIR_TRY(examine_all(census, request, context, err));
    WEIR_TRY(check_kind(census, err));
    bool rows_are_free =
        census->kind == WEIR_SPLIT_TAIL ||
        (census->kind == WEIR_SPLIT_RANDOM && census->copies == 0 && !census->follows_seen);
    return rows_are_free ? WEIR_OK : fill_buckets(census, context, err);
}

void weir_census_free(weir_census *census) {
    weir_hasher_free(&census->hasher);
    weir_clocks_free(&census->clocks);
    weir_sketch_free(&census->seen);
    weir_sketch_free(&census->units);
    free(census->instants);
    free(census->buckets);
    *census = (weir_census){0};
}

size_t weir_census_bytes(const weir_census *census) {
    return census->seen.memory.used_bytes + census->units.memory.used_bytes +
           census->bucket_count * (sizeof(weir_bucket) + sizeof(double) + DEALING_BYTES_PER_BUCKET);
}

void weir_census_tell(const weir_census *census, const weir_context *context) {
    if (census->bucket_count == 0) return;
    const weir_schema *schema = &census->dataset->info.schema;
    const char *group = weir_json_text_at(schema->reading, "group");
    if (census->kind == WEIR_SPLIT_GROUP && group)
        weir_notice(context, "rows with the same '%s' stay on one side of the split", group);
    if (census->kind == WEIR_SPLIT_TIME && census->clock->part_count == 0)
        weir_notice(context, "validating on the latest rows, in the order of their source");
    if (census->kind == WEIR_SPLIT_TIME && census->clock->part_count > 0)
        weir_notice(context, "validating on the latest rows by '%s'%s",
                    weir_clock_name(census->clock, schema, 0),
                    census->clocks.named
                        ? ""
                        : ", since the rows are sorted by it; --split random overrides that");
    if (census->kind == WEIR_SPLIT_RANDOM && census->copies > 0)
        weir_notice(context,
                    "%lld of the rows %s identical to others, and identical rows stay on one side "
                    "of the split",
                    (long long)census->copies, census->copies == 1 ? "is" : "are");
    if (census->follows_seen)
        weir_notice(
            context,
            "the rows that --init has seen stay on the side of the split that they were on");
}
