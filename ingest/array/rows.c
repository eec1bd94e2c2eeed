/* An array straight to a model. Images of 0..1 or 0..255 are brought to the white that the
 * model was trained on; the first telling values decide, and later ones must agree. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/context.h"
#include "ingest/array/array.h"
#include "ingest/array/labels.h"
#include "ingest/array/range.h"

enum { FAR_BEYOND_ONE = 8 };

typedef struct array_rows {
    weir_rows rows;
    weir_npz_chooser chooser;
    weir_input input, labels_input;
    weir_schema schema; /* A view of the model's. */
    int white;          /* Likewise. */
    weir_array_file array;
    weir_labels labels;
    weir_array_marks marks;
    int batch_rows;
    float *x;
    weir_glimpse glimpse;
    bool is_settled; /* The glimpse is final. */
} array_rows;

static void settle(array_rows *self) {
    const char *name = self->input.name;
    self->is_settled = true;
    int white = weir_white_beside(self->glimpse.white, self->array.element, self->white);
    if (white == 0)
        weir_notice(self->chooser.context,
                    "%s is neither 0..1 nor 0..255, and is taken as it is, though the model was "
                    "trained on 0..%d",
                    name, self->white);
    else if (weir_glimpse_factor(self->glimpse, self->array.element, self->white) != 1)
        weir_notice(self->chooser.context, "%s runs to %d, and is scaled to the model's %d", name,
                    white, self->white);
}

static weir_status match_white(array_rows *self, weir_range range, size_t count, weir_error *err) {
    if (!self->is_settled) { /* A pipe cannot be read ahead. */
        self->glimpse = weir_glimpse_of(self->x, count);
        if (self->glimpse.is_telling) settle(self);
    }
    weir_element element = self->array.element;
    if (weir_white_beside(self->glimpse.white, element, self->white) == 1 &&
        range.high > FAR_BEYOND_ONE)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s starts with values of 0..1 but later goes higher; ingest it with "
                         "--like, and use that dataset",
                         self->input.name);
    weir_values_multiply(self->x, count, weir_glimpse_factor(self->glimpse, element, self->white),
                         element);
    return WEIR_OK;
}

static weir_status read_rows(weir_rows *rows, weir_row_block *block, weir_error *err) {
    array_rows *self = (array_rows *)rows;
    weir_array_file *array = &self->array;
    int count = weir_array_rows_left(array, self->batch_rows), width = array->row_values;
    *block = (weir_row_block){0};
    if (count == 0)
        return weir_labels_check(&self->labels, &self->marks.real, &(weir_sentinels){0}, err);
    WEIR_TRY(weir_array_read(array, self->schema.offsets, self->x, count, err));
    weir_array_mask(&self->schema, self->x, count);
    weir_range range = WEIR_EMPTY_RANGE;
    bool allows_nan = weir_schema_imputes(&self->schema);
    for (int row = 0; row < count; row++) {
        const char *fault =
            weir_range_add(&range, self->x + (size_t)row * width, width, allows_nan);
        if (fault)
            return weir_fail(err, WEIR_ERR_INPUT, "%s, row %" PRId64 ": %s; mend it",
                             self->input.name, rows->done + row + 1, fault);
    }
    if (self->white) WEIR_TRY(match_white(self, range, (size_t)count * width, err));
    if (self->labels.y) WEIR_TRY(weir_labels_read(&self->labels, count, err));
    rows->done = array->done_rows;
    *block = (weir_row_block){count, self->x, self->labels.y};
    return WEIR_OK;
}

static void close_rows(weir_rows *rows) {
    array_rows *self = (array_rows *)rows;
    weir_labels_close(&self->labels);
    weir_array_close(&self->array);
    weir_input_close(&self->labels_input);
    weir_input_close(&self->input);
    weir_dictionary_free(&self->chooser.paths);
    free(self->x);
    free(self);
}

static weir_status open_labels(array_rows *self, const char *path,
                               const weir_source_options *reading, weir_error *err) {
    if (!path)
        return weir_fail(err, WEIR_ERR_USAGE, "%s holds no labels; name them with --labels",
                         self->input.name);
    self->labels_input = weir_input_named(path, reading, NULL);
    self->labels =
        (weir_labels){.array.given = &self->marks.missing, .schema = &self->schema, .fixed = true};
    WEIR_TRY(weir_npz_choose_labels(&self->chooser, &self->labels_input, err));
    WEIR_TRY(weir_labels_start(&self->labels, &self->labels_input, self->array.rows, err));
    self->batch_rows = WEIR_MIN(self->batch_rows, self->labels.array.batch_rows);
    return WEIR_OK;
}

static weir_status open_arrays(array_rows *self, bool with_labels,
                               const weir_source_options *reading, weir_error *err) {
    const char *labels = reading->labels;
    WEIR_TRY(weir_array_marks_read(&self->marks, reading, &self->schema, err));
    self->array.given = &self->marks.missing;
    WEIR_TRY(weir_npz_choose_rows(&self->chooser, &self->input, with_labels ? &labels : NULL, err));
    WEIR_TRY(weir_array_open(&self->array, &self->input, err));
    WEIR_TRY(weir_array_check_rows(&self->array, &self->schema, "the model's", err));
    if (self->array.channels_first) weir_array_tell_axes(&self->array, self->chooser.context);
    self->batch_rows = self->array.batch_rows;
    if (with_labels) WEIR_TRY(open_labels(self, labels, reading, err));
    size_t x_bytes = (size_t)self->batch_rows * self->array.row_values * sizeof(float);
    self->rows.total = self->array.rows;
    self->rows.growth_bytes =
        x_bytes + weir_array_bytes(&self->array) + weir_labels_bytes(&self->labels);
    self->x = malloc(x_bytes);
    if (!self->x) return weir_fail_memory(err);
    if (!self->white || !weir_input_can_restart(&self->input)) return WEIR_OK;
    WEIR_TRY(weir_array_glimpse(&self->array, self->x, self->batch_rows, &self->glimpse, err));
    settle(self);
    return WEIR_OK;
}

weir_status weir_array_rows_open(weir_rows **rows, weir_input *input,
                                 const weir_rows_request *request,
                                 const weir_source_options *reading, const weir_context *context,
                                 weir_error *err) {
    array_rows *self = calloc(1, sizeof *self);
    if (!self) return weir_fail_memory(err);
    *rows = &self->rows;
    self->rows = (weir_rows){
        .schema = request->like, .unit = "rows", .read = read_rows, .close = close_rows};
    self->chooser.context = context;
    self->input = weir_input_move(input);
    self->schema = *request->like;
    self->white = weir_schema_white(request->like);
    if (request->keep && request->keep->count > 0)
        return weir_fail(err, WEIR_ERR_USAGE, "--keep is for tables, and %s is an array",
                         self->input.name);
    return open_arrays(self, request->targets, reading, err);
}
