/* Images straight to a model, in its frame. Labels are sought only if the targets are wanted. */
#include <stdlib.h>
#include <string.h>

#include "ingest/image/image.h"
#include "ingest/image/masks.h"
#include "store/selection.h"

enum {
    MOST_BLOCK_ROWS = 256,
    BLOCK_VALUES = 1 << 19,
    MOST_WORKERS = 8,
    WORKERS_SHARE = 8, /* Further workers may take an eighth of the budget. */
};

static const char *const kept_names[] = {"file"};

typedef struct image_rows {
    weir_rows rows;
    weir_input input;
    weir_budget budget;
    weir_album album;
    weir_image_labels labels; /* Its schema is the rows'. */
    weir_image_stream stream;
    weir_input masks_input;
    weir_masks masks;
    weir_pool *pool;
    bool ended;
    int block_rows;
    float *x, *y;
    const char *names[MOST_BLOCK_ROWS];
    weir_image_place placements[MOST_BLOCK_ROWS];
} image_rows;

static weir_status read_rows(weir_rows *rows, weir_row_block *block, weir_error *err) {
    image_rows *self = (image_rows *)rows;
    size_t values = weir_frame_values(&self->stream.frame),
           targets = weir_schema_target_values(rows->schema);
    const bool has_masks = weir_masks_are_given(&self->masks);
    *block = (weir_row_block){0, self->x, targets ? self->y : NULL, self->names,
                              .placements = self->placements};
    while (!self->ended && block->rows < self->block_rows) {
        weir_image image;
        WEIR_TRY(weir_image_stream_next(&self->stream, &image, err));
        self->ended = !image.file;
        if (has_masks && !self->ended)
            WEIR_TRY(weir_masks_next(
                &self->masks, image.x ? &self->labels.schema.targets->categories : NULL, err));
        if (self->ended || !image.x) continue;
        memcpy(self->x + block->rows * values, image.x, values * sizeof(float));
        if (targets)
            memcpy(self->y + block->rows * targets,
                   has_masks ? self->masks.y : weir_image_labels_of(&self->labels, image.file),
                   targets * sizeof(float));
        self->placements[block->rows] =
            weir_resizer_placement(&image.file->header.raster, &self->stream.frame);
        self->names[block->rows++] = image.file->name;
    }
    rows->done = self->stream.taken;
    return WEIR_OK;
}

static void close_rows(weir_rows *rows) {
    image_rows *self = (image_rows *)rows;
    weir_image_stream_close(&self->stream);
    weir_masks_close(&self->masks);
    weir_input_close(&self->masks_input);
    weir_pool_close(self->pool);
    weir_image_labels_free(&self->labels);
    weir_album_free(&self->album);
    weir_input_close(&self->input);
    free(self->x);
    free(self->y);
    free(self);
}

static weir_status choose_kept(image_rows *self, const weir_list *keep, weir_error *err) {
    const weir_column_names among = {kept_names, WEIR_COUNT(kept_names), self->input.name};
    weir_selection kept;
    weir_status status = weir_selection_parse(&kept, keep, "keep", &among, err);
    free(kept.columns);
    self->rows.kept_count = keep ? kept.count : 1;
    self->rows.kept_names = kept_names;
    return status;
}

static weir_status read_table(image_rows *self, const weir_source_options *reading,
                              weir_error *err) {
    weir_input table = weir_input_named(reading->labels, reading, NULL);
    table.spool_folder = weir_input_scratch_folder(&table); /* It is read more than once. */
    weir_status status = weir_image_labels_from_table(&self->labels, &table, reading,
                                                      &(weir_ingest_options){0}, err);
    weir_input_close(&table);
    return status;
}

static weir_status find_labels(image_rows *self, const weir_source_options *reading,
                               weir_error *err) {
    if (weir_schema_has_masks(self->labels.like) != (reading->masks != NULL))
        return weir_fail(err, WEIR_ERR_USAGE, "%s",
                         reading->masks
                             ? "the model predicts no masks; leave out --masks"
                             : "the model predicts masks; give the true ones with --masks");
    if (reading->masks) {
        self->masks_input = weir_input_named(reading->masks, reading, NULL);
        self->masks_input.holds_masks = true;
        return weir_masks_match(&self->masks, &self->masks_input, &self->labels, err);
    }
    self->labels.wants_tags = self->labels.like->has_labels;
    if (reading->labels) return read_table(self, reading, err);
    if (self->labels.wants_tags)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "the model predicts tags; give the true ones with --labels");
    WEIR_TRY(weir_image_labels_from_folders(&self->labels, err));
    if (self->labels.y) return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "%s has no labels; give a folder that has a folder for each class, or --labels",
        self->input.name);
}

static weir_status start(image_rows *self, const weir_context *context, weir_error *err) {
    weir_image_stream *stream = &self->stream;
    size_t values = weir_frame_values(&stream->frame),
           targets = weir_schema_target_values(self->rows.schema);
    self->block_rows = (int)WEIR_MAX(1, WEIR_MIN(MOST_BLOCK_ROWS, BLOCK_VALUES / values));
    size_t block_bytes = self->block_rows * (values + targets) * sizeof(float);
    WEIR_TRY(weir_image_stream_plan(stream, block_bytes, err));
    if (weir_masks_are_given(&self->masks)) WEIR_TRY(weir_masks_plan(&self->masks, stream, err));
    size_t worker_bytes = stream->worker_bytes + WEIR_THREAD_BYTES;
    int workers = WEIR_MIN(weir_host_threads(context), MOST_WORKERS);
    workers =
        (int)WEIR_MIN((size_t)workers, 1 + self->budget.limit.bytes / WORKERS_SHARE / worker_bytes);
    self->rows.total = self->album.count;
    self->rows.growth_bytes = block_bytes + stream->shared_bytes + workers * worker_bytes;
    self->x = malloc(self->block_rows * values * sizeof(float));
    self->y = malloc((self->block_rows * targets + 1) * sizeof(float));
    if (!self->x || !self->y) return weir_fail_memory(err);
    WEIR_TRY(weir_pool_open(&self->pool, workers, err));
    if (weir_masks_are_given(&self->masks))
        WEIR_TRY(weir_masks_open(&self->masks, &self->labels, false, self->pool, err));
    return weir_image_stream_open(stream, self->pool, err);
}

weir_status weir_image_rows_open(weir_rows **rows, weir_input *input,
                                 const weir_rows_request *request,
                                 const weir_source_options *reading, const weir_context *context,
                                 weir_error *err) {
    image_rows *self = calloc(1, sizeof *self);
    if (!self) return weir_fail_memory(err);
    *rows = &self->rows;
    self->rows =
        (weir_rows){&self->labels.schema, .unit = "rows", .read = read_rows, .close = close_rows};
    self->input = weir_input_move(input);
    self->budget = weir_budget_of(context);
    self->album = (weir_album){&self->input, 1, &self->budget, context};
    self->labels = (weir_image_labels){&self->album, request->like, request->like->task};
    self->stream = (weir_image_stream){&self->album, .skip_bad = reading->skip_bad};
    weir_frame *frame = &self->stream.frame;
    WEIR_TRY(choose_kept(self, request->keep, err));
    WEIR_TRY(weir_frame_follow(frame, request->like, "the model", err));
    WEIR_TRY(weir_album_list(&self->album, err));
    WEIR_TRY(weir_album_survey(&self->album, err));
    if (request->targets) {
        WEIR_TRY(find_labels(self, reading, err));
        self->rows.set = weir_album_keep_scored_set(&self->album);
    }
    WEIR_TRY(weir_frame_settle(frame, &self->album, request->like, err));
    WEIR_TRY(weir_frame_describe(frame, request->like, &self->labels.schema, err));
    if (weir_masks_are_given(&self->masks))
        WEIR_TRY(weir_masks_describe(&self->masks, &self->labels.schema, err));
    return start(self, context, err);
}
