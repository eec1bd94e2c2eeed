/* Chunks pass through a ring of jobs: filled here, encoded by any worker, then written here in
 * order. Every decision hangs on row numbers alone, never on what the workers have finished. */
#include "store/writer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/grow.h"
#include "store/encoder.h"
#include "store/shard.h"

enum {
    CHUNK_BYTES = 64 << 10, /* Of x and y as float32, whatever type is stored. */
    CHUNK_NAME_BYTES = 16 << 10,
    QUEUED_BYTES = 1 << 20, /* For each worker: enough to keep it busy beside the caller's jobs. */
    CHUNKS_PER_TRIAL = 64,  /* How often to find out whether shuffle helps. */
    HDF5_BYTES = 8 << 20,   /* Its code, its own chunk indexes and its free lists. */
    JSON_COLUMN_BYTES = 1536,
};

static const char *const dataset_files[] = {WEIR_MANIFEST_FILE, "shard-+([0-9]).h5",
                                            WEIR_SCRATCH_PREFIX "??????", NULL};
const weir_output_kind weir_dataset_output = {"dataset", WEIR_MANIFEST_FILE, dataset_files};

typedef struct chunk_job {
    weir_job job;
    weir_encoder *encoders;
    weir_chunk chunk;
    weir_status status;
    weir_error err;
} chunk_job;

struct weir_writer {
    weir_writer_config config;
    weir_path folder;
    weir_chunk_form form;
    int64_t chunks_per_shard;
    uint32_t masks[WEIR_ARRAYS];

    weir_arena arena;
    int workers, job_count;
    weir_encoder *encoders; /* (workers) */
    chunk_job *jobs;        /* (job_count); chunk n is in job n % job_count. */
    int64_t submitted, written;
    int filled_rows;  /* Of the chunk after the last one submitted. */
    int64_t next_row; /* In the whole dataset. */
    weir_set set;

    weir_shard *shard; /* NULL between shards. */
    int next_shard;    /* The number in its name. */
    weir_statistics shard_statistics;
    weir_manifest manifest; /* Its schema is empty: the caller's is lent to it for a moment. */
};

static size_t chunk_rows_for(size_t row_values, int name_bytes) {
    size_t rows = CHUNK_BYTES / (row_values * sizeof(float));
    if (name_bytes) rows = WEIR_MIN(rows, (size_t)(CHUNK_NAME_BYTES / name_bytes));
    return WEIR_MAX(rows, 1);
}

static int job_count_for(size_t row_values, int workers) {
    size_t each = QUEUED_BYTES / WEIR_MAX(row_values * sizeof(float), CHUNK_BYTES);
    return workers == 1 ? 1 : workers * (int)WEIR_MAX(each, 1) + 1;
}

size_t weir_writer_bytes(int row_values, int workers) {
    size_t chunk_bytes = WEIR_MAX((size_t)row_values * sizeof(float), CHUNK_BYTES);
    size_t key_bytes = chunk_rows_for((size_t)row_values, 0) * sizeof(weir_row_keys);
    size_t job_bytes =
        2 * weir_piece_limit(chunk_bytes + CHUNK_NAME_BYTES + key_bytes) + 2 * sizeof(chunk_job);
    size_t worker_bytes = 2 * chunk_bytes + WEIR_ENCODER_HEAP_BYTES;
    return HDF5_BYTES + WEIR_THREAD_BYTES /* The flusher's. */ +
           WEIR_MAX_SHARD_CHUNKS * (sizeof(weir_index_entry) + sizeof(weir_key_entry)) +
           job_count_for(row_values, workers) * job_bytes + workers * worker_bytes;
}

size_t weir_writer_column_bytes(int columns, int workers) {
    return columns * (JSON_COLUMN_BYTES + job_count_for(columns, workers) * sizeof(weir_spread));
}

size_t weir_writer_series_bytes(int row_values) {
    size_t name_bytes = chunk_rows_for((size_t)row_values, 0) * sizeof(weir_series_name);
    return (size_t)job_count_for((size_t)row_values, 2) * weir_piece_limit(name_bytes);
}

static void encode(weir_job *job, int worker) {
    chunk_job *self = (chunk_job *)job;
    self->status = weir_encoder_run(&self->encoders[worker], &self->chunk, &self->err);
}

static void lay_out(weir_writer *writer, weir_arena *arena) {
    for (int i = 0; i < writer->workers; i++)
        weir_encoder_layout(&writer->encoders[i], &writer->form, arena);
    for (int i = 0; i < writer->job_count; i++) {
        writer->jobs[i] = (chunk_job){.job.run = encode, .encoders = writer->encoders};
        weir_chunk_layout(&writer->jobs[i].chunk, &writer->form, arena);
    }
}

static weir_status check_limits(const weir_writer_config *config, weir_error *err) {
    double values = 1;
    for (int axis = 0; axis < config->schema->rank; axis++) values *= config->schema->shape[axis];
    if (values < 1 || values > WEIR_MAX_ROW_VALUES)
        return weir_fail(err, WEIR_ERR_INPUT, "a row has %.0f values; it must have 1 to %d", values,
                         WEIR_MAX_ROW_VALUES);
    if (config->name_bytes > WEIR_MAX_NAME_BYTES)
        return weir_fail(err, WEIR_ERR_INPUT, "a row's name has %d bytes; the limit is %d",
                         config->name_bytes, WEIR_MAX_NAME_BYTES);
    return WEIR_OK;
}

static weir_chunk_form form_of(const weir_schema *schema, int name_bytes) {
    size_t row_values = (size_t)weir_schema_row_values(schema);
    return (weir_chunk_form){
        .rows = chunk_rows_for(row_values + weir_schema_target_values(schema), name_bytes),
        .row_values = row_values,
        .target_count = schema->target_count,
        .target_sets = weir_schema_target_sets(schema),
        .row_bytes = weir_row_bytes_of(schema, name_bytes),
        .spread_count = weir_spread_count(schema),
        .is_table = schema->kind == WEIR_ROWS_TABLE,
        .has_classes = weir_schema_has_row_classes(schema),
        .stores_bytes = schema->dtype == WEIR_DTYPE_UINT8,
        .stores_fingerprints = weir_stores_fingerprints(schema),
    };
}

/* The record's file name is copied. */
static weir_status add_record(weir_manifest *manifest, weir_shard_record record, weir_error *err) {
    if (!weir_grow(&manifest->shards, manifest->shard_count, sizeof record))
        return weir_fail_memory(err);
    record.file = strdup(record.file);
    manifest->shards[manifest->shard_count++] = record;
    return record.file ? WEIR_OK : weir_fail_memory(err);
}

static weir_status carry_on_from(weir_writer *writer, const weir_manifest *base, weir_error *err) {
    weir_manifest *manifest = &writer->manifest;
    WEIR_TRY(weir_append_check(&base->schema, writer->config.schema, err));
    writer->form.rows = (size_t)base->chunk_rows;
    writer->next_shard = weir_manifest_next_shard(base);
    writer->next_row = manifest->rows = base->rows;
    WEIR_TRY(weir_sets_slice(&manifest->sets, &base->sets, 0, base->rows, err));
    manifest->skipped_rows = base->skipped_rows;
    for (int i = 0; i < base->shard_count; i++)
        WEIR_TRY(add_record(manifest, base->shards[i], err));
    WEIR_TRY(weir_statistics_fit(&manifest->statistics, &base->schema, err));
    weir_statistics_add(&manifest->statistics, &base->statistics);
    return WEIR_OK;
}

weir_status weir_writer_open(weir_writer **writer, const weir_writer_config *config,
                             weir_error *err) {
    *writer = NULL;
    WEIR_TRY(check_limits(config, err));
    weir_writer *made = *writer = calloc(1, sizeof *made);
    if (!made) return weir_fail_memory(err);
    made->config = *config;
    made->folder = weir_path_of("%s", config->folder);
    made->form = form_of(config->schema, config->name_bytes);
    if (config->base) WEIR_TRY(carry_on_from(made, config->base, err));
    made->manifest.chunk_rows = (int)made->form.rows;
    size_t values = made->form.row_values + weir_schema_target_values(config->schema);
    int64_t chunks = config->shard_bytes / (int64_t)(made->form.rows * values * sizeof(float));
    made->chunks_per_shard = WEIR_MIN(WEIR_MAX(chunks, 1), WEIR_MAX_SHARD_CHUNKS);

    made->workers = weir_pool_workers(config->pool);
    made->job_count = job_count_for(values, made->workers);
    made->encoders = calloc((size_t)made->workers, sizeof *made->encoders);
    made->jobs = calloc((size_t)made->job_count, sizeof *made->jobs);
    if (!made->encoders || !made->jobs) return weir_fail_memory(err);
    weir_arena plan = {0};
    lay_out(made, &plan);
    WEIR_TRY(weir_arena_open(&made->arena, plan.used_bytes, err));
    lay_out(made, &made->arena);
    return WEIR_OK;
}

static weir_path path_of(const weir_writer *writer, const char *file) {
    return weir_path_of("%s/%s", writer->folder.text, file);
}

static weir_status begin_shard(weir_writer *writer, weir_error *err) {
    weir_phrase file = weir_shard_file(writer->next_shard++);
    weir_shard_record record = {file.text, .name_bytes = writer->config.name_bytes};
    WEIR_TRY(add_record(&writer->manifest, record, err));
    return weir_shard_create(&writer->shard, path_of(writer, file.text).text, writer->config.schema,
                             writer->manifest.chunk_rows, record.name_bytes, err);
}

static weir_status write_oldest(weir_writer *writer, weir_error *err) {
    chunk_job *job = &writer->jobs[writer->written++ % writer->job_count];
    const weir_chunk *chunk = &job->chunk;
    weir_pool_wait(writer->config.pool, &job->job);
    if (job->status != WEIR_OK) return weir_fail(err, job->status, "%s", job->err.message);

    weir_statistics *statistics = &writer->shard_statistics;
    WEIR_TRY(weir_statistics_fit(statistics, writer->config.schema, err));
    for (int i = 0; i < statistics->spread_count; i++)
        weir_spread_merge(&statistics->spreads[i], &chunk->spreads[i]);
    const bool classifies = writer->config.schema->task == WEIR_TASK_CLASSIFICATION;
    for (size_t i = 0; classifies && i < chunk->rows * writer->form.target_sets; i++)
        if (!isnan(chunk->y[i])) statistics->class_rows[(int)chunk->y[i]]++;
    if (!writer->shard) WEIR_TRY(begin_shard(writer, err));
    return weir_shard_add_chunk(writer->shard, chunk->rows, chunk->pieces, chunk->stored, err);
}

/* A shard lists categories only as far as the last that it uses. The caller may know of later
 * ones, but how many would depend on how far ahead it has read. The text is the caller's. */
static char *own_manifest_text(const weir_writer *writer, weir_shard_record *record) {
    const weir_schema *schema = writer->config.schema;
    int features = weir_schema_feature_count(schema), count = weir_schema_column_count(schema);
    weir_column *columns = calloc((size_t)count + 1, sizeof *columns);
    if (!columns) return NULL;
    weir_manifest own = {.schema = *schema,
                         .rows = record->rows,
                         .chunk_rows = writer->manifest.chunk_rows,
                         .statistics = writer->shard_statistics,
                         .shard_count = 1,
                         .shards = record};
    for (int i = 0; i < count; i++) {
        const weir_spread *codes = &own.statistics.spreads[weir_spread_index(schema, i)];
        columns[i] = *weir_schema_column(schema, i);
        if (columns[i].kind == WEIR_COLUMN_CATEGORY)
            columns[i].categories.count = codes->count ? (int)codes->max + 1 : 0;
    }
    own.schema.features = columns;
    own.schema.targets = columns + features;
    if (schema->task == WEIR_TASK_CLASSIFICATION)
        own.statistics.class_count = columns[features].categories.count;
    weir_error no_memory;
    weir_status status = weir_sets_slice(&own.sets, &writer->manifest.sets, writer->manifest.rows,
                                         record->rows, &no_memory);
    json_t *json = status == WEIR_OK ? weir_manifest_to_json(&own) : NULL;
    weir_sets_free(&own.sets);
    char *text = weir_json_dump(json, JSON_COMPACT);
    json_decref(json);
    free(columns);
    return text;
}

static weir_status end_shard(weir_writer *writer, weir_error *err) {
    while (writer->written < writer->submitted) WEIR_TRY(write_oldest(writer, err));
    if (!writer->shard) return WEIR_OK;
    weir_manifest *manifest = &writer->manifest;
    weir_shard_record *record = &manifest->shards[manifest->shard_count - 1];
    WEIR_TRY(weir_shard_write_index(writer->shard, record, err));
    char *text = own_manifest_text(writer, record);
    weir_status status =
        text ? weir_shard_finish(writer->shard, text, record, err) : weir_fail_memory(err);
    free(text);
    WEIR_TRY(status);
    weir_shard_close(writer->shard);
    writer->shard = NULL;
    manifest->rows += record->rows;
    WEIR_TRY(weir_statistics_fit(&manifest->statistics, writer->config.schema, err));
    weir_statistics_add(&manifest->statistics, &writer->shard_statistics);
    weir_statistics_free(&writer->shard_statistics);
    return WEIR_OK;
}

static chunk_job *filling_job(const weir_writer *writer) {
    return &writer->jobs[writer->submitted % writer->job_count];
}

/* Leaves the next job free to be filled. */
static weir_status submit(weir_writer *writer, weir_error *err) {
    chunk_job *job = filling_job(writer);
    job->chunk.rows = writer->filled_rows;
    writer->filled_rows = 0;
    if (writer->submitted % CHUNKS_PER_TRIAL == 0) /* This thread is worker 0. */
        WEIR_TRY(weir_encoder_choose_masks(&writer->encoders[0], &job->chunk, writer->masks, err));
    memcpy(job->chunk.masks, writer->masks, sizeof writer->masks);
    weir_pool_submit(writer->config.pool, &job->job);
    if (++writer->submitted % writer->chunks_per_shard == 0) return end_shard(writer, err);
    bool ring_is_full = writer->submitted - writer->written == writer->job_count;
    return ring_is_full ? write_oldest(writer, err) : WEIR_OK;
}

static void copy_names(char *into, size_t name_bytes, const char *const *names, size_t rows) {
    memset(into, 0, rows * name_bytes);
    for (size_t row = 0; row < rows; row++) {
        size_t length = strlen(names[row]);
        assert(length <= name_bytes);
        memcpy(into + row * name_bytes, names[row], length);
    }
}

/* Most chunks have no keys, so theirs are not even cleared until a row has some. */
static void put_keys(const weir_writer *writer, weir_chunk *chunk, weir_row_ties ties,
                     size_t rows) {
    size_t first = (size_t)writer->filled_rows,
           key_bytes = writer->form.row_bytes.of[WEIR_ARRAY_KEYS];
    weir_row_keys keys = {.skipped = (uint32_t)writer->manifest.skipped_rows};
    if (first == 0) chunk->has_keys = false;
    if (!chunk->has_keys && !ties.groups && !keys.skipped &&
        key_bytes == offsetof(weir_row_keys, fingerprint))
        return;
    if (!chunk->has_keys) memset(chunk->keys, 0, first * key_bytes);
    chunk->has_keys = true;
    for (size_t row = 0; row < rows; row++) {
        uint8_t *stored = chunk->keys + (first + row) * key_bytes;
        keys.group = ties.groups ? ties.groups[row] : 0;
        keys.time = ties.times ? ties.times[row] : NAN;
        memcpy(stored, &keys, WEIR_MIN(key_bytes, sizeof keys));
        if (key_bytes > sizeof keys)
            memcpy(stored + sizeof keys, ties.series ? &ties.series[row] : &(weir_series_name){{0}},
                   sizeof(weir_series_name));
    }
}

void weir_writer_skip(weir_writer *writer, int64_t rows) { writer->manifest.skipped_rows += rows; }

void weir_writer_choose_set(weir_writer *writer, weir_set set) { writer->set = set; }

weir_status weir_writer_append(weir_writer *writer, const float *x, const float *y,
                               const char *const *names, const weir_row_ties *ties, int rows,
                               weir_error *err) {
    const weir_column *bad = weir_schema_find_bad_code(writer->config.schema, x, y, rows);
    if (bad)
        return weir_fail(err, WEIR_ERR_INPUT, "column '%s' holds a value that is not a category",
                         bad->name);
    WEIR_TRY(weir_sets_add(&writer->manifest.sets, writer->set, writer->next_row,
                           writer->next_row + rows, err));
    writer->next_row += rows;
    const weir_chunk_form *form = &writer->form;
    size_t x_values = form->row_values, y_values = form->target_sets * form->target_count;
    size_t name_bytes = form->row_bytes.of[WEIR_ARRAY_NAMES];
    for (size_t from = 0, count = 0; from < (size_t)rows; from += count) {
        weir_chunk *chunk = &filling_job(writer)->chunk;
        size_t to = (size_t)writer->filled_rows;
        count = WEIR_MIN(rows - from, form->rows - to);
        memcpy(chunk->x + to * x_values, x + from * x_values, count * x_values * sizeof *x);
        if (y_values)
            memcpy(chunk->y + to * y_values, y + from * y_values, count * y_values * sizeof *y);
        if (name_bytes) copy_names(chunk->names + to * name_bytes, name_bytes, names + from, count);
        put_keys(writer, chunk, ties ? weir_row_ties_from(*ties, from) : (weir_row_ties){0}, count);
        writer->filled_rows += (int)count;
        if (to + count == form->rows) WEIR_TRY(submit(writer, err));
    }
    return WEIR_OK;
}

/* Takes NULL for an empty list, and gives NULL if memory runs out. */
static json_t *joined(const json_t *first, const json_t *second) {
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(first); i++)
        weir_json_push(&list, json_incref(json_array_get(first, i)));
    for (size_t i = 0; i < json_array_size(second); i++)
        weir_json_push(&list, json_incref(json_array_get(second, i)));
    return list;
}

static json_t *manifest_json(const weir_writer *writer, json_t *left_out, json_t *sources) {
    const weir_manifest *base = writer->config.base;
    weir_manifest manifest = writer->manifest;
    manifest.schema = *writer->config.schema;
    manifest.left_out = joined(base ? base->left_out : NULL, left_out);
    manifest.sources = joined(base ? base->sources : NULL, sources);
    json_t *json = manifest.left_out && manifest.sources ? weir_manifest_to_json(&manifest) : NULL;
    json_decref(manifest.left_out);
    json_decref(manifest.sources);
    return json;
}

weir_status weir_writer_finish(weir_writer *writer, json_t *left_out, json_t *sources,
                               weir_error *err) {
    if (writer->filled_rows) WEIR_TRY(submit(writer, err));
    WEIR_TRY(end_shard(writer, err));
    if (writer->submitted == 0)
        return weir_fail(err, WEIR_ERR_INPUT, "there are no rows to make a dataset of");
    WEIR_TRY(weir_statistics_fit(&writer->manifest.statistics, writer->config.schema, err));
    const weir_manifest *base = writer->config.base;
    if (base) WEIR_TRY(weir_append_check(&base->schema, writer->config.schema, err));

    for (int i = base ? base->shard_count : 0; i < writer->manifest.shard_count; i++)
        WEIR_TRY(weir_file_sync(path_of(writer, writer->manifest.shards[i].file).text, err));
    json_t *json = manifest_json(writer, left_out, sources);
    weir_status status = weir_json_save(path_of(writer, WEIR_MANIFEST_FILE).text, json, err);
    json_decref(json);
    return status;
}

void weir_writer_close(weir_writer *writer) {
    if (!writer) return;
    for (int i = 0; writer->jobs && i < writer->job_count; i++)
        weir_pool_wait(writer->config.pool, &writer->jobs[i].job);
    for (int i = 0; writer->encoders && i < writer->workers; i++)
        weir_encoder_close(&writer->encoders[i]);
    weir_shard_close(writer->shard);
    weir_statistics_free(&writer->shard_statistics);
    weir_manifest_free(&writer->manifest);
    weir_arena_close(&writer->arena);
    free(writer->jobs);
    free(writer->encoders);
    free(writer);
}
