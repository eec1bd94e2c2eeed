/* The real feed over real shards. A row's first value is its number and its class follows from
 * that, so every delivered row can be identified and checked. */
#include "pipeline/feed/feed.h"
#include "pipeline/run/run.h"
#include "store/writer.h"
#include "tests/scratch.h"
#include "tests/testing.h"

enum { CLASSES = 4, SLOT_ROWS = 96, BATCH = 32 };
#define SCALE 0.5F /* Not 1, so that rows are not standardised. */

typedef struct trial {
    int rows, width;
    int64_t window_bytes;
    int threads;
    weir_split_rule split;
    uint64_t seed;
    weir_feed_position start;
    weir_part part;
} trial;

/* One epoch's row numbers. */
typedef struct delivery {
    int *train, *val;
    int train_rows, val_rows;
} delivery;

static const trial resident = {5000, 8, 64 << 20, 1, {.fraction = 0.1}};
static const trial streamed = {60000, 64, 1 << 20, 1, {.fraction = 0.1}};
static const trial single_rows = {300, 10000, 1 << 20, 1, {.fraction = 0.1}};

/* Sorted by class, and stored in another order than the names'. */
static int class_of(const trial *spec, int row) {
    return CLASSES - 1 - (int)((int64_t)row * CLASSES / spec->rows);
}

static void write_dataset(const trial *spec, const char *folder) {
    weir_error err;
    weir_column target = {"label", WEIR_COLUMN_CATEGORY};
    for (int i = 0, code = 0; i < CLASSES; i++)
        assert_ok(weir_dictionary_add(&target.categories, &"dcba"[i], 1, &code, &err));
    weir_schema schema = {WEIR_ROWS_ARRAY,        WEIR_TASK_CLASSIFICATION, .rank = 1,
                          .shape = {spec->width}, .scale = SCALE,           .target_count = 1,
                          .targets = &target};
    weir_pool *pool = NULL;
    weir_writer *writer = NULL;
    assert_int_equal(mkdir(folder, 0777), 0);
    assert_ok(weir_pool_open(&pool, 1, &err));
    assert_ok(
        weir_writer_open(&writer, &(weir_writer_config){folder, &schema, pool, 3000000}, &err));
    float *x = test_calloc(spec->width, sizeof *x);
    for (int row = 0; row < spec->rows; row++) {
        float code = (float)(CLASSES - 1 - class_of(spec, row));
        x[0] = x[spec->width - 1] = (float)row;
        assert_ok(weir_writer_append(writer, x, &code, NULL, NULL, 1, &err));
    }
    json_t *none = json_array();
    assert_ok(weir_writer_finish(writer, none, none, &err));
    json_decref(none);
    test_free(x);
    weir_writer_close(writer);
    weir_pool_close(pool);
    weir_dictionary_free(&target.categories);
}

/* A row that is not in `part` of its batch is given as -1. */
static int *take_pass(const trial *spec, weir_ring *ring, int rows, weir_part part) {
    weir_error err;
    int *numbers = test_calloc((size_t)rows + 1, sizeof *numbers);
    for (int done = 0; done < rows;) {
        const weir_slot *slot = NULL;
        assert_ok(weir_ring_take(ring, &slot, &err));
        assert_int_equal(slot->rows, WEIR_MIN(SLOT_ROWS, rows - done));
        for (size_t i = 0; i < (size_t)slot->rows; i++, done++) {
            int row = done % BATCH;
            numbers[done] = -1;
            if (part.count && !weir_part_holds(part, WEIR_MIN(BATCH, rows - done + row), row))
                continue;
            const float *x = slot->x + i * spec->width;
            numbers[done] = (int)(x[0] / SCALE);
            assert_true(x[0] == x[spec->width - 1]);
            assert_int_equal(slot->y[i], class_of(spec, numbers[done]));
        }
        assert_ok(weir_ring_release(ring, slot, &err));
    }
    return numbers;
}

static delivery deliver(trial spec) {
    weir_error err;
    weir_path folder = weir_path_of("%dx%d", spec.rows, spec.width);
    if (!weir_path_exists(folder.text)) write_dataset(&spec, folder.text);
    weir_context context = {.device = "cpu", .threads = spec.threads};
    weir_dataset *dataset = NULL;
    weir_data data;
    weir_feed feed;
    weir_plan plan;
    assert_ok(weir_dataset_open(&dataset, folder.text, &err));
    assert_ok(
        weir_data_init(&data, dataset, &(weir_train_options){.window_bytes = spec.window_bytes},
                       WEIR_RUN_FORMAT, NULL, &(weir_context){.threads = spec.threads}, &err));
    assert_ok(weir_feed_init(&feed, &data, (weir_feed_rule){spec.split, .seed = spec.seed}, &err));
    feed.ring.slot_count = WEIR_RING_MOST_SLOTS;
    feed.ring.slot_rows = SLOT_ROWS;
    feed.part = spec.part;
    feed.batch_rows = BATCH;
    assert_ok(weir_plan_begin(&plan, &context, (weir_device_use){0}, &err));
    for (int pass = 0; pass < 2; pass++) {
        if (pass == 1) assert_ok(weir_plan_open(&plan, &err));
        weir_data_layout(&data, &plan);
        weir_feed_layout(&feed, &plan);
    }
    assert_ok(weir_data_open(&data, &err));
    assert_ok(weir_feed_open(&feed, &context, &err));
    weir_pool *pool = NULL;
    assert_ok(weir_feed_pool_open(&pool, &err));
    weir_feed_start(&feed, pool, spec.start, spec.start.epoch + 2);

    delivery got = {.train_rows = (int)(feed.train_rows - spec.start.rows),
                    .val_rows = (int)feed.val_rows};
    got.train = take_pass(&spec, &feed.ring, got.train_rows, spec.part);
    got.val = take_pass(&spec, &feed.ring, got.val_rows, (weir_part){0});
    weir_feed_close(&feed); /* In the middle of the next epoch. */
    weir_pool_close(pool);
    weir_data_close(&data);
    weir_plan_close(&plan);
    weir_dataset_close(dataset);
    return got;
}

static void discard(delivery got) {
    test_free(got.train);
    test_free(got.val);
}

static void assert_each_row_once(const trial *spec, delivery got) {
    int *times = test_calloc(spec->rows, sizeof *times);
    for (int i = 0; i < got.train_rows; i++) times[got.train[i]]++;
    for (int i = 0; i < got.val_rows; i++) times[got.val[i]]++;
    for (int row = 0; row < spec->rows; row++) assert_int_equal(times[row], 1);
    test_free(times);
}

#define FOR_EACH_WINDOW(spec)                                                                      \
    for (trial specs[] = {resident, streamed, single_rows}, *(spec) = specs; (spec) < specs + 3;   \
         (spec)++)

TEST(every_row_comes_once_in_the_same_order_for_any_threads) {
    FOR_EACH_WINDOW(spec) {
        delivery first = deliver(*spec);
        assert_int_equal(first.val_rows, spec->rows / 10);
        assert_each_row_once(spec, first);
        for (spec->threads = 2; spec->threads <= 8; spec->threads *= 4) {
            delivery again = deliver(*spec);
            assert_memory_equal(again.train, first.train, first.train_rows * sizeof(int));
            assert_memory_equal(again.val, first.val, first.val_rows * sizeof(int));
            discard(again);
        }
        discard(first);
    }
}

static int rows_in_the_same_place(delivery a, delivery b) {
    int same = 0;
    for (int i = 0; i < a.train_rows; i++) same += a.train[i] == b.train[i];
    return same;
}

TEST(another_epoch_or_seed_reorders_the_same_training_rows) {
    FOR_EACH_WINDOW(spec) {
        trial later = *spec, reseeded = *spec;
        later.start.epoch = 1;
        reseeded.seed = 1;
        delivery first = deliver(*spec), others[] = {deliver(later), deliver(reseeded)};
        for (int i = 0; i < 2; i++) {
            assert_each_row_once(spec, others[i]);
            assert_memory_equal(others[i].val, first.val, first.val_rows * sizeof(int));
            assert_in_range(rows_in_the_same_place(first, others[i]), 0, 20);
            discard(others[i]);
        }
        discard(first);
    }
}

TEST(resuming_gives_the_rest_of_the_epoch) {
    FOR_EACH_WINDOW(spec) {
        delivery whole = deliver(*spec);
        const int starts[] = {BATCH, whole.train_rows / 2 / BATCH * BATCH, whole.train_rows};
        for (int i = 0; i < WEIR_COUNT(starts); i++) {
            spec->start.rows = starts[i];
            delivery rest = deliver(*spec);
            assert_int_equal(
                memcmp(rest.train, whole.train + starts[i], rest.train_rows * sizeof(int)), 0);
            discard(rest);
        }
        discard(whole);
    }
}

TEST(ranks_share_out_the_rows_of_each_batch) {
    enum { RANKS = 3 };
    FOR_EACH_WINDOW(spec) {
        delivery whole = deliver(*spec);
        int prepared = 0;
        spec->threads = 2;
        for (int rank = 0; rank < RANKS; rank++) {
            spec->part = (weir_part){.index = rank, .count = RANKS};
            delivery own = deliver(*spec);
            for (int i = 0; i < own.train_rows; i++) prepared += own.train[i] == whole.train[i];
            assert_memory_equal(own.val, whole.val, whole.val_rows * sizeof(int));
            discard(own);
        }
        assert_int_equal(prepared, whole.train_rows);
        discard(whole);
    }
}

/* Pearson's statistic over a batch's classes has a mean of CLASSES - 1 if rows are drawn at random,
 * and is 96 for a batch of one class. The streamed dataset is 15 times its window. */
TEST(data_sorted_by_class_gives_well_mixed_batches) {
    FOR_EACH_WINDOW(spec) {
        delivery got = deliver(*spec);
        int batches = got.train_rows / BATCH;
        double sum = 0, expected = (double)BATCH / CLASSES;
        for (int batch = 0; batch < batches; batch++) {
            int counts[CLASSES] = {0};
            for (int i = 0; i < BATCH; i++) counts[class_of(spec, got.train[batch * BATCH + i])]++;
            for (int i = 0; i < CLASSES; i++) sum += pow(counts[i] - expected, 2) / expected;
        }
        double standard_error = sqrt(2.0 * (CLASSES - 1) / batches);
        assert_true(sum / batches < CLASSES - 1 + 0.5 + 3 * standard_error);
        discard(got);
    }
}

TEST(a_random_split_is_stratified_and_follows_its_own_seed) {
    trial spec = resident;
    delivery first = deliver(spec);
    int counts[CLASSES] = {0};
    for (int i = 0; i < first.val_rows; i++) counts[class_of(&spec, first.val[i])]++;
    for (int i = 0; i < CLASSES; i++) assert_int_equal(counts[i], spec.rows / 10 / CLASSES);
    spec.split.seed = 1;
    delivery other = deliver(spec);
    assert_memory_not_equal(other.val, first.val, first.val_rows * sizeof(int));
    discard(first);
    discard(other);
}

TEST(a_tail_split_holds_out_the_last_rows) {
    trial spec = streamed;
    spec.split = (weir_split_rule){WEIR_SPLIT_TAIL, 1.0 / 32}; /* Less than the last class. */
    delivery got = deliver(spec);
    assert_each_row_once(&spec, got);
    assert_int_equal(got.val_rows, 1875);
    for (int i = 0; i < got.val_rows; i++) assert_int_equal(got.val[i], 58125 + i);
    discard(got);
}

TEST(folds_share_out_every_row_and_every_class_evenly) {
    enum { FOLDS = 7 };
    trial spec = resident;
    int *times = test_calloc(spec.rows, sizeof *times);
    for (int fold = 0; fold < FOLDS; fold++) {
        spec.split = (weir_split_rule){.fold = fold, .folds = FOLDS};
        delivery got = deliver(spec);
        assert_each_row_once(&spec, got);
        int counts[CLASSES] = {0}, share = spec.rows / CLASSES / FOLDS;
        for (int i = 0; i < got.val_rows; i++) {
            times[got.val[i]]++;
            counts[class_of(&spec, got.val[i])]++;
        }
        for (int i = 0; i < CLASSES; i++) assert_in_range(counts[i], share, share + 1);
        discard(got);
    }
    for (int row = 0; row < spec.rows; row++) assert_int_equal(times[row], 1);
    test_free(times);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_comes_once_in_the_same_order_for_any_threads),
        cmocka_unit_test(another_epoch_or_seed_reorders_the_same_training_rows),
        cmocka_unit_test(resuming_gives_the_rest_of_the_epoch),
        cmocka_unit_test(ranks_share_out_the_rows_of_each_batch),
        cmocka_unit_test(data_sorted_by_class_gives_well_mixed_batches),
        cmocka_unit_test(a_random_split_is_stratified_and_follows_its_own_seed),
        cmocka_unit_test(a_tail_split_holds_out_the_last_rows),
        cmocka_unit_test(folds_share_out_every_row_and_every_class_evenly),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
