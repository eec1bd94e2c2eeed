#include "pipeline/series/cache.h"

#include <string.h>

enum { BLOCK_FLOATS = 4 << 10, LEAST_SPARE_STEPS = 256 };

static int block_places(const weir_step_cache *self) {
    return WEIR_MAX(BLOCK_FLOATS / self->timeline->place_floats, 1);
}

static int64_t capacity(const weir_step_cache *self) {
    const int64_t reach = (int64_t)self->before + 1 + self->after;
    return WEIR_MIN(reach + WEIR_MAX(reach / 2, LEAST_SPARE_STEPS), self->timeline->places);
}

void weir_step_cache_layout(weir_step_cache *cache, weir_arena *arena) {
    cache->width = cache->cutter ? cache->cutter->channels : cache->binding->targets;
    cache->first = cache->end = 0;
    cache->steps = weir_arena_take(arena, capacity(cache), cache->width * sizeof(float));
    if (!cache->cutter)
        cache->stored = weir_arena_take(arena, block_places(cache),
                                        cache->timeline->place_floats * sizeof(float));
}

static weir_status read_targets(weir_step_cache *self, int64_t place, int64_t end, float *steps,
                                weir_error *err) {
    const weir_timeline *timeline = self->timeline;
    for (int64_t count = 0; place < end; place += count) {
        count = WEIR_MIN(block_places(self), end - place);
        WEIR_TRY(weir_timeline_read(timeline, place, count, self->stored, err));
        const float *y = self->stored + weir_schema_row_values(timeline->schema);
        for (int64_t left = count; left > 0; left--, y += timeline->place_floats)
            for (int i = 0; i < self->width; i++) *steps++ = y[self->binding->target_sources[i]];
    }
    return WEIR_OK;
}

static float *step_at(const weir_step_cache *self, int64_t place) {
    return self->steps + (place - self->first) * self->width;
}

/* Keeps what it holds from `first` on, and reads the rest. */
static weir_status slide(weir_step_cache *self, int64_t first, int64_t end, weir_error *err) {
    if (first >= self->first && first < self->end)
        memmove(self->steps, step_at(self, first),
                (size_t)(self->end - first) * self->width * sizeof(float));
    else
        self->end = first;
    self->first = first;
    float *steps = step_at(self, self->end);
    WEIR_TRY(self->cutter
                 ? weir_cutter_prepare(self->cutter, self->end, end - self->end, steps, err)
                 : read_targets(self, self->end, end, steps, err));
    self->end = end;
    return WEIR_OK;
}

weir_status weir_step_cache_at(weir_step_cache *cache, int64_t place, int64_t until,
                               const float **step, weir_error *err) {
    const int64_t places = cache->timeline->places, first = WEIR_MAX(place - cache->before, 0);
    if (first < cache->first || WEIR_MIN(place + 1 + cache->after, places) > cache->end) {
        const int64_t end = WEIR_MIN(until + 1 + cache->after, places);
        WEIR_TRY(slide(cache, first, WEIR_MIN(end, first + capacity(cache)), err));
    }
    *step = step_at(cache, place);
    return WEIR_OK;
}
