#include "ingest/array/steps.h"

#include <math.h>

weir_array_file weir_array_by_steps(const weir_array_file *array, int steps) {
    weir_array_file view = *array;
    view.rows *= steps;
    view.done_rows *= steps;
    view.row_values /= steps;
    view.row_bytes /= (size_t)steps;
    return view;
}

/* Follows one value along a row. */
typedef struct trail {
    bool has_other, has_own, follows_other;
} trail;

static void follow(trail *self, bool is_own, weir_step_places *places) {
    places->rows += is_own && !self->has_own;
    places->is_within |= !is_own && self->follows_other;
    self->follows_other |= is_own && self->has_other;
    self->has_own |= is_own;
    self->has_other |= !is_own;
}

weir_status weir_step_survey_add(weir_step_survey *survey, const weir_array_file *labels, int rows,
                                 weir_error *err) {
    for (int row = 0; row < rows; row++) {
        trail nan = {0}, minus_one = {0}, minus_hundred = {0};
        for (int step = 0; step < labels->row_values; step++) {
            const double value = (double)weir_array_value(labels, row, step);
            follow(&nan, isnan(value), &survey->nan);
            follow(&minus_one, value == -1, &survey->minus_one);
            follow(&minus_hundred, value == -100, &survey->minus_hundred);
            if (value != -1 && value != -100)
                WEIR_TRY(weir_histogram_add(&survey->histogram, value, err));
        }
    }
    return WEIR_OK;
}

bool weir_step_survey_finds_classes(const weir_step_survey *survey) {
    return weir_histogram_finds_classes(&survey->histogram, true);
}

bool weir_step_survey_has_minus_one(const weir_step_survey *survey) {
    const weir_histogram *others = &survey->histogram;
    return survey->minus_one.rows > 0 && (others->low < 0 || others->low == others->high);
}

bool weir_step_survey_finds_padding(const weir_step_survey *survey) {
    const weir_step_places *minus_one = &survey->minus_one;
    enum { FEWEST_TELLING_ROWS = 8 };
    if (!weir_step_survey_finds_classes(survey) || survey->histogram.low < 0) return false;
    return survey->minus_hundred.rows > 0 ||
           (minus_one->rows >= FEWEST_TELLING_ROWS && !minus_one->is_within &&
            !weir_step_survey_has_minus_one(survey));
}
