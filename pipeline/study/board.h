/* The standing of a study's finished trials: counts, leaders and trials.csv. It takes the same
 * memory for any number of trials. */
#ifndef WEIR_PIPELINE_STUDY_BOARD_H
#define WEIR_PIPELINE_STUDY_BOARD_H

#include "pipeline/study/folder.h"
#include "pipeline/study/results.h"

enum { WEIR_MOST_LEADERS = 10 };

typedef struct weir_leader {
    int trial;
    double cost;
} weir_leader;

/* For qsort: the better first and, of two that tie, the earlier. */
int weir_leaders_compare(const void *left, const void *right);

/* Only a trial that is done can lead. */
typedef struct weir_board {
    int finished, counts[WEIR_TRIAL_STATES];
    weir_leader leaders[WEIR_MOST_LEADERS];
    int leader_count;
} weir_board;

void weir_board_add(weir_board *board, const json_t *record, weir_metric metric);
/* Reads every trial's file, and writes trials.csv. */
weir_status weir_board_rebuild(weir_board *board, const weir_ledger *ledger, weir_error *err);

/* -1 while no trial is done. */
static inline int weir_board_winner(const weir_board *board) {
    return board->leader_count > 0 ? board->leaders[0].trial : -1;
}

#endif
