/* libweir as a program sees it: through weir.h. */
#include <dirent.h>
#include <math.h>

#include "base/host.h"
#include "tests/scratch.h"
#include "tests/testing.h"

static weir_dataset *open_table(void) {
    weir_error err;
    FILE *file = fopen("table.csv", "w");
    assert_non_null(file);
    fputs("a,b,y\n", file);
    for (int row = 0; row < 500; row++)
        fprintf(file, "%g,%g,%g\n", sin(row), cos(3 * row), sin(row) - 2 * cos(3 * row));
    assert_int_equal(fclose(file), 0);
    weir_ingest_options options = weir_ingest_defaults();
    options.overwrite = true;
    assert_ok(weir_options_set(&options.header, "target", "y", &err));
    assert_ok(weir_ingest((const char *[]){"table.csv"}, 1, "table", NULL, &options, NULL, &err));
    weir_dataset *dataset = NULL;
    assert_ok(weir_dataset_open(&dataset, "table", &err));
    return dataset;
}

static weir_train_options small_training(void) {
    weir_train_options options = weir_train_defaults();
    options.model = "dense:16,relu,batchnorm,dropout:0.1,dense";
    options.epochs = 3;
    return options;
}

static double val_loss_of(weir_dataset *dataset, const char *output,
                          const weir_train_options *options) {
    weir_error err;
    weir_summary *summary = NULL;
    assert_ok(weir_train(dataset, output, options, NULL, &summary, &err));
    double loss = weir_summary_number(summary, "val_loss");
    weir_summary_free(summary);
    return loss;
}

static int entries_in(const char *path) {
    DIR *folder = opendir(path);
    if (!folder) fail_now("cannot list %s", path);
    int count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

TEST(trainings_in_a_loop_leave_nothing_behind) {
    weir_dataset *dataset = open_table();
    weir_train_options options = small_training();
    for (; options.seed < 5; options.seed++) val_loss_of(dataset, NULL, &options);
    size_t resident_bytes = weir_host_resident_bytes();
    int descriptors = entries_in("/proc/self/fd"), files = entries_in(".");
    for (; options.seed < 55; options.seed++) assert_true(val_loss_of(dataset, NULL, &options) > 0);
    assert_int_equal(entries_in("/proc/self/fd"), descriptors);
    assert_int_equal(entries_in("."), files);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* They hold memory back. */
    assert_in_range(weir_host_resident_bytes(), 0, resident_bytes + (256 << 10));
#endif
    (void)resident_bytes;
    weir_dataset_close(dataset);
}

static bool stop_after_two_epochs(void *user, const weir_progress *progress) {
    (void)user;
    return strcmp(progress->stage, "epoch") != 0 || progress->epoch < 2;
}

TEST(a_callback_stops_a_training_and_the_same_call_resumes_it) {
    weir_error err;
    weir_dataset *dataset = open_table();
    weir_train_options options = small_training();
    weir_context context = weir_context_defaults();
    context.progress = stop_after_two_epochs;
    assert_fails(weir_train(dataset, "run", &options, &context, NULL, &err), WEIR_STOPPED, "saved");
    assert_true(val_loss_of(dataset, "run", &options) == val_loss_of(dataset, NULL, &options));
    weir_dataset_close(dataset);
}

TEST(assigned_options_are_checked_like_flags) {
    weir_error err;
    weir_dataset *dataset = open_table();
    weir_train_options options = small_training();
    options.batch = 0;
    assert_fails(weir_train(dataset, NULL, &options, NULL, NULL, &err), WEIR_ERR_USAGE, "--batch");
    options = (weir_train_options){.model = "dense"};
    assert_fails(weir_train(dataset, NULL, &options, NULL, NULL, &err), WEIR_ERR_USAGE, "defaults");
    weir_dataset_close(dataset);
}

typedef struct text_file {
    const char *text;
    bool fails;
} text_file;

/* A few bytes at a time, as a caller may. */
static int64_t read_text(void *user, int64_t offset, void *bytes, size_t size_bytes) {
    const text_file *file = user;
    size_t count = WEIR_MIN(strnlen(file->text + offset, 3), size_bytes);
    memcpy(bytes, file->text + offset, count);
    return file->fails ? -1 : (int64_t)count;
}

static bool keep_value(void *user, const float *values, int count) {
    float **next = user;
    *(*next)++ = *values;
    return count == 1;
}

TEST(a_copied_run_predicts_rows_in_memory) {
    weir_error err;
    weir_dataset *dataset = open_table();
    weir_train_options options = weir_train_defaults();
    options.model = "dense";
    options.lr = 0.05;
    val_loss_of(dataset, "linear", &options);
    weir_dataset_close(dataset);
    assert_ok(weir_run_copy("linear", "copy", false, &err));
    assert_fails(weir_run_copy("linear", "copy", false, &err), WEIR_ERR_EXISTS, "already holds");
    weir_summary *history = NULL;
    assert_ok(weir_run_history("copy", &history, &err));
    assert_true(weir_summary_number(history, "epoch.9") == 10);
    weir_summary_free(history);

    text_file rows = {"b,a\n0.5,1\n-1,0\n"};
    weir_source_options reading = weir_source_defaults();
    reading.virtual_files = &(weir_virtual_file){"rows", read_text, &rows};
    reading.virtual_file_count = 1;
    weir_run *run = NULL;
    float values[2], *next = values;
    assert_ok(weir_run_open(&run, "copy", &err));
    assert_ok(weir_predict_values(run, "rows", &reading, NULL, keep_value, &next, &err));
    assert_true(next == values + 2 && fabsf(values[0]) < 0.01F && fabsf(values[1] - 2) < 0.01F);
    rows.fails = true;
    assert_fails(weir_predict_values(run, "rows", &reading, NULL, keep_value, &next, &err),
                 WEIR_ERR_IO, "cannot read rows");
    weir_run_close(run);
}

TEST(a_loaders_batches_outlast_it) {
    enum { BATCH = 150, BATCHES = 4 };
    weir_error err;
    weir_dataset *dataset = open_table();
    weir_train_options training = weir_train_defaults();
    weir_loader_options options = weir_loader_defaults();
    training.batch = BATCH;
    options.in_order = true;
    weir_loader *loader = NULL;
    weir_batch *batches[BATCHES];
    assert_ok(weir_loader_open(&loader, dataset, &training, &options, NULL, NULL, &err));
    for (int i = 0; i < 3 * BATCHES; i++) {
        int index = i < BATCHES ? BATCHES - 1 - i : i % BATCHES;
        if (i >= BATCHES) weir_batch_release(batches[index]);
        assert_ok(weir_loader_read(loader, i / BATCHES, index, &batches[index], &err));
    }
    weir_loader_close(loader);
    weir_dataset_close(dataset);
    for (int row = 0; row < 500; row++)
        assert_true(fabs(batches[row / BATCH]->targets[row % BATCH] -
                         (sin(row) - 2 * cos(3 * row))) < 1e-5);
    assert_int_equal(batches[BATCHES - 1]->rows, 50);
    for (int i = 0; i < BATCHES; i++) weir_batch_release(batches[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trainings_in_a_loop_leave_nothing_behind),
        cmocka_unit_test(a_callback_stops_a_training_and_the_same_call_resumes_it),
        cmocka_unit_test(assigned_options_are_checked_like_flags),
        cmocka_unit_test(a_copied_run_predicts_rows_in_memory),
        cmocka_unit_test(a_loaders_batches_outlast_it),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
