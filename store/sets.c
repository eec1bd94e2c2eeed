#include "store/sets.h"

#include <stdlib.h>
#include <string.h>

#include "base/grow.h"

const char *weir_set_name(weir_set set) {
    static const char *const names[WEIR_SETS] = {"train", "val", "test"};
    return names[set];
}

static int64_t start_of(const weir_sets *sets, int range) {
    return range > 0 ? sets->ranges[range - 1].end_row : 0;
}

static weir_status push(weir_sets *sets, weir_set set, int64_t end_row, weir_error *err) {
    if (sets->count == 0 || sets->ranges[sets->count - 1].set != set) {
        if (!weir_grow(&sets->ranges, sets->count, sizeof *sets->ranges))
            return weir_fail_memory(err);
        sets->count++;
    }
    sets->ranges[sets->count - 1] = (weir_set_range){set, end_row};
    return WEIR_OK;
}

weir_status weir_sets_add(weir_sets *sets, weir_set set, int64_t first_row, int64_t end_row,
                          weir_error *err) {
    if (set == WEIR_SET_TRAIN || first_row >= end_row) return WEIR_OK;
    if (first_row > start_of(sets, sets->count))
        WEIR_TRY(push(sets, WEIR_SET_TRAIN, first_row, err));
    return push(sets, set, end_row, err);
}

weir_status weir_sets_slice(weir_sets *slice, const weir_sets *sets, int64_t first_row,
                            int64_t rows, weir_error *err) {
    for (int i = 0; i < sets->count; i++)
        WEIR_TRY(weir_sets_add(slice, sets->ranges[i].set,
                               WEIR_MAX(start_of(sets, i) - first_row, 0),
                               WEIR_MIN(sets->ranges[i].end_row - first_row, rows), err));
    return WEIR_OK;
}

void weir_sets_free(weir_sets *sets) {
    free(sets->ranges);
    *sets = (weir_sets){0};
}

weir_set weir_sets_at(const weir_sets *sets, int64_t row) {
    if (row >= start_of(sets, sets->count)) return WEIR_SET_TRAIN;
    int last = 0; /* The last that starts no later. */
    for (int count = sets->count; count > 1; count -= count / 2)
        if (start_of(sets, last + count / 2) <= row) last += count / 2;
    return sets->ranges[last].set;
}

int64_t weir_sets_count(const weir_sets *sets, weir_set set, int64_t rows) {
    int64_t count = set == WEIR_SET_TRAIN ? WEIR_MAX(rows - start_of(sets, sets->count), 0) : 0;
    for (int i = 0; i < sets->count && start_of(sets, i) < rows; i++)
        if (sets->ranges[i].set == set)
            count += WEIR_MIN(sets->ranges[i].end_row, rows) - start_of(sets, i);
    return count;
}

weir_set weir_sets_scored(const weir_sets *sets) {
    weir_set last = WEIR_SET_TRAIN;
    for (int i = 0; i < sets->count; i++) last = WEIR_MAX(last, sets->ranges[i].set);
    return last;
}

json_t *weir_sets_to_json(const weir_sets *sets) {
    json_t *list = json_array();
    for (int i = 0; i < sets->count; i++)
        weir_json_push(&list,
                       json_pack("{ss sI}", "set", weir_set_name(sets->ranges[i].set), "rows",
                                 (json_int_t)(sets->ranges[i].end_row - start_of(sets, i))));
    return list;
}

weir_status weir_sets_from_json(weir_sets *sets, const json_t *json, int64_t rows,
                                weir_error *err) {
    bool valid = !json || json_is_array(json);
    int64_t first_row = 0;
    for (size_t i = 0; valid && i < json_array_size(json); i++) {
        const char *name = weir_json_text_at(json_array_get(json, i), "set");
        int64_t count = json_integer_value(json_object_get(json_array_get(json, i), "rows"));
        weir_set set = WEIR_SET_TRAIN;
        while (name && set < WEIR_SETS && strcmp(name, weir_set_name(set)) != 0) set++;
        valid = name && set < WEIR_SETS && count > 0 && count <= rows - first_row;
        if (!valid) break;
        WEIR_TRY(weir_sets_add(sets, set, first_row, first_row + count, err));
        first_row += count;
    }
    return valid ? WEIR_OK : weir_fail(err, WEIR_ERR_DAMAGED, "\"sets\" is not valid");
}

json_t *weir_sets_describe(const weir_sets *sets, int64_t rows) {
    json_t *json = json_object();
    for (weir_set set = WEIR_SET_TRAIN; set < WEIR_SETS; set++)
        weir_json_put(&json, weir_set_name(set), json_integer(weir_sets_count(sets, set, rows)));
    return json;
}
