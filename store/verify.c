/* Checking a whole dataset: every chunk decodes, and every shard matches its own checksum, which
 * also covers the HDF5 structures that weir's reader never looks at. */
#include <unistd.h>

#include "base/context.h"
#include "base/host.h"
#include "base/pool.h"
#include "store/reader.h"
#include "store/writer.h"

enum {
    CHUNKS_PER_JOB = 64,
    JOBS_PER_WORKER = 2,
    CHECKSUM_BUFFER_BYTES = 128 << 10,
    DRIFT_BYTES = 2 << 20, /* What is resident differs a little from one process to the next. */
};

/* A run of chunks in one shard. The job that reaches the shard's end checks the file too. */
typedef struct check_job {
    weir_job job;
    weir_dataset *dataset;
    const weir_chunk_buffer *buffers; /* (workers) */
    int64_t first_chunk, end_chunk, end_row;
    weir_status status;
    weir_error err;
} check_job;

typedef struct checker {
    weir_dataset *dataset;
    int workers, job_count;
    weir_pool *pool;
    weir_chunk_buffer *buffers;
    check_job *jobs;
} checker;

static weir_status check_file(weir_dataset *dataset, const weir_shard_record *shard,
                              weir_error *err) {
    int fd = -1;
    uint64_t found = 0, stated = 0;
    WEIR_TRY(weir_dataset_borrow_shard(dataset, shard, &fd, err));
    weir_path path = weir_dataset_shard_path(dataset, shard);
    weir_status status = weir_shard_checksum(fd, path.text, shard->bytes, &found, err);
    ssize_t got = pread(fd, &stated, sizeof stated, shard->bytes - (off_t)sizeof stated);
    weir_dataset_return_shard(dataset, shard, fd);
    WEIR_TRY(status);
    if (got == sizeof stated && found == shard->checksum && stated == found) return WEIR_OK;
    return weir_fail_shard(dataset, shard, err, "the file as a whole fails its checksum");
}

static weir_status check_run(const check_job *job, int worker, weir_error *err) {
    for (int64_t chunk = job->first_chunk; chunk < job->end_chunk; chunk++)
        WEIR_TRY(weir_chunk_buffer_read(&job->buffers[worker], chunk, err));
    const weir_shard_record *shard = weir_dataset_shard_of(job->dataset, job->first_chunk);
    bool ends_shard = job->end_row == shard->first_row + shard->rows;
    return ends_shard ? check_file(job->dataset, shard, err) : WEIR_OK;
}

static void run(weir_job *job, int worker) {
    check_job *self = (check_job *)job;
    self->status = check_run(self, worker, &self->err);
}

/* Returns the chunk after the job's last. */
static int64_t submit(const checker *self, check_job *job, int64_t first_chunk) {
    weir_dataset *dataset = self->dataset;
    const weir_shard_record *shard = weir_dataset_shard_of(dataset, first_chunk);
    int64_t shard_end = shard->first_chunk + weir_divide_up(shard->rows, dataset->info.chunk_rows);
    int64_t end_chunk = WEIR_MIN(first_chunk + CHUNKS_PER_JOB, shard_end);
    weir_chunk_extent last = weir_dataset_chunk_extent(dataset, end_chunk - 1);
    *job = (check_job){{run},       dataset,   self->buffers,
                       first_chunk, end_chunk, last.first_row + last.rows};
    weir_pool_submit(self->pool, &job->job);
    return end_chunk;
}

static weir_status check_all(const checker *self, const weir_context *context, weir_error *err) {
    const weir_dataset_info *info = &self->dataset->info;
    weir_progress progress = {.stage = "verify", .unit = "rows", .total = info->rows};
    double reported_seconds = 0;
    for (int64_t chunk = 0, submitted = 0, finished = 0; progress.done < info->rows; finished++) {
        for (; chunk < info->chunks && submitted < finished + self->job_count; submitted++)
            chunk = submit(self, &self->jobs[submitted % self->job_count], chunk);
        check_job *job = &self->jobs[finished % self->job_count];
        weir_pool_wait(self->pool, &job->job);
        if (job->status != WEIR_OK) return weir_fail(err, job->status, "%s", job->err.message);
        progress.done = job->end_row;
        if (weir_progress_due(&reported_seconds))
            WEIR_TRY(weir_progress_report(context, progress, err));
    }
    return WEIR_OK;
}

static void lay_out(checker *self, weir_arena *arena) {
    self->job_count = JOBS_PER_WORKER * self->workers;
    self->jobs = weir_arena_take(arena, self->job_count, sizeof *self->jobs);
    self->buffers = weir_arena_take(arena, self->workers, sizeof *self->buffers);
    for (int i = 0; i < self->workers; i++) {
        weir_chunk_buffer counted;
        weir_chunk_buffer_layout(self->buffers ? &self->buffers[i] : &counted, self->dataset,
                                 arena);
    }
}

/* As many workers as there are threads, work and memory for. */
static weir_status choose_workers(checker *self, const weir_context *context, weir_error *err) {
    weir_arena one = {0};
    self->workers = 1;
    lay_out(self, &one);
    size_t worker_bytes = one.used_bytes + weir_decoder_mapped_bytes(self->dataset) +
                          WEIR_THREAD_BYTES + CHECKSUM_BUFFER_BYTES;
    /* Opening the dataset took memory too, which may have been given back since. */
    int columns = weir_schema_column_count(&self->dataset->info.schema);
    size_t held_bytes =
        context->owns_process ? weir_host_resident_bytes() : weir_writer_column_bytes(columns, 1);
    size_t peak_bytes = context->owns_process ? weir_host_peak_resident_bytes() : 0;
    size_t least_bytes = WEIR_MAX(peak_bytes, held_bytes + worker_bytes);
    weir_limit budget = weir_host_budget(context);
    if (least_bytes > budget.bytes)
        return weir_fail(err, WEIR_ERR_BUDGET, "verifying needs --mem %s, and %s is %s",
                         weir_size_flag(least_bytes + DRIFT_BYTES).text, budget.origin,
                         weir_size_text(budget.bytes).text);
    int64_t jobs = weir_divide_up(self->dataset->info.chunks, CHUNKS_PER_JOB);
    size_t useful = (size_t)WEIR_MIN(weir_host_threads(context), jobs);
    self->workers = (int)WEIR_MIN(useful, (budget.bytes - held_bytes) / worker_bytes);
    return WEIR_OK;
}

weir_status weir_dataset_check(weir_dataset *dataset, const weir_context *context,
                               weir_error *err) {
    checker self = {.dataset = dataset};
    WEIR_TRY(choose_workers(&self, context, err));
    weir_arena plan = {0}, arena;
    lay_out(&self, &plan);
    WEIR_TRY(weir_arena_open(&arena, plan.used_bytes, err));
    lay_out(&self, &arena);
    weir_status status = weir_pool_open(&self.pool, self.workers, err);
    if (status == WEIR_OK) status = check_all(&self, context, err);
    weir_pool_close(self.pool);
    weir_arena_close(&arena);
    return status;
}
