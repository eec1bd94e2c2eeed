/* What weir.h promises to programs, and to their threads. */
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

/* As a binding might declare it. */
TEST(a_struct_of_another_size_or_kind_is_refused) {
    const weir_options headers[] = {{WEIR_OPTIONS_CONTEXT, offsetof(weir_context, device)},
                                    {WEIR_OPTIONS_CONTEXT, sizeof(weir_context) + 8},
                                    {1000, sizeof(weir_context)}};
    weir_error err;
    weir_dataset *dataset = open_table();
    for (int i = 0; i < WEIR_COUNT(headers); i++) {
        weir_options *options = test_malloc(headers[i].size_bytes); /* With guards at its ends. */
        weir_options_init(options, headers[i].kind, headers[i].size_bytes);
        assert_null(weir_options_at(options, 0));
        assert_fails(weir_options_set(options, "threads", "1", &err), WEIR_ERR_USAGE, "weir.h");
        assert_fails(weir_dataset_verify(dataset, (void *)options, &err), WEIR_ERR_USAGE, "weir.h");
        test_free(options);
    }
    const weir_train_options other = weir_train_defaults();
    assert_fails(weir_dataset_verify(dataset, (const void *)&other, &err), WEIR_ERR_USAGE,
                 "weir.h");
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
        cmocka_unit_test(a_struct_of_another_size_or_kind_is_refused),
        cmocka_unit_test(a_list_that_is_miscounted_is_refused),
        cmocka_unit_test(a_summary_is_read_by_paths),
        cmocka_unit_test(threads_share_a_dataset_and_a_run),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
