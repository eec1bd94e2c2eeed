/* Writing a study's best/. Of several repeats it holds the one that scored best. */
#ifndef WEIR_PIPELINE_STUDY_BEST_H
#define WEIR_PIPELINE_STUDY_BEST_H

#include "pipeline/study/crew.h"

/* Writes it from the winner's checkpoints, training again whatever is missing, unless it is there
 * already. `winner` is that trial's record. The crew must be idle. */
weir_status weir_winner_write(weir_crew *crew, const json_t *winner, weir_error *err);

#endif
