/* The first pass over an album: which files are images, and what each will take to decode. It waits
 * mostly on the file system, so a few threads are enough. */
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/pool.h"
#include "ingest/image/album.h"

enum { MOST_WORKERS = 8, JOB_FILES = 64, JOBS = 2 * MOST_WORKERS, WORKER_BYTES = 1 << 20 };

typedef struct survey_job {
    weir_job job;
    weir_album *album;
    int first, end;
    weir_status status;
    weir_error err;
} survey_job;

static weir_status look_at(const weir_album *album, weir_image_file *file, weir_error *err) {
    weir_picture picture;
    weir_error cause;
    weir_path path = weir_album_path(album, file);
    WEIR_TRY(weir_album_open(album, file, &picture, err));
    weir_status status = WEIR_OK;
    file->is_image = weir_picture_is_meant(&picture, path.text) || file->place == WEIR_PLACE_ZIP;
    if (picture.file && file->is_image) status = weir_picture_read_header(&picture, &cause);
    file->header = picture.header;
    file->size_bytes = picture.file_bytes;
    WEIR_TRY(weir_picture_close(&picture, path.text, err));
    if (status == WEIR_ERR_MEMORY) return weir_fail_memory(err);
    return status == WEIR_OK ? WEIR_OK : weir_image_file_blame(file, err, "%s", cause.message);
}

static void run(weir_job *job, int worker) {
    (void)worker;
    survey_job *self = (survey_job *)job;
    for (int i = self->first; i < self->end && self->status == WEIR_OK; i++)
        self->status = look_at(self->album, &self->album->files[i], &self->err);
}

static weir_status look_at_all(weir_album *album, weir_pool *pool, survey_job *jobs,
                               weir_error *err) {
    double reported_seconds = weir_host_seconds();
    for (int first = 0, n = 0; first < album->count + JOBS * JOB_FILES; first += JOB_FILES, n++) {
        survey_job *job = &jobs[n % JOBS];
        weir_pool_wait(pool, &job->job);
        if (job->status != WEIR_OK) return weir_fail(err, job->status, "%s", job->err.message);
        const weir_progress progress = {"survey", "rows", job->end, album->count};
        if (weir_progress_due(&reported_seconds))
            WEIR_TRY(weir_progress_report(album->context, progress, err));
        if (first >= album->count) continue;
        *job = (survey_job){{run}, album, first, WEIR_MIN(first + JOB_FILES, album->count)};
        weir_pool_submit(pool, &job->job);
    }
    return WEIR_OK;
}

static void drop_others(weir_album *album) {
    int kept = 0;
    for (weir_image_file *file = album->files; file < album->files + album->count; file++) {
        if (file->is_image) {
            album->name_bytes = WEIR_MAX(album->name_bytes, (int)strlen(file->name));
            album->files[kept++] = *file;
        } else {
            free(file->path);
            free(file->fault);
        }
    }
    album->others += album->count - kept;
    album->count = kept;
}

weir_status weir_album_survey(weir_album *album, weir_error *err) {
    int workers = WEIR_MIN(weir_host_threads(album->context), MOST_WORKERS);
    while (workers > 1 &&
           !weir_budget_admits(album->budget, workers * (WORKER_BYTES + album->opening_bytes)))
        workers--;
    survey_job jobs[JOBS] = {0};
    weir_pool *pool = NULL;
    weir_status status = weir_pool_open(&pool, workers, err);
    if (status == WEIR_OK) status = look_at_all(album, pool, jobs, err);
    weir_pool_close(pool);
    WEIR_TRY(status);
    if (album->count > 0) drop_others(album);
    if (album->count > 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s holds no " WEIR_PICTURE_FORMATS " image; for tables or arrays, "
                     "name the files",
                     album->sources[0].name);
}
