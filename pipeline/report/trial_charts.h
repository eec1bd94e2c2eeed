/* The charts that show a study's trials together. */
#ifndef WEIR_PIPELINE_REPORT_TRIAL_CHARTS_H
#define WEIR_PIPELINE_REPORT_TRIAL_CHARTS_H

#include "pipeline/report/roll.h"

weir_status weir_report_trial_curves(FILE *page, const weir_roll *roll, weir_error *err);
/* The score against the varied setting `name`. */
weir_status weir_report_trial_scores(FILE *page, const weir_roll *roll, const char *name,
                                     weir_error *err);
void weir_report_trial_memory(FILE *page, const weir_roll *roll);
void weir_report_trial_time(FILE *page, const weir_roll *roll);

#endif
