#include <math.h>

#include "base/random.h"
#include "pipeline/score/roc.h"
#include "tests/testing.h"

enum { ROWS = 8000, SMALL_CAPACITY = 1024 };

static bool is_positive(int row) { return row % 3 == 0; }

/* On both sides of 0, and in `levels` steps a unit, so that there are ties. */
static float score_of(int row, float levels) {
    float noise = weir_random_unit_at(1, row) + weir_random_unit_at(2, row);
    return roundf((noise - 1 + (is_positive(row) ? 0.3F : 0)) * levels) / levels;
}

static double area_by_pairs(float levels) {
    static float scores[ROWS];
    for (int row = 0; row < ROWS; row++) scores[row] = score_of(row, levels);
    double pairs = 0, ordered = 0;
    for (int a = 0; a < ROWS; a++)
        for (int b = 0; is_positive(a) && b < ROWS; b++) {
            if (is_positive(b)) continue;
            pairs++;
            ordered += scores[a] == scores[b] ? 0.5 : scores[a] > scores[b];
        }
    return ordered / pairs;
}

static double area_within(int capacity, float levels) {
    static weir_roc_point points[ROWS];
    weir_roc roc = {points, capacity};
    for (int row = 0; row < ROWS; row++)
        weir_roc_add(&roc, score_of(row, levels), is_positive(row), 1);
    return weir_roc_area(&roc);
}

TEST(the_area_is_exact_while_the_distinct_scores_fit) {
    assert_true(fabs(area_within(ROWS, 1e6F) - area_by_pairs(1e6F)) < 1e-12);
    assert_true(fabs(area_within(SMALL_CAPACITY, 10) - area_by_pairs(10)) < 1e-12);
}

TEST(the_area_stays_close_when_they_do_not) {
    assert_true(fabs(area_within(SMALL_CAPACITY, 1e6F) - area_by_pairs(1e6F)) < 2e-4);
}

TEST(one_class_alone_has_no_area) {
    weir_roc_point points[4];
    weir_roc roc = {points, 4};
    weir_roc_add(&roc, 1, true, 1);
    assert_true(isnan(weir_roc_area(&roc)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_area_is_exact_while_the_distinct_scores_fit),
        cmocka_unit_test(the_area_stays_close_when_they_do_not),
        cmocka_unit_test(one_class_alone_has_no_area),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
