/* Tables as series. An input is a byte that chooses the flags, and then a file whose first column
 * is the target. Its dataset and the file itself must put each row in the same place. */
#include <math.h>
#include <stdlib.h>

#include "ingest/ingest.h"
#include "pipeline/series/timeline.h"
#include "store/view.h"
#include "tests/fuzz/fuzz.h"

enum { UNTIMED, BY_ROW, ONE_PART, TWO_PARTS, THREE_PARTS, BY_INDEX, TIME_CHOICES, GROUPED = 8 };

static void prepare_series(fuzz_seeds *seeds) {
    static const struct {
        uint8_t flags;
        const char *text;
    } files[] = {
        {UNTIMED, "y,day,hr\n1.5,2024-01-30,1\n2,2024-01-30,2\n3,2024-01-31,1\n4,2024-02-01,2\n"
                  "5,2024-02-02,1\n6,2024-02-03,1\n"},
        {BY_ROW, "y\n1.5\nNA\n\n2\n3\n"},
        {BY_ROW | GROUPED, "y,g\n1,a\n0,b\n,a\n2,b\n1,b\n"},
        {ONE_PART, "y,t\n1.5,2024-01-31\n2,2024-04-30\n,2024-02-29\n4,2024-05-31\n"},
        {ONE_PART, "y,t\n1.5,20240104\n2,20240105\n3,20240108\n4,20240109\n5,20240111\n"},
        {ONE_PART | GROUPED, "y,t,g\n1.5,0.1,a\n2,0.2,a\n3,-0.4,b\n4,-0.1,b\n5,0.3,a\n"},
        {ONE_PART, "y,t\n1.5,1700000001\n2,1700000059\n3,1700000122\n4,1700000180\n5,1700000301\n"},
        {TWO_PARTS, "y,year,week\n1.5,2020,52\n2,2020,53\n3,2021,1\n4,2021,3\n"},
        {TWO_PARTS, "y,d,at\n1.5,2024-03-30,18:00\n2,2024-03-30,24:00\n3,2024-03-31,06:00\n"},
        {TWO_PARTS, "y,run,slot\n1.5,1,5\n2,1,15\n3,2,5\n4,3,15\n"},
        {THREE_PARTS, "y,year,month,day\n1.5,2024,Feb,28\n2,2024,Feb,29\n3,2024,Mar,2\n"},
        {BY_INDEX,
         "y,t\n1.5,2024-03-31T00:00+01:00\n2,2024-04-01T00:00+02:00\n3,2024-04-02T00:00+02:00\n"
         "4,2024-04-03T00:00+02:00\n"},
    };
    for (int i = 0; i < WEIR_COUNT(files); i++) {
        fuzz_input *seed = fuzz_new_seed(seeds);
        fuzz_add(seed, &files[i].flags, 1);
        fuzz_add(seed, files[i].text, strlen(files[i].text));
    }
}

static void check_series(const weir_timeline *timeline) {
    weir_error err;
    float *values = malloc(timeline->place_floats * sizeof *values);
    int64_t places = 0;
    for (int i = 0; i < timeline->series_count; i++) {
        const weir_series *series = &timeline->series[i];
        fuzz_require(series->first_place == places && series->first_step >= 0);
        places += series->steps;
        fuzz_require(weir_bit_at(timeline->has_row, series->first_place) &&
                     weir_bit_at(timeline->has_row, places - 1));
        fuzz_require(*weir_timeline_time_text(timeline, series, series->steps + 100000).text);
        fuzz_must(weir_timeline_read(timeline, places - 1, 1, values, &err));
        fuzz_require(!isnan(values[timeline->place_floats - 1]) ==
                     weir_bit_at(timeline->has_target, places - 1));
    }
    fuzz_require(places == timeline->places &&
                 weir_timeline_rows_before(timeline, places) == timeline->rows);
    free(values);
}

static void compare_with_file(const weir_timeline *stored) {
    weir_error err;
    weir_grid grid;
    json_t *json = weir_grid_to_json(stored->grid);
    fuzz_require(weir_grid_from_json(&grid, json));
    json_decref(json);
    const weir_rows_request request = weir_timeline_request(stored->schema, &grid);
    const weir_source_options reading = {0};
    weir_rows *rows = NULL;
    weir_timeline read = {0};
    if (fuzz_accepts(
            weir_source_rows_open(&rows, "input", &request, &reading, &fuzz_context, &err)) &&
        fuzz_accepts(weir_timeline_open_rows(&read, (weir_timeline_input){rows, "input"}, &grid,
                                             &fuzz_context, &err))) {
        check_series(&read);
        /* Without --time, ingest has left out the rows that have no target. */
        if (weir_schema_is_timed(stored->schema))
            fuzz_require(read.places == stored->places &&
                         memcmp(read.has_row, stored->has_row, (read.places + 7) / 8) == 0);
    }
    weir_timeline_close(&read);
    weir_rows_close(rows);
}

static bool attempt_series(const fuzz_input *input) {
    static const char *const times[TIME_CHOICES] = {NULL, "row", "2", "2,3", "2,3,4", "index:2"};
    const uint8_t flags = (uint8_t)input->bytes[0];
    const char *time = times[flags % GROUPED % TIME_CHOICES];
    fuzz_write("input", input->bytes + 1, input->size - (input->size > 0));
    weir_ingest_options options = fuzz_ingest_options();
    options.target = (weir_list){1, {"1"}};
    options.time = (weir_list){time != NULL, {time}};
    options.group = flags & GROUPED ? "g" : NULL;
    weir_error err;
    const weir_source_options reading = {0};
    weir_context context = fuzz_context;
    context.budget_bytes *= 2; /* Narrow tables have many keys to a chunk. */
    const weir_ingest_job job = {
        (const char *[]){"input"}, 1, "dataset", NULL, &reading, &options, &context};
    fuzz_remove("dataset");
    if (!fuzz_accepts(weir_ingest_run(&job, &err))) return false;
    weir_dataset *dataset = NULL;
    weir_timeline timeline = {0};
    fuzz_must(weir_dataset_open(&dataset, "dataset", &err));
    const bool accepted =
        fuzz_accepts(weir_dataset_take_view(&dataset, WEIR_VIEW_AMOUNTS, NULL, &err)) &&
        fuzz_accepts(weir_timeline_open(&timeline, dataset, NULL, &fuzz_context, &err));
    if (accepted) {
        check_series(&timeline);
        compare_with_file(&timeline);
    }
    weir_timeline_close(&timeline);
    weir_dataset_close(dataset);
    return accepted;
}

const fuzz_target fuzz_series = {
    "series", prepare_series, attempt_series,
    ", \n # - 0 00 1 9 NA 1e30 1e-30 .5 24 53 1970-01-01 9999-12-31 0001-01-01 Q4 Dec 202413"};
