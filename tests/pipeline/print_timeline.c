/* For test_timeline.py: prints the timeline of a dataset as JSON. Given a second path, it prints
 * that input's instead, read as for prediction, on the dataset's grid after a trip through JSON.
 * The values of all places go to the file "values", and those of the input's rows to "places". */
#include <stdlib.h>

#include "base/file.h"
#include "ingest/ingest.h"
#include "pipeline/series/timeline.h"
#include "store/view.h"

enum { PLACES_AT_ONCE = 37, MOST_LISTED = 5000 };

static json_t *series_to_json(const weir_timeline *timeline, const weir_series *series) {
    json_t *times = json_array(), *days = json_array(), *bits = json_array();
    for (int64_t step = 0; timeline->places <= MOST_LISTED && step < series->steps + 2; step++) {
        const int64_t place = series->first_place + step;
        weir_json_push(&times, json_string(weir_timeline_time_text(timeline, series, step).text));
        if (weir_grid_has_calendar(timeline->grid))
            weir_json_push(&days, json_real(weir_timeline_days(timeline, series, step)));
        if (step < series->steps && weir_timeline_series_at(timeline, place) == series)
            weir_json_push(&bits, json_integer(weir_bit_at(timeline->has_row, place) +
                                               weir_bit_at(timeline->has_target, place)));
    }
    return json_pack(
        "{ss sI sI sI so so so}", "name", weir_timeline_series_name(timeline, series).text,
        "first_place", (json_int_t)series->first_place, "steps", (json_int_t)series->steps,
        "first_step", (json_int_t)series->first_step, "times", times, "days", days, "bits", bits);
}

static weir_status write_places(const weir_timeline *timeline, bool has_input, weir_error *err) {
    float *values = malloc(sizeof(float) * PLACES_AT_ONCE * timeline->place_floats);
    FILE *file = fopen("values", "wbe"), *places = fopen("places", "wbe");
    weir_status status = values && file && places ? WEIR_OK : weir_fail_memory(err);
    for (int64_t at = 0; status == WEIR_OK && at < timeline->places; at += PLACES_AT_ONCE) {
        const int64_t count = WEIR_MIN(PLACES_AT_ONCE, timeline->places - at);
        status = weir_timeline_read(timeline, at, count, values, err);
        fwrite(values, sizeof(float) * timeline->place_floats, (size_t)count, file);
    }
    for (int64_t row = 0; status == WEIR_OK && has_input && row < timeline->input_rows;
         row += PLACES_AT_ONCE) {
        const int64_t count = WEIR_MIN(PLACES_AT_ONCE, timeline->input_rows - row);
        int64_t found[PLACES_AT_ONCE];
        status = weir_timeline_places(timeline, row, count, found, err);
        fwrite(found, sizeof *found, (size_t)count, places);
    }
    if (file) fclose(file);
    if (places) fclose(places);
    free(values);
    return status;
}

static void print(const weir_timeline *timeline) {
    json_t *series = json_array(), *orders = json_array();
    for (int i = 0; i < WEIR_MIN(timeline->series_count, MOST_LISTED); i++)
        weir_json_push(&series, series_to_json(timeline, &timeline->series[i]));
    for (int i = 0; i < timeline->schema->shape[0]; i++)
        if (timeline->orders[i])
            weir_json_push(&orders, json_string(timeline->schema->features[i].name));
    json_t *json = json_pack("{ss si si so so}", "grid", weir_grid_text(timeline->grid).text,
                             "width", timeline->place_floats, "series_count",
                             timeline->series_count, "orders", orders, "series", series);
    json_dumpf(json, stdout, JSON_COMPACT);
    json_decref(json);
}

typedef struct opened {
    weir_context context;
    weir_source_options reading;
    weir_dataset *dataset;
    weir_rows *rows;
    weir_timeline timeline;
} opened;

static weir_status open_input(opened *self, const char *path, weir_error *err) {
    weir_grid grid;
    json_t *json = weir_grid_to_json(self->timeline.grid);
    const bool is_valid = weir_grid_from_json(&grid, json);
    json_decref(json);
    if (!is_valid) return weir_fail(err, WEIR_ERR_DAMAGED, "the grid does not read back");
    weir_timeline_close(&self->timeline);
    const weir_rows_request request = weir_timeline_request(&self->dataset->info.schema, &grid);
    WEIR_TRY(weir_path_is_folder(path)
                 ? weir_dataset_rows_open(&self->rows, path, &request, err)
                 : weir_source_rows_open(&self->rows, path, &request, &self->reading,
                                         &self->context, err));
    return weir_timeline_open_rows(&self->timeline, (weir_timeline_input){self->rows, path}, &grid,
                                   &self->context, err);
}

static weir_status run(opened *self, const char *path, const char *input, weir_error *err) {
    WEIR_TRY(weir_dataset_open(&self->dataset, path, err));
    WEIR_TRY(weir_dataset_take_view(&self->dataset, WEIR_VIEW_AMOUNTS, NULL, err));
    WEIR_TRY(weir_timeline_open(&self->timeline, self->dataset, NULL, &self->context, err));
    if (input) WEIR_TRY(open_input(self, input, err));
    print(&self->timeline);
    return write_places(&self->timeline, input != NULL, err);
}

int main(int count, char **words) {
    const char *budget = getenv("BUDGET_BYTES");
    opened self = {.context.budget_bytes = budget ? strtoll(budget, NULL, 10) : 0};
    weir_error err;
    const weir_status status = count > 1 ? run(&self, words[1], words[2], &err) : WEIR_OK;
    if (status != WEIR_OK) fprintf(stderr, "%s\n", err.message);
    weir_timeline_close(&self.timeline);
    weir_rows_close(self.rows);
    weir_dataset_close(self.dataset);
    return status != WEIR_OK;
}
