#include "ingest/sink.h"

#include <inttypes.h>
#include <malloc.h>
#include <string.h>

#include "base/arena.h"
#include "base/context.h"

enum {
    MOST_WORKERS = 16,    /* One thread reads and writes for them, and it keeps no more busy. */
    SPARE_BYTES = 8 << 20 /* Workers leave this much for long rows and categories. */
};

/* The manifest names each source, as JSON and then as text. */
static size_t sources_bytes(const weir_sink *sink) {
    enum { SOURCE_BYTES = 1280, PATH_COPIES = 4 };
    size_t bytes = 0;
    for (int i = 0; i < sink->input_count; i++)
        bytes += SOURCE_BYTES + PATH_COPIES * strlen(sink->inputs[i].path);
    return bytes;
}

/* One source is read at a time, beside any labels. Images see to their own archives. */
static size_t bundles_bytes(const weir_sink *sink) {
    size_t of_sources = 0, of_labels = 0;
    for (int i = 0; i < sink->input_count; i++) {
        size_t *most = i < sink->job->source_count ? &of_sources : &of_labels;
        if (sink->inputs[i].bundle.kind == WEIR_BUNDLE_FILE)
            *most = WEIR_MAX(*most, weir_bundle_bytes(&sink->inputs[i].bundle));
    }
    return of_sources + of_labels;
}

static size_t bytes_with(int workers, int row_values, size_t fixed_bytes, size_t worker_bytes) {
    size_t all_workers = weir_size_multiply(workers, worker_bytes + WEIR_THREAD_BYTES);
    return weir_size_add(weir_size_add(fixed_bytes, all_workers),
                         weir_writer_bytes(row_values, workers));
}

weir_status weir_sink_reserve(weir_sink *sink, int row_values, size_t fixed_bytes,
                              size_t worker_bytes, weir_error *err) {
    const weir_context *context = sink->job->context;
    fixed_bytes = weir_size_add(fixed_bytes, sources_bytes(sink) + bundles_bytes(sink));
    int workers = weir_host_threads(context);
    if (context->threads == 0) workers = WEIR_MIN(workers, MOST_WORKERS);
    if (sink->measuring) workers = 1;
    size_t spare_bytes = WEIR_MAX(SPARE_BYTES, sink->later_bytes);
    while (workers > 1 &&
           !weir_budget_admits(&sink->budget,
                               bytes_with(workers, row_values,
                                          weir_size_add(fixed_bytes, spare_bytes), worker_bytes)))
        workers--;
    WEIR_TRY(weir_budget_take(&sink->budget,
                              bytes_with(workers, row_values, fixed_bytes, worker_bytes),
                              "this ingest", err));
    sink->reserved_bytes = sink->budget.planned_bytes;
    return weir_pool_open(&sink->pool, workers, err);
}

static void start_again(weir_sink *sink, const weir_ingest_job *job, weir_budget budget) {
    weir_pool_close(sink->pool);
    sink->pool = NULL;
    sink->job = job;
    sink->budget = budget;
    malloc_trim(0);
}

weir_status weir_sink_fill(weir_sink *sink, weir_status (*store)(weir_sink *sink, weir_error *err),
                           weir_error *err) {
    const weir_ingest_job *job = sink->job;
    const weir_budget unspent = sink->budget;
    weir_status status = store(sink, err);
    if (status != WEIR_ERR_BUDGET) return status;

    weir_budget refusal = sink->budget;
    weir_context silent = *job->context;
    weir_ingest_job trial = *job;
    silent.notice = NULL;
    silent.budget_bytes = 0;
    trial.context = &silent;
    weir_budget machine = {weir_host_budget(&silent), unspent.planned_bytes};
    machine.limit.bytes = WEIR_MAX(machine.limit.bytes, unspent.limit.bytes);
    start_again(sink, &trial, machine);
    sink->measuring = true;
    status = store(sink, err);
    sink->measuring = false;
    size_t needed_bytes = sink->budget.peak_bytes;
    start_again(sink, job, unspent);
    if (status == WEIR_STOPPED) return status;
    if (needed_bytes > unspent.limit.bytes) {
        refusal.peak_bytes = needed_bytes;
        return weir_budget_refuse(&refusal, err);
    }
    WEIR_TRY(status);
    sink->later_bytes = needed_bytes - sink->reserved_bytes;
    return store(sink, err);
}

weir_status weir_sink_begin(weir_sink *sink, weir_schema *schema, weir_error *err) {
    if (sink->measuring) return WEIR_OK;
    weir_sink_end(sink);
    WEIR_TRY(weir_output_clear(sink->output, err));
    schema->has_labels |= sink->job->options->task == WEIR_TASK_MULTILABEL;
    sink->schema = schema;
    sink->source_rows = 0;
    sink->refusal.status = WEIR_OK;
    const weir_writer_config config = {.folder = weir_output_work_folder(sink->output),
                                       .schema = schema,
                                       .base = sink->base,
                                       .pool = sink->pool,
                                       .shard_bytes = sink->job->options->shard_bytes,
                                       .name_bytes = sink->name_bytes};
    return weir_writer_open(&sink->writer, &config, err);
}

static weir_status report_progress(weir_sink *sink, weir_error *err) {
    weir_progress progress = {
        .stage = "ingest", .unit = "bytes", .planned_bytes = (int64_t)sink->budget.planned_bytes};
    bool sizes_known = true;
    for (const weir_input *input = sink->inputs; input < sink->inputs + sink->input_count;
         input++) {
        progress.done += input->done_bytes;
        progress.total += input->size_bytes;
        sizes_known &= input->size_bytes > 0;
    }
    if (!sizes_known) progress.total = 0;
    return weir_progress_report(sink->job->context, progress, err);
}

static weir_status append_run(weir_sink *sink, const weir_sink_rows *rows, size_t first, int count,
                              weir_error *err) {
    const weir_row_ties ties = weir_row_ties_from(rows->ties, first);
    return weir_writer_append(sink->writer, rows->x + first * weir_schema_row_values(sink->schema),
                              rows->y ? rows->y + first * weir_schema_target_values(sink->schema)
                                      : NULL,
                              rows->names ? rows->names + first : NULL, &ties, count, err);
}

static void check_rows(weir_sink *sink, const weir_sink_rows *rows) {
    const weir_schema *schema = sink->schema;
    const bool checks = rows->count > 0 && weir_schema_limits_values(schema);
    for (size_t i = 0; checks && i < (size_t)rows->count && sink->refusal.status == WEIR_OK; i++)
        weir_schema_check_row(schema, rows->x + i * weir_schema_row_values(schema),
                              rows->y ? rows->y + i * weir_schema_target_values(schema) : NULL,
                              sink->source_rows + (rows->places ? rows->places[i] : (int64_t)i),
                              &sink->refusal);
    sink->source_rows += WEIR_MAX(rows->source_count, rows->count);
}

weir_status weir_sink_append(weir_sink *sink, weir_sink_rows rows, weir_error *err) {
    if (sink->measuring) rows = (weir_sink_rows){0};
    check_rows(sink, &rows);
    bool has_gaps = rows.source_count > rows.count;
    int skipped = 0;
    for (int first = 0, end = 0; first < rows.count; first = end) {
        int before = has_gaps ? rows.places[first] - first : 0;
        end = has_gaps ? first + 1 : rows.count;
        while (end < rows.count && rows.places[end] - end == before) end++;
        weir_writer_skip(sink->writer, before - skipped);
        skipped = before;
        WEIR_TRY(append_run(sink, &rows, (size_t)first, end - first, err));
    }
    if (has_gaps) weir_writer_skip(sink->writer, rows.source_count - rows.count - skipped);
    return weir_progress_due(&sink->reported_seconds) ? report_progress(sink, err) : WEIR_OK;
}

/* A misspelt label would otherwise slip in unseen. */
static void tell_new_classes(const weir_sink *sink) {
    if (!sink->base || sink->schema->task != WEIR_TASK_CLASSIFICATION) return;
    const weir_dictionary *classes = &sink->schema->targets[0].categories;
    int known = sink->base->schema.targets[0].categories.count, added = classes->count - known;
    if (added > 0)
        weir_notice(sink->job->context, "%s gains %d class%s: '%s'%s", sink->job->output, added,
                    added == 1 ? "" : "es", classes->names[known], added == 1 ? "" : ", ...");
}

/* A table sees to --time itself. Any other source can only be in the order of its rows. */
static weir_status note_order(const weir_sink *sink, weir_error *err) {
    json_t *reading = sink->schema->reading;
    if (sink->schema->kind == WEIR_ROWS_TABLE || sink->job->options->time.count == 0 ||
        json_object_get(reading, "time"))
        return WEIR_OK;
    if (sink->base)
        return weir_fail(err, WEIR_ERR_USAGE, "--time is at odds with the dataset; leave it out");
    return json_object_set_new(reading, "time", json_array()) == 0 ? WEIR_OK
                                                                   : weir_fail_memory(err);
}

weir_status weir_sink_finish(weir_sink *sink, json_t *left_out, weir_error *err) {
    if (sink->refusal.status != WEIR_OK) {
        json_decref(left_out);
        *err = sink->refusal;
        return err->status;
    }
    tell_new_classes(sink);
    json_t *sources = sink->describe_inputs(sink->job, sink->inputs, sink->input_count);
    weir_status status = left_out && sources ? report_progress(sink, err) : weir_fail_memory(err);
    if (status == WEIR_OK) status = note_order(sink, err);
    if (status == WEIR_OK) status = weir_writer_finish(sink->writer, left_out, sources, err);
    json_decref(sources);
    json_decref(left_out);
    return status;
}

void weir_sink_end(weir_sink *sink) {
    if (sink->writer) weir_writer_close(sink->writer);
    sink->writer = NULL;
}

void weir_left_out_add(json_t **list, const char *name, const char *reason) {
    json_t *entry = json_object();
    weir_json_put(&entry, "name", weir_json_text(name));
    weir_json_put(&entry, "reason", json_string(reason));
    weir_json_push(list, entry);
}

void weir_left_out_add_rows(json_t **list, int64_t rows, const char *reason) {
    weir_phrase name = weir_phrase_of("%" PRId64 " row%s", rows, rows == 1 ? "" : "s");
    if (rows > 0) weir_left_out_add(list, name.text, reason);
}

const float *weir_first_non_byte(const float *values, size_t count) {
    for (const float *value = values; value < values + count; value++)
        if (!(*value >= 0 && *value <= 255 && *value == (float)(int)*value)) return value;
    return NULL;
}
