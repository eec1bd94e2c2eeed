/* A lone training's loop: it reports, saves at intervals, and stops when it is asked to. Every rank
 * takes each of those turns at the same slot. */
#ifndef WEIR_PIPELINE_LOOP_H
#define WEIR_PIPELINE_LOOP_H

#include "pipeline/fit/distributed.h"
#include "pipeline/train/folder.h"

typedef struct weir_loop {
    weir_trainer *trainer;
    weir_company *company;
    weir_run_folder *folder; /* Its output is NULL where nothing is written. */
    size_t planned_bytes;
    double reported_seconds, saved_seconds;
} weir_loop;

weir_status weir_loop_run(weir_loop *self, weir_error *err);

#endif
