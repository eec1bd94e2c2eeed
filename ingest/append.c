/* --append, for every kind of source: the job is run as if --like named its own output, and the
 * writer carries on from that dataset's last shard. All that a source has to add is to let
 * categories and classes grow when `options->append` is set. */
#include "ingest/source.h"

#include <sys/stat.h>

#include "base/context.h"
#include "ingest/provenance.h"
#include "store/dataset.h"
#include "store/writer.h"

enum { MANIFEST_COPIES = 16 }; /* Its size in memory, as JSON and as text, over its size on disk. */

typedef struct appending {
    weir_dataset *dataset;
    weir_schema like;
    weir_ingest_options options;
    weir_ingest_job job;
} appending;

static weir_status follow_dataset(appending *self, weir_sink *sink, weir_error *err) {
    const char *path = self->job.output;
    struct stat manifest = {0};
    stat(weir_path_of("%s/" WEIR_MANIFEST_FILE, path).text, &manifest);
    WEIR_TRY(weir_dataset_open(&self->dataset, path, err));
    sink->base = weir_dataset_manifest_of(self->dataset);
    WEIR_TRY(weir_schema_copy(&self->like, &sink->base->schema, err));
    if (self->options.dtype == WEIR_DTYPE_UINT8 && self->like.dtype != WEIR_DTYPE_UINT8)
        return weir_fail(err, WEIR_ERR_USAGE, "%s holds float32; leave out --dtype", path);
    if (self->options.task != WEIR_TASK_NONE &&
        self->options.task != weir_schema_named_task(&self->like))
        return weir_fail(err, WEIR_ERR_USAGE, "--task is at odds with %s; leave it out", path);
    self->options.dtype = self->like.dtype;
    self->job.like = &self->like;
    self->job.options = &self->options;
    sink->job = &self->job;
    /* Counted now, and refused with the source's own needs, so that one --mem is named for both. */
    sink->budget = weir_budget_of(self->job.context);
    sink->budget.planned_bytes += MANIFEST_COPIES * (size_t)manifest.st_size;
    return WEIR_OK;
}

static weir_status append(weir_sink *sink, const weir_source_kind *kind, weir_error *err) {
    const weir_ingest_job *job = sink->job;
    bool repeated = false;
    WEIR_TRY(weir_provenance_find(job, sink->inputs, sink->input_count, sink->base->sources,
                                  &repeated, err));
    if (repeated) {
        weir_notice(job->context, "%s already holds these sources, so nothing was appended",
                    job->output);
        return WEIR_OK;
    }
    WEIR_TRY(weir_sink_fill(sink, kind->store, err));
    return weir_append_commit(weir_output_work_folder(sink->output),
                              weir_output_result_folder(sink->output), sink->base, err);
}

weir_status weir_append_run(weir_sink *sink, const weir_source_kind *kind, weir_error *err) {
    const weir_ingest_job *given = sink->job;
    appending self = {.options = *given->options, .job = *given};
    weir_status status = follow_dataset(&self, sink, err);
    if (status == WEIR_OK) status = append(sink, kind, err);
    sink->job = given;
    sink->base = NULL;
    weir_schema_free(&self.like);
    weir_dataset_close(self.dataset);
    return status;
}
