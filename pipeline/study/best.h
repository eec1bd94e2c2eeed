/* Writing a study's best/: the winning trial as a run or, with folds, a run for each and their
 * out-of-fold predictions. Of several repeats it holds the one that scored best. An ensemble has
 * that for each of its trials. */
#ifndef WEIR_PIPELINE_STUDY_BEST_H
#define WEIR_PIPELINE_STUDY_BEST_H

#include "pipeline/study/scheduler.h"

/* Writes it from the winner's checkpoints, training again whatever is missing, unless it is there
 * already. The workers must be idle. */
weir_status weir_best_write(weir_study study, weir_error *err);

#endif
