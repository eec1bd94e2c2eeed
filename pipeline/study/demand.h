/* The memory that a study's trainings take, counted by laying them out. */
#ifndef WEIR_PIPELINE_STUDY_DEMAND_H
#define WEIR_PIPELINE_STUDY_DEMAND_H

#include "pipeline/fit/session.h"

/* What an arena holds, and what comes on top of it. */
typedef struct weir_footprint {
    size_t arena_bytes[WEIR_MEMORY_KINDS], other_bytes[WEIR_MEMORY_KINDS];
} weir_footprint;

size_t weir_footprint_bytes(weir_footprint footprint, weir_memory memory);
/* Raises each figure to the other's. */
void weir_footprint_widen(weir_footprint *footprint, weir_footprint other);

typedef struct weir_demand {
    weir_footprint feed, nets;
    int batch_rows, slice_rows;
} weir_demand;

/* Of `count` trainings like this one, fused. */
weir_status weir_demand_measure(weir_data *data, weir_entrant entrant, int count,
                                weir_demand *measured, weir_error *err);
/* Of a lane that has its feed, and its nets `nets` times. */
weir_footprint weir_demand_footprint(weir_demand demand, int nets);

#endif
