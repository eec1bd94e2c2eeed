/* A run or a study as one HTML page. */
#ifndef WEIR_PIPELINE_REPORT_REPORT_H
#define WEIR_PIPELINE_REPORT_REPORT_H

#include "base/error.h"

/* WEIR_ERR_INPUT unless `folder` holds something to report on. */
weir_status weir_report_check(const char *folder, weir_error *err);
weir_status weir_report_write(FILE *page, const char *folder, weir_error *err);

/* The body of a study's page. The study need not be finished. */
weir_status weir_report_study(FILE *page, const char *folder, weir_error *err);

#endif
