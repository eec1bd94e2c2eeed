#include "pipeline/fit/duration.h"

#include <math.h>

enum { LEAST_EPOCHS = 10, FORMAT_1_EPOCHS = 10 };

static int64_t rows_of(const weir_data *data) {
    return weir_manifest_rows_in(&data->main.window.dataset->manifest, WEIR_SET_TRAIN);
}

static double steps_per_epoch(const weir_data *data, int batch_rows) {
    return (double)weir_divide_up(rows_of(data), batch_rows);
}

/* Many epochs are cheap only while the data is small: 250 photos are as much work as millions of a
 * table's rows. So the epochs may read `most_values` values in all. */
static int affordable(const weir_data *data, double epochs, double most_values) {
    double values = (double)rows_of(data) * weir_schema_row_values(data->schema);
    return (int)ceil(fmax(LEAST_EPOCHS, fmin(epochs, most_values / values)));
}

/* A fixed number of epochs stops a tiny table within a few dozen steps, and a fixed number of steps
 * stops a large one at its first bad epoch. The square root lies between the two. */
int weir_duration_patience(const weir_data *data, const weir_train_options *options) {
    int epochs = affordable(data, 500 / sqrt(steps_per_epoch(data, options->batch)), 0x1p27);
    /* A lower rate, and --patience, must get their turn first. */
    if (options->schedule == WEIR_SCHEDULE_PLATEAU)
        epochs = WEIR_MAX(epochs, 2 * WEIR_PLATEAU_EPOCHS);
    return (int)fmin(INT_MAX, fmax(epochs, 3.0 * options->patience));
}

int weir_duration_epochs(const weir_data *data, int batch_rows, bool validates, bool needs_total) {
    if (data->format == 1) return FORMAT_1_EPOCHS;
    if (validates && !needs_total) return WEIR_UNLIMITED_EPOCHS;
    double steps = steps_per_epoch(data, batch_rows);
    /* Too many epochs cost only time where the best is kept, but otherwise they overfit. */
    double epochs = validates ? 4000 / sqrt(steps) : fmin(fmax(100, 1e3 / steps), 1e5 / steps);
    return affordable(data, epochs, 0x1p30);
}

weir_status weir_duration_check(int begun, int most_epochs, weir_error *err) {
    if (begun <= most_epochs) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_EXISTS, "it has gone on to epoch %d, past --epochs %d", begun,
                     most_epochs);
}
