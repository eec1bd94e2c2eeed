/* Images into a dataset, as whole numbers 0..255 with a scale of 1/255, unless they are deeper
 * or hold measurements. */
#include <string.h>

#include "base/context.h"
#include "ingest/array/range.h"
#include "ingest/image/image.h"
#include "ingest/image/masks.h"

typedef struct storing {
    weir_sink *sink;
    weir_album album;
    weir_image_labels labels;
    weir_image_stream stream;
    weir_masks masks;
    weir_schema schema;
    bool is_fractional;    /* The rows join an array's, whose white is 1. */
    int untrained_classes; /* Those that only the val and test sets have. */
    const weir_image_file *first_untrained;
    bool defers_alpha;
} storing;

static weir_status check_flags(const weir_ingest_job *job, bool is_archive, weir_error *err) {
    const weir_ingest_options *options = job->options;
    if (options->scale != 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--scale is for arrays; training divides pixels by their white");
    if (!job->reading->labels &&
        options->target.count + options->drop.count + options->categorical.count > 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--target, --drop and --categorical name a table's columns; give the "
                         "table with --labels%s",
                         is_archive ? ", or name one in the archive as FILE:PATH" : "");
    if (job->reading->masks &&
        (options->class_depth || (options->task && options->task != WEIR_TASK_CLASSIFICATION)))
        return weir_fail(err, WEIR_ERR_USAGE, "--masks gives each pixel a class; leave out --%s",
                         options->class_depth ? "class-depth" : "task");
    if (job->like && job->like->task && job->reading->masks && !weir_schema_has_masks(job->like))
        return weir_fail(err, WEIR_ERR_USAGE, "%s has labels, and no masks; leave out --masks",
                         options->append ? job->output : "--like");
    if (job->reading->labels && options->class_depth)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--class-depth takes the classes from folders, and --labels from a table; "
                         "leave one out");
    return WEIR_OK;
}

static weir_status find_labels(storing *self, weir_error *err) {
    const weir_ingest_job *job = self->sink->job;
    weir_image_labels *labels = &self->labels;
    const weir_schema *like = job->like && job->like->task ? job->like : NULL;
    *labels = (weir_image_labels){&self->album, like,
                                  like ? like->task : weir_stored_task(job->options->task),
                                  job->options->class_depth};
    labels->wants_tags = like ? like->has_labels : job->options->task == WEIR_TASK_MULTILABEL;
    if (self->sink->base)
        labels->group = weir_json_text_at(self->sink->base->schema.reading, "group");
    if (self->sink->base && !labels->group && job->options->group)
        return weir_fail(err, WEIR_ERR_USAGE, "--group is at odds with the dataset; leave it out");
    if (self->sink->base && !like)
        return job->reading->labels || job->reading->masks
                   ? weir_fail(err, WEIR_ERR_USAGE, "%s has no target; leave out --%s", job->output,
                               job->reading->masks ? "masks" : "labels")
                   : WEIR_OK;
    if (job->reading->masks)
        return weir_masks_match(&self->masks, &self->sink->inputs[job->source_count], labels, err);
    if (like && weir_schema_has_masks(like))
        return self->sink->base || job->reading->labels
                   ? weir_fail(err, WEIR_ERR_USAGE, "%s has masks; give these images' with --masks",
                               self->sink->base ? job->output : "--like")
                   : WEIR_OK;
    if (labels->wants_tags && !job->reading->labels && !like)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--task multilabel takes the tags from a table; give it with --labels");
    if (labels->wants_tags && !job->reading->labels && !self->sink->base) return WEIR_OK;
    if (job->reading->labels)
        return weir_image_labels_from_table(labels, &self->sink->inputs[job->source_count],
                                            job->reading, job->options, err);
    WEIR_TRY(weir_image_labels_from_folders(labels, err));
    if (labels->y) return WEIR_OK;
    if (self->sink->base)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has no labels, as %s does; give a folder that has a folder for each "
                         "class, or --labels",
                         self->album.sources[0].name, job->output);
    if (job->options->task)
        return weir_fail(err, WEIR_ERR_USAGE, "--task needs a folder for each class, or --labels");
    if (job->options->class_depth)
        return weir_fail(err, WEIR_ERR_USAGE, "--class-depth needs a folder for each class");
    weir_notice(job->context,
                "the dataset has no target, so it serves only for prediction; training "
                "needs a folder that has a folder for each class, or --labels");
    return WEIR_OK;
}

/* Finds the files that are sound, but that this dataset cannot hold. */
static weir_status vet(storing *self, weir_error *err) {
    const weir_album *album = &self->album;
    const weir_schema *like = self->labels.like;
    bool classes_fixed = like && !self->sink->job->options->append &&
                         !weir_masks_are_given(&self->masks) &&
                         self->labels.schema.task == WEIR_TASK_CLASSIFICATION;
    for (weir_image_file *file = album->files; file < album->files + album->count; file++) {
        if (!weir_image_file_gives_row(file)) continue;
        const char *class = classes_fixed ? weir_image_labels_class(&self->labels, file) : NULL;
        if (class && weir_dictionary_find(&like->targets[0].categories, class, strlen(class)) < 0)
            WEIR_TRY(weir_image_file_blame(file, err, "--like has no class '%s'", class));
    }
    return WEIR_OK;
}

static weir_status check_bytes(const storing *self, weir_error *err) {
    const weir_album *album = &self->album;
    const weir_frame *frame = &self->stream.frame;
    bool may_be_missing = frame->fit == WEIR_FIT_PAD;
    for (const weir_image_file *file = album->files; file < album->files + album->count; file++) {
        const weir_raster *raster = &file->header.raster;
        if (!weir_image_file_gives_row(file)) continue;
        may_be_missing |= raster->has_no_data;
        if (weir_raster_bits(raster) > 8)
            return weir_fail(err, WEIR_ERR_INPUT,
                             "--dtype uint8 would round the %s samples of %s; leave the flag out",
                             raster->deep ? "16-bit" : "signed, floating-point or 32-bit",
                             weir_album_path(album, file).text);
    }
    if (!frame->measured_bits || !may_be_missing) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "--dtype uint8 has no NaN for the no-data values or the padding of "
                     "measurements; leave the flag out");
}

/* Again whenever the frame changes. */
static weir_status describe(storing *self, weir_error *err) {
    WEIR_TRY(weir_frame_describe(&self->stream.frame, self->sink->job->like, &self->schema, err));
    if (weir_masks_are_given(&self->masks))
        WEIR_TRY(weir_masks_describe(&self->masks, &self->schema, err));
    if (self->labels.found_group)
        weir_json_put(&self->schema.reading, "group", weir_json_text(self->labels.found_group));
    return self->schema.reading ? WEIR_OK : weir_fail_memory(err);
}

/* Classes are entered as their rows are stored, so that none is left without rows. */
static weir_status make_schema(storing *self, weir_error *err) {
    const weir_ingest_job *job = self->sink->job;
    const weir_frame *frame = &self->stream.frame;
    weir_image_labels *labels = &self->labels;
    bool follows = self->sink->base || (labels->like && labels->y);
    WEIR_TRY(weir_frame_describe(frame, job->like, &labels->schema, err));
    WEIR_TRY(weir_schema_copy(&self->schema, follows ? job->like : &labels->schema, err));
    if (!follows && labels->y) weir_dictionary_free(&self->schema.targets[0].categories);
    self->schema.dtype = job->options->dtype;
    self->is_fractional = self->sink->base && weir_schema_white(job->like) == 1;
    return self->is_fractional ? WEIR_OK : describe(self, err);
}

static weir_status prepare(storing *self, weir_error *err) {
    const weir_ingest_job *job = self->sink->job;
    weir_frame *frame = &self->stream.frame;
    WEIR_TRY(check_flags(job, self->album.sources->bundle.kind == WEIR_BUNDLE_IMAGES, err));
    WEIR_TRY(weir_frame_ask(frame, job->options, err));
    if (job->like)
        WEIR_TRY(weir_frame_follow(frame, job->like, job->options->append ? job->output : "--like",
                                   err));
    WEIR_TRY(weir_album_list(&self->album, err));
    WEIR_TRY(weir_album_survey(&self->album, err));
    WEIR_TRY(find_labels(self, err));
    WEIR_TRY(weir_album_check_sets(&self->album, err));
    WEIR_TRY(vet(self, err));
    WEIR_TRY(weir_frame_settle(frame, &self->album, job->like, err));
    if (job->options->dtype == WEIR_DTYPE_UINT8) WEIR_TRY(check_bytes(self, err));
    return make_schema(self, err);
}

/* Each is in two dictionaries, and again as JSON and as text while a shard is closed. */
static size_t classes_bytes(const weir_schema *schema) {
    enum { CLASS_BYTES = 640, NAME_COPIES = 5 };
    if (schema->task != WEIR_TASK_CLASSIFICATION) return 0;
    const weir_dictionary *classes = &schema->targets[0].categories;
    size_t bytes = 0;
    for (int code = 0; code < classes->count; code++)
        bytes += CLASS_BYTES + NAME_COPIES * strlen(classes->names[code]);
    return bytes;
}

static weir_status settle_white(storing *self, weir_error *err) {
    WEIR_TRY(weir_frame_find_white(&self->stream.frame, &self->album, err));
    return describe(self, err);
}

/* Many files have an alpha that is opaque throughout, which only decoding them shows. So memory is
 * planned for the alpha, but it gets no channel until a picture needs one. */
static void defer_alpha(storing *self) {
    weir_frame *frame = &self->stream.frame;
    self->defers_alpha = frame->alpha == WEIR_ALPHA_KEPT && !self->sink->job->options->channels;
    if (!self->defers_alpha) return;
    frame->channels--;
    frame->alpha = WEIR_ALPHA_BLENDED;
}

/* Discards what has been stored, to start again with the alpha. */
static weir_status keep_alpha(storing *self, const weir_image_file *needing, weir_error *err) {
    weir_frame *frame = &self->stream.frame;
    weir_image_stream_rewind(&self->stream);
    if (weir_masks_are_given(&self->masks)) weir_image_stream_rewind(&self->masks.stream);
    weir_sink_end(self->sink);
    self->defers_alpha = false;
    frame->channels++;
    frame->alpha = WEIR_ALPHA_KEPT;
    weir_notice(self->album.context,
                "%s has transparency, so every image gets its alpha as channel %d; --channels %d "
                "blends it into the colours instead",
                needing->name, frame->channels, frame->channels - 1);
    return settle_white(self, err);
}

static weir_status open_masks(storing *self, weir_error *err) {
    const weir_ingest_job *job = self->sink->job;
    WEIR_TRY(weir_masks_open(&self->masks, &self->labels,
                             self->labels.like && !job->options->append, self->sink->pool, err));
    const weir_dictionary *found = &self->labels.schema.targets->categories;
    for (int i = 0; i < found->count; i++)
        WEIR_TRY(weir_dictionary_add(&self->schema.targets->categories, found->names[i],
                                     strlen(found->names[i]), NULL, err));
    /* Its checksum covers every mask, also those that no image has. */
    WEIR_TRY(weir_image_fingerprint(self->masks.album.sources, job->context, err));
    return describe(self, err);
}

static weir_status start(storing *self, weir_error *err) {
    weir_sink *sink = self->sink;
    weir_image_stream *stream = &self->stream;
    const weir_album *album = &self->album;
    for (weir_input *source = album->sources; source < album->sources + album->source_count;
         source++)
        source->checksum = source->size_bytes = source->done_bytes = 0;
    for (const weir_image_file *file = album->files; file < album->files + album->count; file++)
        album->sources[file->source].size_bytes += file->size_bytes;
    int values = weir_frame_values(&stream->frame) + weir_schema_target_values(&self->schema);
    WEIR_TRY(weir_image_stream_plan(stream, weir_writer_bytes(values, 1), err));
    if (weir_masks_are_given(&self->masks)) WEIR_TRY(weir_masks_plan(&self->masks, stream, err));
    size_t fixed_bytes = stream->shared_bytes + classes_bytes(&self->labels.schema);
    WEIR_TRY(weir_sink_reserve(sink, values, fixed_bytes, stream->worker_bytes, err));
    if (sink->measuring) return WEIR_OK;
    if (weir_masks_are_given(&self->masks)) WEIR_TRY(open_masks(self, err));
    WEIR_TRY(weir_image_stream_open(stream, sink->pool, err));
    sink->name_bytes = album->name_bytes;
    if (sink->job->like) return WEIR_OK;
    defer_alpha(self);
    return settle_white(self, err);
}

static weir_status follow_white(storing *self, weir_image image, weir_error *err) {
    weir_frame *frame = &self->stream.frame;
    if (!frame->keeps_samples || self->sink->job->like ||
        !weir_raster_has_unknown_white(&image.file->header.raster))
        return WEIR_OK;
    weir_frame_widen(frame, image.x);
    return describe(self, err);
}

static weir_status append(storing *self, weir_image image, weir_error *err) {
    const float *y = weir_image_labels_of(&self->labels, image.file);
    float class = 0;
    if (weir_masks_are_given(&self->masks)) {
        WEIR_TRY(
            weir_masks_next(&self->masks, image.x ? &self->schema.targets->categories : NULL, err));
        y = self->masks.y;
    } else if (image.x && self->schema.task == WEIR_TASK_CLASSIFICATION) {
        const char *name = weir_image_labels_class(&self->labels, image.file);
        int code = 0;
        weir_dictionary *classes = &self->schema.targets[0].categories;
        int known = classes->count;
        WEIR_TRY(weir_dictionary_add(classes, name, strlen(name), &code, err));
        if (code == known && image.file->set != WEIR_SET_TRAIN && self->untrained_classes++ == 0)
            self->first_untrained = image.file;
        class = (float)code;
        y = &class;
    }
    for (int i = 0; image.x && self->is_fractional && i < weir_frame_values(&self->stream.frame);
         i++)
        image.x[i] /= UINT8_MAX;
    if (image.x) WEIR_TRY(follow_white(self, image, err));
    /* Not before a whole image has come, since a tiny file may claim a huge one. */
    if (image.x && !self->sink->writer) WEIR_TRY(weir_sink_begin(self->sink, &self->schema, err));
    if (image.x) weir_writer_choose_set(self->sink->writer, image.file->set);
    self->album.sources[image.file->source].done_bytes += image.file->size_bytes;
    weir_sink_rows row = {image.x != NULL, image.x, y, &image.file->name};
    if (self->labels.groups) row.ties.groups = &self->labels.groups[image.file - self->album.files];
    return weir_sink_append(self->sink, row, err);
}

static weir_status store(storing *self, weir_error *err) {
    WEIR_TRY(prepare(self, err));
    WEIR_TRY(start(self, err));
    if (self->sink->measuring) return WEIR_OK;
    for (;;) {
        weir_image image;
        WEIR_TRY(weir_image_stream_next(&self->stream, &image, err));
        if (!image.file) break;
        bool needs_alpha =
            self->defers_alpha && self->stream.found[WEIR_FOUND_TRANSPARENCY].count > 0;
        WEIR_TRY(needs_alpha ? keep_alpha(self, image.file, err) : append(self, image, err));
    }
    if (!self->sink->writer)
        return weir_fail(err, WEIR_ERR_INPUT, "there are no rows to make a dataset of");
    if (self->stream.frame.keeps_samples && !self->sink->job->like)
        weir_notice(self->album.context,
                    "the samples of 16 bits reach no higher than %d, which is taken as white",
                    self->stream.frame.white);
    if (self->untrained_classes > 0)
        weir_notice(self->album.context, "the train set lacks %d class%s, such as that of %s",
                    self->untrained_classes, self->untrained_classes == 1 ? "" : "es",
                    self->first_untrained->name);
    if (self->stream.frame.measured_bits && !self->sink->job->like)
        weir_notice(self->album.context,
                    "the images hold measurements, which are stored as they are; training "
                    "standardises each channel");
    json_t *left_out = weir_album_left_out(&self->album);
    weir_left_out_add_rows(&left_out, self->labels.strays, "a label for no image");
    return weir_sink_finish(self->sink, left_out, err);
}

weir_status weir_image_store(weir_sink *sink, weir_error *err) {
    const weir_ingest_job *job = sink->job;
    storing self = {sink, {sink->inputs, job->source_count, &sink->budget, job->context}};
    self.stream =
        (weir_image_stream){&self.album, .skip_bad = job->reading->skip_bad, .fingerprints = true};
    weir_status status = store(&self, err);
    weir_image_stream_close(&self.stream);
    weir_masks_close(&self.masks);
    weir_sink_end(sink);
    weir_schema_free(&self.schema);
    weir_image_labels_free(&self.labels);
    weir_album_free(&self.album);
    return status;
}
