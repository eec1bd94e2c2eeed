/* The tiles, tables and charts that a run's page and a study's have in common. */
#ifndef WEIR_PIPELINE_REPORT_SECTIONS_H
#define WEIR_PIPELINE_REPORT_SECTIONS_H

#include "pipeline/report/chart.h"
#include "pipeline/report/html.h"
#include "pipeline/run/run.h"

/* "" if it is absent. */
const char *weir_report_text(const json_t *object, const char *key);
/* The key of the score that picks the best, and of the one to show beside it. */
weir_phrase weir_report_ranked_key(const json_t *settings);
const char *weir_report_other_key(const json_t *settings);

void weir_report_memory_tile(FILE *page, double peak_bytes, const json_t *plan);
void weir_report_wait_tile(FILE *page, double wait_seconds, double train_seconds);
void weir_report_plan(FILE *page, const json_t *plan);
/* All but those named in the array `varied`, which may be NULL. */
void weir_report_settings(FILE *page, const json_t *settings, const json_t *varied);
/* How a run, or a study's folds together, did on the validation rows: a confusion matrix, or
 * predicted against actual. Writes nothing for a run without validation. */
weir_status weir_report_predictions(FILE *page, const weir_run *run, weir_error *err);

/* Which rows those are, as the end of a title. */
const char *weir_report_rows_name(const weir_run *run);

/* forecast.c: what that writes for a forecast; and the coverage of any model's intervals. */
void weir_report_forecasts(FILE *page, const weir_run *run);
void weir_report_intervals(FILE *page, const weir_run *first);

/* probabilities.c: its calibration, its precision against its recall, and each label's scores. */
void weir_report_probabilities(FILE *page, const weir_run *first);

/* examples.c: the images that it got most wrong, if it has kept any. */
weir_status weir_report_examples(FILE *page, const weir_run *run, weir_error *err);

/* explanation.c: what `weir explain` last found for the run or study in `folder`, if anything. */
weir_status weir_report_explanation(FILE *page, const char *folder, weir_error *err);

#endif
