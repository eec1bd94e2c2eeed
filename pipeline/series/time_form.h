/* How the columns of a row make its time: a number or, if they spell a date, seconds since 1970.
 * It is told from the training rows and kept with the run, since a few rows to predict from could
 * not show that 1 to 48 are half-hours, or that 202401 is a month. */
#ifndef WEIR_PIPELINE_SERIES_TIME_FORM_H
#define WEIR_PIPELINE_SERIES_TIME_FORM_H

#include "pipeline/series/clock.h"

typedef enum weir_time_part_kind {
    WEIR_PART_LINEAR,    /* It adds (value - low) * scale. */
    WEIR_PART_DIGITS,    /* 202401, 20240131 and on to seconds. `scale` is the number of digits. */
    WEIR_PART_YEAR_WEEK, /* 202452. `low` is the weekday that a week starts on. */
    WEIR_PART_YEAR,
    WEIR_PART_MONTHS, /* From 1, of `scale` months each. */
    WEIR_PART_WEEK,   /* Of that year, with `low` as above. */
    WEIR_PART_HHMM,   /* 1830 */
    WEIR_PART_CLOCK,  /* A time of day with no date. It counts as one of 1970-01-01. */
    WEIR_PART_KINDS
} weir_time_part_kind;

typedef struct weir_time_part {
    char name[64]; /* Of its column, cut to fit. */
    weir_time_part_kind kind;
    double low, scale;
} weir_time_part;

/* With no parts, a row's time is its number in its source. */
typedef struct weir_time_form {
    int part_count;
    bool is_date;
    weir_time_part parts[WEIR_CLOCK_PARTS]; /* The most significant first. */
} weir_time_form;

/* From the columns of --time or, without those, the date that the rows are sorted by. */
weir_status weir_time_form_find(weir_time_form *form, weir_dataset *dataset,
                                const weir_context *context, weir_error *err);
/* The whole name of a part's column; or NULL if rows in this schema have no such column. */
const char *weir_time_form_column(const weir_time_form *form, int part, const weir_schema *schema);
/* Whether a column could tell apart rows to which the form gives one time, as `hour` does. */
bool weir_time_form_is_refined_by(const weir_time_form *form, const weir_column *column);
weir_phrase weir_time_form_text(const weir_time_form *form, double time);

json_t *weir_time_form_to_json(const weir_time_form *form);
bool weir_time_form_from_json(weir_time_form *form, const json_t *json);

/* A form, for rows in one schema. A zeroed one may be freed. */
typedef struct weir_time_reader {
    const weir_time_form *form;
    const weir_schema *schema;
    bool is_exact;                     /* The keys hold the first part. */
    int columns[WEIR_CLOCK_PARTS];     /* Among the features, or -1. */
    double *numbers[WEIR_CLOCK_PARTS]; /* For a category: what each code stands for. */
} weir_time_reader;

/* `name` is that of the rows, for messages. Free the reader even after a failure. */
weir_status weir_time_reader_init(weir_time_reader *reader, const weir_time_form *form,
                                  const weir_schema *schema, bool is_exact, const char *name,
                                  weir_error *err);
void weir_time_reader_free(weir_time_reader *reader);
/* NaN if a part is missing or makes no time. `*bad_part` is then that part. */
double weir_time_read(const weir_time_reader *reader, const weir_row_view *row, int *bad_part);
double weir_time_read_part(const weir_time_reader *reader, const weir_row_view *row, int part);

static inline int64_t weir_common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

#endif
