#include "pipeline/study/demand.h"

#include "pipeline/run/save.h"
#include "pipeline/study/space.h"

enum { MEMBER_HEAP_BYTES = 16 << 10 }; /* Its settings, and its history's buffer. */

static weir_footprint footprint_of(const weir_plan *counted) {
    weir_footprint footprint;
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++) {
        footprint.arena_bytes[memory] = counted->arenas[memory].used_bytes;
        footprint.other_bytes[memory] =
            weir_plan_bytes(counted, memory) - footprint.arena_bytes[memory];
    }
    return footprint;
}

weir_footprint weir_demand_footprint(weir_demand demand, int nets) {
    weir_footprint footprint = demand.feed;
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++) {
        footprint.arena_bytes[memory] =
            weir_size_add(footprint.arena_bytes[memory],
                          weir_size_multiply(demand.nets.arena_bytes[memory], nets));
        footprint.other_bytes[memory] =
            weir_size_add(footprint.other_bytes[memory],
                          weir_size_multiply(demand.nets.other_bytes[memory], nets));
    }
    return footprint;
}

size_t weir_footprint_bytes(weir_footprint footprint, weir_memory memory) {
    return weir_size_add(footprint.arena_bytes[memory], footprint.other_bytes[memory]);
}

void weir_footprint_widen(weir_footprint *footprint, weir_footprint other) {
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++) {
        footprint->arena_bytes[memory] =
            WEIR_MAX(footprint->arena_bytes[memory], other.arena_bytes[memory]);
        footprint->other_bytes[memory] =
            WEIR_MAX(footprint->other_bytes[memory], other.other_bytes[memory]);
    }
}

static weir_demand count_trainer(weir_trainer *trainer) {
    const weir_learner *learner = trainer->learners;
    weir_plan feed = {.backend = learner->net->config.backend}, nets = feed;
    weir_feed_layout(&trainer->feed, &feed);
    weir_trainer_layout(trainer, &nets);
    size_t heap_bytes = (size_t)trainer->learner_count * MEMBER_HEAP_BYTES + WEIR_THREAD_BYTES +
                        weir_run_save_bytes(trainer->feed.data->schema, &learner->settings->model);
    weir_plan_allow(&nets, WEIR_MEMORY_HOST, heap_bytes, "files", "and their threads");
    return (weir_demand){footprint_of(&feed), footprint_of(&nets), learner->net->config.batch_rows,
                         learner->net->config.slice_rows};
}

weir_status weir_demand_measure(weir_data *data, weir_entrant entrant, int count,
                                weir_demand *measured, weir_error *err) {
    weir_entrant entrants[WEIR_BLOCK_TRIALS];
    for (int i = 0; i < count; i++) entrants[i] = entrant;
    weir_trainer trainer;
    weir_status status = weir_trainer_init(&trainer, data, entrants, count, err);
    if (status == WEIR_OK) *measured = count_trainer(&trainer);
    weir_trainer_close(&trainer);
    return status;
}
