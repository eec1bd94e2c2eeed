#include "ingest/image/stream.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/context.h"
#include "ingest/image/image.h"

enum {
    LARGE_BYTES = 96 << 20, /* Above a progressive JPEG of 24 megapixels. */
    CODE_BYTES = 3 << 20,   /* The decoders', which is not yet paged in. */
    QUEUED_BYTES = 2 << 20, /* For each worker. */
    MOST_QUEUED = 32,
    MANY_LARGE = 8,
    HASHED_BYTES = 32 << 10,
};

typedef struct weir_image_job {
    weir_job job;
    weir_image_stream *stream;
    weir_image_file *file;
    float *x;
    uint64_t checksum;
    bool found[WEIR_FINDING_COUNT];
    weir_status status; /* A bad file is not a failure. */
    weir_error err;
} image_job;

/* Of a file's name and content. A folder's is the sum of its images'. */
static uint64_t checksum_of(const weir_picture *picture, const weir_image_file *file) {
    char piece[HASHED_BYTES];
    uint64_t checksum = XXH3_64bits(file->key, strlen(file->key));
    ssize_t got = 0;
    for (off_t at = 0; at < picture->file_bytes; at += got) {
        got = weir_picture_read_at(picture, piece, sizeof piece, at);
        if (got <= 0) break;
        checksum = XXH3_64bits_withSeed(piece, got, checksum);
    }
    return checksum;
}

weir_status weir_image_fingerprint(weir_input *source, const weir_context *context,
                                   weir_error *err) {
    weir_budget budget = weir_budget_of(context);
    weir_album album = {source, 1, &budget, context};
    weir_status status = weir_album_list(&album, err);
    double reported_seconds = weir_host_seconds();
    source->checksum = 0;
    for (int i = 0; status == WEIR_OK && i < album.count; i++) {
        weir_path path = weir_album_path(&album, &album.files[i]);
        weir_picture picture;
        status = weir_album_open(&album, &album.files[i], &picture, err);
        if (status != WEIR_OK) break;
        /* A file that cannot be opened counts by its name. */
        if (weir_picture_is_meant(&picture, path.text))
            source->checksum += checksum_of(&picture, &album.files[i]);
        status = weir_picture_close(&picture, path.text, err);
        if (status == WEIR_OK && weir_progress_due(&reported_seconds))
            status = weir_progress_report(context,
                                          (weir_progress){"verify", "rows", i, album.count}, err);
    }
    weir_album_free(&album);
    return status;
}

static weir_status decode(image_job *self, weir_picture *picture, weir_error *err) {
    weir_image_stream *stream = self->stream;
    const weir_header *header = &self->file->header;
    bool is_large = weir_picture_bytes(header, &stream->frame) > stream->large_bytes;
    if (is_large) pthread_mutex_lock(&stream->large);
    weir_status status = weir_picture_decode(picture, header, &stream->frame, self->x, err);
    if (is_large) pthread_mutex_unlock(&stream->large);
    return status;
}

static weir_status read_file(image_job *self, weir_error *err) {
    weir_image_file *file = self->file;
    weir_path path = weir_album_path(self->stream->album, file);
    weir_picture picture;
    weir_error cause;
    weir_status status = WEIR_OK;
    if (!self->stream->fingerprints && !weir_image_file_gives_row(file)) return WEIR_OK;
    WEIR_TRY(weir_album_open(self->stream->album, file, &picture, err));
    if (self->stream->fingerprints) self->checksum = checksum_of(&picture, file);
    if (weir_image_file_gives_row(file)) status = decode(self, &picture, &cause);
    memcpy(self->found, picture.found, sizeof self->found);
    WEIR_TRY(weir_picture_close(&picture, path.text, err));
    if (status == WEIR_ERR_MEMORY) return weir_fail_memory(err);
    return status == WEIR_OK ? WEIR_OK : weir_image_file_blame(file, err, "%s", cause.message);
}

static void run(weir_job *job, int worker) {
    (void)worker;
    image_job *self = (image_job *)job;
    self->status = read_file(self, &self->err);
}

static size_t row_bytes_of(const weir_image_stream *stream) {
    return weir_frame_values(&stream->frame) * sizeof(float);
}

static int jobs_per_worker(const weir_image_stream *stream) {
    return (int)WEIR_MAX(2, WEIR_MIN(MOST_QUEUED, QUEUED_BYTES / row_bytes_of(stream)));
}

/* Taking turns saves each worker from planning for a rare large image. Where most are large, as a
 * phone's HEICs are, it would leave all cores idle but one, so the budget decides instead. */
static size_t large_bytes_of(const weir_image_stream *stream) {
    const weir_album *album = stream->album;
    int files = 0, large = 0;
    double total_bytes = 0;
    for (const weir_image_file *file = album->files; file < album->files + album->count; file++) {
        if (!weir_image_file_gives_row(file)) continue;
        size_t bytes = weir_picture_bytes(&file->header, &stream->frame);
        files++;
        large += bytes > LARGE_BYTES;
        total_bytes += (double)bytes;
    }
    return large >= MANY_LARGE && 2 * large > files ? (size_t)(2 * total_bytes / files)
                                                    : LARGE_BYTES;
}

weir_status weir_image_stream_plan(weir_image_stream *stream, size_t other_bytes, weir_error *err) {
    const weir_album *album = stream->album;
    const weir_image_file *largest = NULL;
    size_t largest_bytes = 0, ordinary_bytes = 0;
    stream->large_bytes = large_bytes_of(stream);
    for (const weir_image_file *file = album->files; file < album->files + album->count; file++) {
        size_t bytes =
            weir_image_file_gives_row(file) ? weir_picture_bytes(&file->header, &stream->frame) : 0;
        stream->spoilt |= file->fault && !stream->skip_bad;
        if (bytes <= stream->large_bytes) ordinary_bytes = WEIR_MAX(ordinary_bytes, bytes);
        if (bytes > largest_bytes) largest = file;
        largest_bytes = WEIR_MAX(largest_bytes, bytes);
    }
    stream->shared_bytes = CODE_BYTES + (largest_bytes > stream->large_bytes ? largest_bytes : 0);
    stream->worker_bytes =
        ordinary_bytes + album->opening_bytes + jobs_per_worker(stream) * row_bytes_of(stream);
    if (!largest || largest_bytes < other_bytes) return WEIR_OK;
    const weir_raster *raster = &largest->header.raster;
    weir_path purpose = weir_path_of("decoding %s (%dx%d)", weir_album_path(album, largest).text,
                                     raster->width, raster->height);
    size_t bytes = stream->shared_bytes + stream->worker_bytes + other_bytes;
    WEIR_TRY(weir_budget_take(album->budget, bytes, purpose.text, err));
    album->budget->planned_bytes -= bytes; /* The caller enters it, with its other needs. */
    return WEIR_OK;
}

weir_status weir_image_stream_open(weir_image_stream *stream, weir_pool *pool, weir_error *err) {
    int count = WEIR_MIN(stream->album->count, weir_pool_workers(pool) * jobs_per_worker(stream));
    stream->pool = pool;
    stream->large = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    stream->jobs = calloc(count, sizeof *stream->jobs);
    if (!stream->jobs) return weir_fail_memory(err);
    for (; stream->job_count < count; stream->job_count++) {
        float *x = malloc(row_bytes_of(stream));
        if (!x) return weir_fail_memory(err);
        stream->jobs[stream->job_count] = (image_job){{run}, stream, .x = x};
    }
    return WEIR_OK;
}

static void tell_findings(const weir_image_stream *stream) {
    static const char *const texts[WEIR_FINDING_COUNT] = {
        [WEIR_FOUND_MORE_FRAMES] = "took only the first frame or page of",
        [WEIR_FOUND_TRANSPARENCY] = "had no channel for the transparency of",
        [WEIR_FOUND_MORE_BANDS] = "had no room for the further channels or pages of",
        [WEIR_FOUND_MISSING_VALUES] = "took NaN and no-data values as missing in"};
    for (int i = 0; i < WEIR_FINDING_COUNT; i++)
        if (stream->found[i].count > 0)
            weir_notice(stream->album->context, "%s %d file%s, such as %s", texts[i],
                        stream->found[i].count, weir_plural(stream->found[i].count),
                        stream->found[i].first->name);
}

static weir_status finish(const weir_image_stream *stream, weir_error *err) {
    const weir_album *album = stream->album;
    weir_album_give_notices(album);
    tell_findings(stream);
    return weir_album_check(album, stream->skip_bad, err);
}

weir_status weir_image_stream_next(weir_image_stream *stream, weir_image *image, weir_error *err) {
    weir_album *album = stream->album;
    *image = (weir_image){0};
    if (stream->taken == album->count) return finish(stream, err);
    for (; stream->submitted < WEIR_MIN(album->count, stream->taken + stream->job_count);
         stream->submitted++) {
        image_job *job = &stream->jobs[stream->submitted % stream->job_count];
        job->file = &album->files[stream->submitted];
        weir_pool_submit(stream->pool, &job->job);
    }
    image_job *job = &stream->jobs[stream->taken++ % stream->job_count];
    weir_pool_wait(stream->pool, &job->job);
    if (job->status != WEIR_OK) return weir_fail(err, job->status, "%s", job->err.message);
    const weir_image_file *file = job->file;
    if (stream->fingerprints) album->sources[file->source].checksum += job->checksum;
    stream->spoilt |= file->fault && !stream->skip_bad;
    for (int i = 0; weir_image_file_gives_row(file) && i < WEIR_FINDING_COUNT; i++)
        if (job->found[i] && stream->found[i].count++ == 0) stream->found[i].first = file;
    *image = (weir_image){file, weir_image_file_gives_row(file) && !stream->spoilt ? job->x : NULL};
    return WEIR_OK;
}

void weir_image_stream_rewind(weir_image_stream *stream) {
    for (int i = 0; i < stream->job_count; i++) weir_pool_wait(stream->pool, &stream->jobs[i].job);
    for (int i = 0; stream->fingerprints && i < stream->album->source_count; i++)
        stream->album->sources[i].checksum = stream->album->sources[i].done_bytes = 0;
    stream->submitted = stream->taken = 0;
    memset(stream->found, 0, sizeof stream->found);
}

void weir_image_stream_close(weir_image_stream *stream) {
    for (int i = 0; i < stream->job_count; i++) {
        weir_pool_wait(stream->pool, &stream->jobs[i].job);
        free(stream->jobs[i].x);
    }
    free(stream->jobs);
}
