#include "pipeline/fit/examples.h"

#include <stdlib.h>

#include "pipeline/png.h"
#include "pipeline/run/run.h"
#include "pipeline/score/mistakes.h"
#include "store/cursor.h"

enum { MOST_PICTURES = 16, MOST_SIDE = 128, COLOURS = 3, NO_CLASS = -1 };

struct weir_examples {
    const weir_feed *feed;
    weir_mistakes mistakes;
    weir_mistake items[MOST_PICTURES];
    int64_t next_row;
    int height, width; /* Of a picture. */
    int16_t masks[];   /* For each slot, the true classes of those pixels and then the predicted. */
};

static const weir_data_source *validated(const weir_data *data) {
    return weir_data_has_val(data) ? &data->val : &data->main;
}

static int shrunk(const weir_schema *schema, int axis) {
    const int longer = WEIR_MAX(schema->shape[0], schema->shape[1]);
    return longer <= MOST_SIDE ? schema->shape[axis]
                               : WEIR_MAX(schema->shape[axis] * MOST_SIDE / longer, 1);
}

/* A picture is held as a PNG, as text in the JSON, and in the dump of that, which grows by
 * doubling. */
size_t weir_examples_bytes(const weir_data *data) {
    enum { BYTES_PER_PIXEL = 20 };
    const weir_schema *schema = data->schema;
    if (data->format == 1 || schema->rank != 3 || !weir_mistakes_suit(schema) ||
        (schema->kind != WEIR_ROWS_IMAGE && weir_white_of(schema) == 0))
        return 0;
    return WEIR_PNG_BYTES + weir_dataset_cursor_bytes(validated(data)->window.dataset) +
           (size_t)MOST_PICTURES * BYTES_PER_PIXEL * shrunk(schema, 0) * shrunk(schema, 1);
}

weir_status weir_examples_open(weir_examples **examples, const weir_feed *feed,
                               const weir_link *link, weir_error *err) {
    const weir_schema *schema = feed->data->schema;
    *examples = NULL;
    if (weir_examples_bytes(feed->data) == 0) return WEIR_OK;
    const bool has_masks = weir_schema_has_masks(schema);
    const int height = shrunk(schema, 0), width = shrunk(schema, 1);
    weir_examples *self = *examples = calloc(
        1, sizeof *self + (has_masks ? MOST_PICTURES * sizeof *self->masks * height * width : 0));
    if (!self) return weir_fail_memory(err);
    self->feed = feed;
    self->mistakes = (weir_mistakes){schema, link, self->items, MOST_PICTURES >> has_masks};
    self->height = height;
    self->width = width;
    return WEIR_OK;
}

void weir_examples_close(weir_examples *examples) { free(examples); }

static int16_t *mask_of(weir_examples *self, const weir_mistake *mistake, bool is_predicted) {
    return self->masks + (size_t)(2 * mistake->slot + is_predicted) * self->height * self->width;
}

void weir_examples_add(weir_examples *self, const float *outputs, const float *targets) {
    if (!self) return;
    const weir_schema *schema = self->mistakes.schema;
    while (!weir_data_has_val(self->feed->data) &&
           weir_split_side_of(&self->feed->split, self->next_row) != WEIR_SIDE_VALIDATION)
        self->next_row++;
    const weir_mistake *mistake =
        weir_mistakes_add(&self->mistakes, self->next_row++, outputs, targets);
    if (!mistake || !weir_schema_has_masks(schema)) return;
    const weir_link *link = self->mistakes.link;
    for (int i = 0; i < self->height * self->width; i++) {
        const size_t y = (2 * (size_t)(i / self->width) + 1) * schema->mask_height / self->height /
                         2,
                     x = (2 * (size_t)(i % self->width) + 1) * schema->mask_width / self->width / 2;
        const size_t pixel = y * schema->mask_width + x;
        mask_of(self, mistake, false)[i] =
            (int16_t)(isnan(targets[pixel]) ? NO_CLASS : (int)targets[pixel]);
        mask_of(self, mistake, true)[i] =
            (int16_t)weir_link_choose_class(link, outputs + pixel * link->scaling->classes);
    }
}

typedef struct picture {
    const weir_examples *examples;
    const float *x;
    float black, white;
    const int16_t *mask; /* May be NULL. */
} picture;

/* The mean of the stored pixels that one of the picture's covers. */
static double shade_of(const picture *of, int y, int x, int channel) {
    const int *shape = of->examples->mistakes.schema->shape;
    const int height = of->examples->height, width = of->examples->width;
    weir_moments values = {0};
    for (size_t row = (size_t)y * shape[0] / height; row < (size_t)(y + 1) * shape[0] / height;
         row++)
        for (size_t at = (size_t)x * shape[1] / width; at < (size_t)(x + 1) * shape[1] / width;
             at++)
            weir_moments_add(&values, of->x[(row * shape[1] + at) * shape[2] + channel]);
    return fmin(fmax((weir_moments_mean(&values) - of->black) / (of->white - of->black), 0), 1);
}

static void fill_row(const void *user, int y, uint8_t *row) {
    const picture *of = user;
    const bool is_grey = of->examples->mistakes.schema->shape[2] < COLOURS;
    for (int x = 0; x < of->examples->width; x++)
        for (int i = 0; i < COLOURS; i++) {
            const int class = of->mask ? of->mask[y * of->examples->width + x] : NO_CLASS;
            const double shade = 255 * shade_of(of, y, x, is_grey ? 0 : i);
            const unsigned tint =
                class > 0 ? weir_mask_tint(class) >> 8 * (COLOURS - 1 - i) & 255 : 0;
            *row++ = (uint8_t)lround(class > 0 ? 0.4 * shade + 0.6 * tint : shade);
        }
}

static json_t *to_base64(const uint8_t *bytes, size_t count) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *text = calloc(count / 3 + 2, 4), *end = text;
    for (size_t at = 0; text && at < count; at += 3) {
        unsigned bits = 0;
        for (size_t i = 0; i < 3; i++) bits = bits << 8 | (at + i < count ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            *end++ = (char)(at + i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=');
    }
    json_t *json = json_string(text);
    free(text);
    return json;
}

static json_t *draw(const picture *of) {
    char *bytes = NULL;
    size_t count = 0;
    weir_error unused; /* Only memory can run out. */
    FILE *stream = open_memstream(&bytes, &count);
    if (!stream) return NULL;
    const weir_png png = {of->examples->width, of->examples->height, COLOURS, fill_row, of};
    const bool written = weir_png_write(png, stream, "a picture", &unused) == WEIR_OK;
    json_t *json =
        fclose(stream) == 0 && written && bytes ? to_base64((uint8_t *)bytes, count) : NULL;
    free(bytes);
    return json;
}

/* Measurements have no white, so each picture is shown from its own least value to its greatest. */
static json_t *draw_all(weir_examples *self, const weir_mistake *mistake, const float *x) {
    const weir_schema *schema = self->mistakes.schema;
    picture of = {self, x, 0, (float)weir_white_of(schema)};
    if (of.white == 0) {
        of = (picture){self, x, INFINITY, -INFINITY};
        for (int i = 0; i < weir_schema_row_values(schema); i++)
            of.black = fminf(of.black, x[i]), of.white = fmaxf(of.white, x[i]);
    }
    json_t *pictures = json_array();
    for (int i = 0; i <= weir_schema_has_masks(schema); i++) {
        if (weir_schema_has_masks(schema)) of.mask = mask_of(self, mistake, i == 1);
        weir_json_push(&pictures, draw(&of));
    }
    return pictures;
}

/* Leaves the cursor at the row's chunk. */
static weir_status seek(weir_dataset_cursor *cursor, int64_t row, int *within, weir_error *err) {
    cursor->next_chunk = row / weir_dataset_info_of(cursor->dataset)->chunk_rows;
    weir_chunk_extent extent = weir_dataset_chunk_extent(cursor->dataset, cursor->next_chunk);
    while (extent.first_row + extent.rows <= row)
        extent = weir_dataset_chunk_extent(cursor->dataset, ++cursor->next_chunk);
    *within = (int)(row - extent.first_row);
    return weir_dataset_cursor_next(cursor, err);
}

static weir_status illustrate(weir_examples *self, json_t *list, weir_dataset_cursor *cursor,
                              weir_error *err) {
    const size_t values = (size_t)weir_schema_row_values(self->mistakes.schema);
    for (int i = 0, row = 0; i < self->mistakes.count; i++) {
        WEIR_TRY(seek(cursor, self->items[i].row, &row, err));
        json_t *json = json_array_get(list, i);
        const char *name = weir_dataset_cursor_name(cursor, row);
        if ((name && json_object_set_new(json, "file", weir_json_text(name)) != 0) ||
            json_object_set_new(json, "size", weir_json_number(self->items[i].size)) != 0 ||
            json_object_set_new(json, "pictures",
                                draw_all(self, &self->items[i], cursor->chunk.x + row * values)) !=
                0)
            return weir_fail_memory(err);
    }
    return WEIR_OK;
}

weir_status weir_examples_save(weir_examples *self, const char *folder, weir_error *err) {
    if (!self) return WEIR_OK;
    json_t *json = json_pack("{si so}", "format", WEIR_RUN_FORMAT, "examples",
                             weir_mistakes_to_json(&self->mistakes));
    weir_dataset_cursor cursor = {0};
    weir_status status =
        json ? weir_dataset_cursor_open(&cursor, validated(self->feed->data)->window.dataset, err)
             : weir_fail_memory(err);
    if (status == WEIR_OK)
        status = illustrate(self, json_object_get(json, "examples"), &cursor, err);
    if (status == WEIR_OK)
        status = weir_json_save(weir_path_of("%s/" WEIR_EXAMPLES_FILE, folder).text, json, err);
    weir_dataset_cursor_close(&cursor);
    json_decref(json);
    return status;
}
