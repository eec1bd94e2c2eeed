/* A study's trials, read for its page. The totals are of all; of very many, an even sample and the
 * leaders are kept to be drawn, so a page's size is bounded. */
#ifndef WEIR_PIPELINE_REPORT_ROLL_H
#define WEIR_PIPELINE_REPORT_ROLL_H

#include "pipeline/study/results.h"

typedef struct weir_roll {
    const char *folder;
    json_t *description; /* study.json */
    const json_t *settings, *varied;
    weir_phrase ranked; /* The key of the score that ranks them. */
    weir_metric metric;
    weir_ranking ranking;
    double peak_bytes, train_seconds, wait_seconds;
    int stride;
    json_t *leaders, *drawn; /* Of records, without their trainings. The winner is drawn last. */
} weir_roll;

/* Close the roll even after a failure. */
weir_status weir_roll_open(weir_roll *roll, const char *folder, weir_error *err);
void weir_roll_close(weir_roll *roll);

#endif
