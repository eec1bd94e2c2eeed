/* What weir.h promises to programs of another release, and to their threads. */
#include <math.h>
#include <pthread.h>

#include "tests/scratch.h"
#include "tests/testing.h"

enum { ROWS = 200, THREADS = 3 };

static weir_dataset *open_table(void) {
    weir_error err;
    FILE *file = fopen("table.csv", "w");
    assert_non_null(file);
    fputs("a,b,y\n", file);
    for (int row = 0; row < ROWS; row++) fprintf(file, "%d,%d,%d.5\n", row % 7, row % 5, row % 35);
    assert_int_equal(fclose(file), 0);
    weir_ingest_options options = weir_ingest_defaults();
    options.target = (weir_list){1, {"y"}};
    assert_ok(weir_ingest((const char *[]){"table.csv"}, 1, "table", NULL, &options, NULL, &err));
    weir_dataset *dataset = NULL;
    assert_ok(weir_dataset_open(&dataset, "table", &err));
    return dataset;
}

TEST(an_earlier_struct_is_never_touched_beyond_its_size) {
    const size_t earlier_bytes = offsetof(weir_train_options, seed);
    weir_error err;
    weir_train_options options, before;
    memset(&before, 0xFF, sizeof before);
    memcpy(&options, &before, sizeof options);
    weir_options_init(&options.header, WEIR_OPTIONS_TRAIN, earlier_bytes);
    assert_int_equal(options.batch, 32);
    assert_ok(weir_options_set(&options.header, "batch", "8", &err));
    assert_fails(weir_options_set(&options.header, "seed", "1", &err), WEIR_ERR_USAGE, "no option");
    assert_memory_equal((char *)&options + earlier_bytes, &before, sizeof options - earlier_bytes);

    const weir_option_info *info = NULL;
    int count = 0;
    for (; (info = weir_options_at(&options.header, count)); count++)
        assert_string_not_equal(info->name, "seed");
    assert_int_equal(count, 13); /* From `model` to `split`. */
}

TEST(a_later_struct_or_kind_is_refused) {
    weir_error err;
    weir_dataset *dataset = open_table();
    struct {
        weir_context context;
        int64_t added;
    } later = {.added = -1};
    weir_options_init(&later.context.header, WEIR_OPTIONS_CONTEXT, sizeof later);
    assert_int_equal(later.added, 0);
    assert_fails(weir_dataset_verify(dataset, &later.context, &err), WEIR_ERR_USAGE, "upgrade");

    weir_options_init(&later.context.header, (weir_options_kind)1000, sizeof later);
    assert_null(weir_options_at(&later.context.header, 0));
    assert_fails(weir_options_set(&later.context.header, "mem", "1G", &err), WEIR_ERR_USAGE,
                 "no option");
    weir_dataset_close(dataset);
}

TEST(a_list_that_is_miscounted_is_refused) {
    weir_error err;
    weir_ingest_options options = weir_ingest_defaults();
    const int counts[] = {-1, 2, WEIR_LIST_CAPACITY + 1};
    for (int i = 0; i < WEIR_COUNT(counts); i++) {
        options.drop = (weir_list){counts[i], {"a"}};
        assert_fails(
            weir_ingest((const char *[]){"none.csv"}, 1, "none", NULL, &options, NULL, &err),
            WEIR_ERR_USAGE, "--drop must count");
    }
}

TEST(a_summary_is_read_by_paths) {
    weir_error err;
    weir_dataset *dataset = open_table();
    weir_summary *summary = NULL;
    assert_ok(weir_dataset_describe(dataset, 0, &summary, &err));
    weir_dataset_close(dataset);
    assert_true(weir_summary_number(summary, "columns.1.max") == 4);
    const char *const absent[] = {"columns.max", "columns.b.max", "shape.1", "dtype", "rows.0", ""};
    for (int i = 0; i < WEIR_COUNT(absent); i++)
        assert_true(isnan(weir_summary_number(summary, absent[i])));
    weir_summary_free(summary);
}

typedef struct job {
    weir_dataset *dataset;
    const weir_train_options *options;
    const weir_context *context;
    const weir_run *run;
    double val_loss, rmse; /* 0 if the call failed. */
} job;

static void *train_and_score(void *user) {
    job *self = user;
    weir_error err;
    weir_summary *trained = NULL, *scored = NULL;
    if (weir_train(self->dataset, NULL, self->options, self->context, &trained, &err) == WEIR_OK)
        self->val_loss = weir_summary_number(trained, "val_loss");
    if (weir_eval(self->run, "table.csv", NULL, self->context, &scored, &err) == WEIR_OK)
        self->rmse = weir_summary_number(scored, "rmse");
    weir_summary_free(trained);
    weir_summary_free(scored);
    return NULL;
}

TEST(threads_share_a_dataset_and_a_run) {
    weir_error err;
    weir_dataset *dataset = open_table();
    weir_train_options options = weir_train_defaults();
    options.model = "dense:8,relu,dense";
    weir_context context = weir_context_defaults();
    context.threads = 1;
    weir_run *run = NULL;
    assert_ok(weir_train(dataset, "run", &options, &context, NULL, &err));
    assert_ok(weir_run_open(&run, "run", &err));

    job alone = {dataset, &options, &context, run}, jobs[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        jobs[i] = alone;
        assert_int_equal(pthread_create(&threads[i], NULL, train_and_score, &jobs[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    train_and_score(&alone);
    assert_true(alone.val_loss > 0 && alone.rmse > 0);
    for (int i = 0; i < THREADS; i++)
        assert_true(jobs[i].val_loss == alone.val_loss && jobs[i].rmse == alone.rmse);
    weir_run_close(run);
    weir_dataset_close(dataset);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_earlier_struct_is_never_touched_beyond_its_size),
        cmocka_unit_test(a_later_struct_or_kind_is_refused),
        cmocka_unit_test(a_list_that_is_miscounted_is_refused),
        cmocka_unit_test(a_summary_is_read_by_paths),
        cmocka_unit_test(threads_share_a_dataset_and_a_run),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
