/* Sources as a model reads them, and an ingest that is asked to stop. */
#include <math.h>

#include "base/context.h"
#include "ingest/ingest.h"
#include "store/dataset.h"
#include "tests/scratch.h"

/* A dataset that stands in for a model, and a reader of another source in its schema. */
typedef struct rig {
    weir_source_options reading;
    weir_context context;
    weir_dataset *dataset;
    weir_rows_request request;
    weir_rows *rows;
    char notices[4096];
} rig;

static void keep_notice(void *user, const char *message) {
    char *notices = ((rig *)user)->notices;
    snprintf(notices + strlen(notices), sizeof((rig *)user)->notices - strlen(notices), "%s\n",
             message);
}

static void set_up(rig *made) { *made = (rig){.context = {.notice = keep_notice, .user = made}}; }

static weir_status ingest(rig *made, const char *target, weir_error *err) {
    weir_ingest_options options = {0};
    weir_option_table_preset(&weir_ingest_table, &options.header);
    if (target) options.target = (weir_list){1, {target}};
    const weir_ingest_job job = {
        (const char *[]){"train"}, 1, "dataset", NULL, &made->reading, &options, &made->context};
    WEIR_TRY(weir_ingest_run(&job, err));
    WEIR_TRY(weir_dataset_open(&made->dataset, "dataset", err));
    made->request.like = &weir_dataset_info_of(made->dataset)->schema;
    made->reading = (weir_source_options){0};
    return WEIR_OK;
}

static void train_on(rig *made, const char *text, const char *target) {
    weir_error err;
    put_file("train", text);
    assert_ok(ingest(made, target, &err));
}

/* Opens the file "input", which holds `text` unless that is NULL, and reads its first block. */
static weir_status read_first(rig *made, const char *text, weir_row_block *block, weir_error *err) {
    weir_rows_close(made->rows);
    if (text) put_file("input", text);
    WEIR_TRY(weir_source_rows_open(&made->rows, "input", &made->request, &made->reading,
                                   &made->context, err));
    return made->rows->read(made->rows, block, err);
}

static void tear_down(rig *made) {
    weir_rows_close(made->rows);
    weir_dataset_close(made->dataset);
}

#define assert_values(values, ...)                                                                 \
    assert_floats(values, (const float[]){__VA_ARGS__}, WEIR_COUNT(((const float[]){__VA_ARGS__})))

static void assert_floats(const float *values, const float *expected, int count) {
    for (int i = 0; i < count; i++)
        if (isnan(expected[i]) ? !isnan(values[i]) : values[i] != expected[i])
            fail_now("value %d is %g, not %g", i, values[i], expected[i]);
}

static const char training[] = "size,colour,y\n1.5,red,no\n2.5,blue,yes\n";

TEST(columns_are_matched_by_name) {
    weir_error err;
    weir_row_block block;
    rig made;
    set_up(&made);
    train_on(&made, training, "y");
    made.request.keep = &(weir_list){1, {"id,note"}};
    assert_ok(read_first(&made, "note,colour,id,size\n\"a, \"\"b\"\"\",blue,007,3\n\n x,green,8,\n",
                         &block, &err));
    assert_int_equal(block.rows, 2);
    assert_values(block.x, 3, 1, NAN, NAN);
    assert_null(block.y);
    assert_string_equal(made.rows->kept_names[0], "id");
    const char *kept[] = {"007", "a, \"b\"", "8", " x"};
    for (int i = 0; i < WEIR_COUNT(kept); i++) assert_string_equal(block.kept[i], kept[i]);
    assert_ok(made.rows->read(made.rows, &block, &err));
    assert_int_equal(block.rows, 0);
    assert_non_null(strstr(made.notices, "line 4, column 2 ('colour'): 'green' was not seen"));
    tear_down(&made);
}

TEST(no_row_is_lost) {
    weir_error err;
    weir_row_block block;
    rig made;
    set_up(&made);
    train_on(&made, training, "y");
    made.request.targets = true;
    const char *input = "y,size,colour\nyes,1,red\n,2,red\nmaybe,ten,red\n";
    assert_fails(read_first(&made, input, &block, &err), WEIR_ERR_INPUT, "line 4, column 2");
    made.reading.skip_bad = true;
    assert_ok(read_first(&made, input, &block, &err));
    assert_int_equal(block.rows, 3);
    assert_values(block.x, 1, 0, 2, 0, NAN, 0);
    assert_values(block.y, 1, NAN, NAN);
    assert_fails(read_first(&made, "y,size,colour\nno,1\n", &block, &err), WEIR_ERR_INPUT,
                 "line 2");
    assert_fails(read_first(&made, "y,size\nno,1\n", &block, &err), WEIR_ERR_INPUT, "'colour'");
    assert_fails(read_first(&made, "size,colour\n1,red\n", &block, &err), WEIR_ERR_INPUT, "'y'");
    tear_down(&made);
}

TEST(many_blocks_come_in_order) {
    enum { ROWS = 100000 };
    weir_error err;
    weir_row_block block;
    rig made;
    set_up(&made);
    train_on(&made, training, "y");
    FILE *file = fopen("input", "w");
    assert_non_null(file);
    fputs("size,colour\n", file);
    for (int row = 0; row < ROWS; row++) fprintf(file, "%d,red\n", row);
    assert_int_equal(fclose(file), 0);
    made.request.keep = &(weir_list){1, {"1"}};
    int seen = 0;
    assert_ok(read_first(&made, NULL, &block, &err));
    while (block.rows > 0) {
        for (ptrdiff_t row = 0; row < block.rows; row++, seen++) {
            assert_values(&block.x[2 * row], (float)seen, 0);
            assert_int_equal(strtol(block.kept[row], NULL, 10), seen);
        }
        assert_ok(made.rows->read(made.rows, &block, &err));
    }
    assert_int_equal(seen, ROWS);
    assert_int_equal(made.rows->done, made.rows->total);
    tear_down(&made);
}

TEST(the_training_file_settles_what_is_ambiguous) {
    weir_error err;
    weir_row_block block;
    rig made;
    set_up(&made);
    made.reading.na = (weir_list){1, {"gone"}};
    train_on(&made, "n;day;y\n0,5;01/31/1970;1\n", "y");
    assert_ok(read_first(&made, "n;day\n1.250;02/01/1970\ngone;\n", &block, &err));
    assert_values(block.x, 1250, 31, NAN, NAN);
    assert_ok(read_first(&made, "n,day\n1.250,02/01/1970\n1,13/01/1970\n", &block, &err));
    assert_values(block.x, 1.25F, 1, 1, 12);
    tear_down(&made);
}

TEST(a_file_without_a_header_has_the_training_columns) {
    weir_error err;
    weir_row_block block;
    rig made;
    set_up(&made);
    made.reading.no_header = true;
    train_on(&made, "1,0.5,2\n", "2");
    const char *inputs[] = {"3,0.5,4\n", "3,4\n", "column3,column1\n4,3\n"};
    for (int i = 0; i < WEIR_COUNT(inputs); i++) {
        assert_ok(read_first(&made, inputs[i], &block, &err));
        assert_int_equal(block.rows, 1);
        assert_values(block.x, 3, 4);
    }
    assert_fails(read_first(&made, "3\n", &block, &err), WEIR_ERR_INPUT, "no header");
    tear_down(&made);
}

#define put_bytes(path, literal) put_sized(path, literal, sizeof(literal) - 1)

static void put_sized(const char *path, const char *bytes, size_t size) {
    FILE *file = fopen(path, "w");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0) fail_now("%s", path);
}

TEST(images_are_brought_to_the_models_range) {
    weir_error err;
    weir_row_block block;
    rig made;
    set_up(&made);
    put_bytes("train", "\0\0\x08\3"
                       "\0\0\0\2"
                       "\0\0\0\1"
                       "\0\0\0\1"
                       "\x00\xFF");
    put_bytes("labels", "\0\0\x08\1"
                        "\0\0\0\2"
                        "\7\3");
    made.reading.labels = "labels";
    assert_ok(ingest(&made, NULL, &err));
    put_bytes("input", "\0\0\x0D\3"
                       "\0\0\0\2"
                       "\0\0\0\1"
                       "\0\0\0\1"
                       "\x3F\x80\0\0"
                       "\x3F\0\0\0");
    put_bytes("labels", "\0\0\x08\1"
                        "\0\0\0\2"
                        "\3\5");
    made.request.targets = true;
    assert_fails(read_first(&made, NULL, &block, &err), WEIR_ERR_USAGE, "--labels");
    made.reading.labels = "labels";
    assert_ok(read_first(&made, NULL, &block, &err));
    assert_values(block.x, 255, 127.5F);
    assert_values(block.y, 1, NAN);
    assert_fails(read_first(&made, "a\n1\n", &block, &err), WEIR_ERR_USAGE, "--labels");
    tear_down(&made);
}

static bool ask_to_stop(void *user, const weir_progress *progress) {
    (void)user;
    return progress->done == 0;
}

TEST(a_stop_leaves_nothing) {
    weir_error err;
    rig made;
    set_up(&made);
    made.context.progress = ask_to_stop;
    put_file("train", training);
    assert_fails(ingest(&made, "y", &err), WEIR_STOPPED, "stopped");
    assert_string_equal(listing(".").text, "train");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(columns_are_matched_by_name),
        scratch_test(no_row_is_lost),
        scratch_test(many_blocks_come_in_order),
        scratch_test(the_training_file_settles_what_is_ambiguous),
        scratch_test(a_file_without_a_header_has_the_training_columns),
        scratch_test(images_are_brought_to_the_models_range),
        scratch_test(a_stop_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
