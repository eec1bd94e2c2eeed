/* Whether labels are one set for each step of a sequence, and whether those are classes.
 *
 * Labels of (rows, steps) may just as well be several targets, or one-hot rows. They are taken by
 * steps only if a flag says so, or if they would make no sense otherwise. */
#ifndef WEIR_INGEST_ARRAY_STEPS_H
#define WEIR_INGEST_ARRAY_STEPS_H

#include "ingest/array/array.h"
#include "ingest/task.h"

/* Where some value lies in the rows. */
typedef struct weir_step_places {
    int64_t rows;   /* That have it. */
    bool is_within; /* Somewhere it lies between two steps that do not. */
} weir_step_places;

/* Of labels that have one number for each step. A zeroed one is empty. */
typedef struct weir_step_survey {
    weir_histogram histogram; /* Of all but the three below. */
    weir_step_places nan, minus_one, minus_hundred;
} weir_step_survey;

/* Whether the labels' first axis after the rows is as long as the sequences. */
static inline bool weir_labels_span_steps(const weir_array_file *labels, int steps) {
    return steps > 1 && (labels->rank == 1 || labels->rank == 2) && labels->shape[0] == steps;
}

/* The same batch, with a row for each step. It must not be read from, or closed. */
weir_array_file weir_array_by_steps(const weir_array_file *array, int steps);

/* Adds the rows of the batch. */
weir_status weir_step_survey_add(weir_step_survey *survey, const weir_array_file *labels, int rows,
                                 weir_error *err);
bool weir_step_survey_finds_classes(const weir_step_survey *survey);
/* Whether -1 is a class like the others, as beside 1 alone, or -2. */
bool weir_step_survey_has_minus_one(const weir_step_survey *survey);
/* Whether the labels are classes between marks of padding, which no other targets would hold. */
bool weir_step_survey_finds_padding(const weir_step_survey *survey);

#endif
