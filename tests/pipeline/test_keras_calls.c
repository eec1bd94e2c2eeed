/* weir.h's calls for a Keras model, on y = w x + b, and their misuse. */
#include <math.h>
#include <stdio.h>

#include "tests/testing.h"

#define MODEL(layer)                                                                               \
    "\"keras\": \"3.16.0\", \"inputs\": [[1]], \"model\": {\"module\": \"keras\", "                \
    "\"class_name\": \"Sequential\", \"config\": {\"layers\": [{\"module\": \"keras.layers\", "    \
    "\"class_name\": \"" layer "\", \"config\": {\"name\": \"line\", \"units\": 1}}]}}"
#define TRAINING                                                                                   \
    "\"optimizer\": {\"module\": \"keras.optimizers\", \"class_name\": \"SGD\", \"config\": {}}, " \
    "\"losses\": [{\"weight\": 1, \"target\": [1], \"loss\": {\"module\": \"keras.losses\", "      \
    "\"class_name\": \"MeanSquaredError\", \"config\": {}}}]"

static const char training[] =
    "{" MODEL("Dense") ", " TRAINING ", \"predicts\": true, \"rows\": 5, \"batch\": 3}";

static weir_status open_on_cpu(weir_keras **model, const char *request, weir_summary **summary,
                               weir_error *err) {
    weir_context context = weir_context_defaults();
    context.device = "cpu";
    context.budget_bytes = 64 << 20;
    return weir_keras_open(model, request, &context, summary, err);
}

TEST(steps_follow_the_gradient) {
    static const float rows[5][2] = {{1, 2}, {2, 3}, {-1, 0}, {0.5F, 1}, {3, 5}}; /* x and y */
    const double rate = 0.05;
    weir_error err;
    weir_keras *model = NULL;
    weir_summary *summary = NULL;
    assert_ok(open_on_cpu(&model, training, &summary, &err));
    assert_non_null(strstr(weir_summary_json(summary), "\"kernel\""));
    weir_summary_free(summary);
    float line[] = {0.5F, -1}, *inputs = NULL;
    for (int i = 0; i < 2; i++) assert_ok(weir_keras_write(model, i, 0, &line[i], 1, &err));
    assert_ok(weir_keras_set_optimizer(model, 0, rate, &err));
    assert_ok(weir_keras_inputs(model, &inputs, &err));
    memcpy(inputs, rows, sizeof rows);
    assert_ok(weir_keras_start(model, 5, true, &err));
    const float *outputs = NULL;
    double penalty = -1;
    assert_ok(weir_keras_finish(model, &outputs, &penalty, &err));
    assert_true(penalty == 0);

    double w = line[0], b = line[1];
    for (size_t first = 0, end = 3; first < 5; first = end, end = 5) {
        double dw = 0, db = 0;
        for (size_t row = first; row < end; row++) {
            const double y = w * rows[row][0] + b, error = y - rows[row][1];
            assert_true(fabs(outputs[2 * row] - y) < 1e-5);
            assert_true(fabs(outputs[2 * row + 1] - error * error) < 1e-4);
            dw += 2 * error * rows[row][0] / (double)(end - first);
            db += 2 * error / (double)(end - first);
        }
        w -= rate * dw;
        b -= rate * db;
    }
    for (int i = 0; i < 2; i++) assert_ok(weir_keras_read(model, i, 0, &line[i], 1, &err));
    assert_true(fabs(line[0] - w) < 1e-6 && fabs(line[1] - b) < 1e-6);
    weir_keras_close(model);
}

TEST(bad_requests_are_refused) {
    static const struct {
        const char *request, *words;
        weir_status status;
    } cases[] = {
        {"{", "not JSON", WEIR_ERR_USAGE},
        {"[]", "version", WEIR_ERR_USAGE},
        {"{\"keras\": \"3\"}", "only Sequential and Functional", WEIR_ERR_USAGE},
        {"{" MODEL("Unheard") "}", "line (Unheard)", WEIR_ERR_USAGE},
        {"{" MODEL("Dense") ", \"rows\": 1, \"batch\": 1}", "no output", WEIR_ERR_USAGE},
        {"{" MODEL("Dense") ", \"predicts\": true, \"rows\": 1}", "a batch of", WEIR_ERR_USAGE},
        {"{" MODEL("Dense") ", \"predicts\": true, \"rows\": 1, \"batch\": 1, "
                            "\"held_outputs\": 9000000000000000000}",
         "The largest part, caller", WEIR_ERR_BUDGET},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        weir_error err;
        weir_keras *model = NULL;
        assert_fails(open_on_cpu(&model, cases[i].request, NULL, &err), cases[i].status,
                     cases[i].words);
        assert_null(model);
    }
    weir_keras_close(NULL);
}

TEST(calls_out_of_turn_are_refused_and_do_no_harm) {
    weir_error err;
    weir_keras *model = NULL;
    assert_ok(open_on_cpu(&model, training, NULL, &err));
    float values[2] = {0}, *inputs = NULL, *again = NULL;
    const float *outputs = NULL;
    double penalty = 0;
    assert_fails(weir_keras_write(model, 2, 0, values, 1, &err), WEIR_ERR_USAGE, "no variable 2");
    assert_fails(weir_keras_write(model, 0, 0, values, 2, &err), WEIR_ERR_USAGE, "of 2 values");
    assert_fails(weir_keras_read(model, 0, 1, values, 1, &err), WEIR_ERR_USAGE, "a moment 1");
    assert_fails(weir_keras_read(model, -1, -1, values, 1, &err), WEIR_ERR_USAGE, "no variable");
    assert_fails(weir_keras_set_optimizer(model, -1, 0.1, &err), WEIR_ERR_USAGE, "step -1");
    assert_fails(weir_keras_start(model, 3, true, &err), WEIR_ERR_USAGE, "ask for the inputs");
    assert_fails(weir_keras_finish(model, &outputs, &penalty, &err), WEIR_ERR_USAGE, "no rows");
    assert_ok(weir_keras_inputs(model, &inputs, &err));
    assert_ok(weir_keras_inputs(model, &again, &err));
    assert_ptr_equal(inputs, again);
    memset(inputs, 0, 8 * sizeof *inputs);
    assert_fails(weir_keras_start(model, 0, false, &err), WEIR_ERR_USAGE, "a slot holds");
    assert_fails(weir_keras_start(model, 1 << 30, false, &err), WEIR_ERR_USAGE, "a slot holds");
    assert_fails(weir_keras_start(model, 4, true, &err), WEIR_ERR_USAGE, "train on 4 rows");
    assert_ok(weir_keras_start(model, 4, false, &err));
    assert_ok(weir_keras_inputs(model, &inputs, &err));
    assert_fails(weir_keras_start(model, 3, true, &err), WEIR_ERR_USAGE, "finish the last");
    assert_ok(weir_keras_finish(model, &outputs, &penalty, &err));
    assert_ok(weir_keras_start(model, 3, true, &err));
    weir_keras_close(model); /* With rows under way. */
}

TEST(a_shuffle_takes_each_row_once_in_pieces_of_any_size) {
    enum { ROWS = 1000, CUT = 333 };
    int64_t whole[ROWS], pieces[ROWS];
    weir_keras_shuffle(7, ROWS, 0, ROWS, whole);
    weir_keras_shuffle(7, ROWS, 0, CUT, pieces);
    weir_keras_shuffle(7, ROWS, CUT, ROWS - CUT, pieces + CUT);
    assert_memory_equal(whole, pieces, sizeof whole);
    int taken[ROWS] = {0};
    for (int i = 0; i < ROWS; i++) {
        assert_true(whole[i] >= 0 && whole[i] < ROWS);
        assert_int_equal(taken[whole[i]]++, 0);
    }
    weir_keras_shuffle(8, ROWS, 0, ROWS, pieces);
    assert_memory_not_equal(whole, pieces, sizeof whole);
}

TEST(places_outside_the_rows_have_no_row) {
    int64_t order[4];
    weir_keras_shuffle(7, 1, -1, 4, order);
    assert_memory_equal(order, ((int64_t[]){-1, 0, -1, -1}), sizeof order);
    weir_keras_shuffle(7, -5, INT64_MAX, 4, order);
    assert_memory_equal(order, ((int64_t[]){-1, -1, -1, -1}), sizeof order);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_follow_the_gradient),
        cmocka_unit_test(bad_requests_are_refused),
        cmocka_unit_test(calls_out_of_turn_are_refused_and_do_no_harm),
        cmocka_unit_test(a_shuffle_takes_each_row_once_in_pieces_of_any_size),
        cmocka_unit_test(places_outside_the_rows_have_no_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
