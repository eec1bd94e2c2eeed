/* One ingest from start to end. The dataset is written aside and published last, so a failure or a
 * stop leaves what was there before. */
#include "ingest/ingest.h"

#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "ingest/array/array.h"
#include "ingest/provenance.h"
#include "ingest/source.h"

static weir_status check_job(const weir_ingest_job *job, weir_error *err) {
    if (job->source_count < 1) return weir_fail(err, WEIR_ERR_USAGE, "name a source to ingest");
    int standard_inputs = job->reading->labels && strcmp(job->reading->labels, "-") == 0;
    for (int i = 0; i < job->source_count; i++)
        standard_inputs += strcmp(job->sources[i], "-") == 0;
    if (standard_inputs > 1)
        return weir_fail(err, WEIR_ERR_USAGE, "standard input (-) can be read only once");
    if (job->options->append && job->options->overwrite)
        return weir_fail(err, WEIR_ERR_USAGE, "give --append or --overwrite, not both");
    if (job->options->append && job->like)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--append follows the dataset that it adds to; leave out --like");
    weir_task task = job->options->task;
    if (job->like && task != WEIR_TASK_NONE && task != weir_schema_named_task(job->like))
        return weir_fail(err, WEIR_ERR_USAGE, "--task is at odds with --like; leave it out");
    return WEIR_OK;
}

/* An .npz becomes the array in it that is meant, and may bring labels of its own. */
static weir_status list_inputs(weir_sink *sink, weir_error *err) {
    const weir_ingest_job *job = sink->job;
    weir_input *inputs = sink->inputs = calloc(2 * (size_t)job->source_count, sizeof *inputs);
    if (!inputs) return weir_fail_memory(err);
    const char *folder = weir_output_work_folder(sink->output), *given = job->reading->labels;
    const weir_input *unlabelled = NULL;
    sink->input_count = job->source_count;
    for (int i = 0; i < job->source_count; i++) {
        const char *labels = given;
        inputs[i] = weir_input_named(job->sources[i], job->reading, folder);
        WEIR_TRY(weir_npz_choose_rows(&sink->chooser, &inputs[i], &labels, err));
        if (labels != given)
            inputs[sink->input_count++] = weir_input_of(labels, folder);
        else
            unlabelled = &inputs[i];
    }
    if (sink->input_count > job->source_count && unlabelled)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has no labels of its own, as other sources do; ingest them apart",
                         unlabelled->name);
    if (job->reading->masks && sink->input_count == job->source_count) {
        inputs[sink->input_count] = weir_input_named(job->reading->masks, job->reading, folder);
        inputs[sink->input_count++].holds_masks = true;
        return WEIR_OK;
    }
    if (!given || !unlabelled) return WEIR_OK;
    inputs[sink->input_count++] = weir_input_named(given, job->reading, folder);
    return weir_npz_choose_labels(&sink->chooser, &inputs[job->source_count], err);
}

/* Looks at every input first, so that a mistyped last name does not waste the work on the rest. */
static weir_status common_kind(weir_sink *sink, const weir_source_kind **kind, weir_error *err) {
    WEIR_TRY(weir_source_kind_of(&sink->inputs[0], kind, err));
    for (int i = 1; i < sink->input_count; i++) {
        const weir_source_kind *other = NULL;
        WEIR_TRY(weir_source_kind_of(&sink->inputs[i], &other, err));
        weir_input_rest(&sink->inputs[i]);
        if (other != *kind && i < sink->job->source_count)
            return weir_fail(err, WEIR_ERR_INPUT, "%s is %s, but %s is %s; ingest them apart",
                             sink->inputs[0].name, (*kind)->noun, sink->inputs[i].name,
                             other->noun);
    }
    return WEIR_OK;
}

/* A flag for another kind of source would do nothing, and the rows would not be what was meant. */
static weir_status check_flags(const weir_sink *sink, const weir_source_kind *kind,
                               weir_error *err) {
    const weir_ingest_job *job = sink->job;
    const char *name = sink->inputs[0].name;
    const char *flag = weir_option_first_given(&weir_ingest_table, &job->options->header, "images");
    if (flag && kind != &weir_image_source)
        return weir_fail(err, WEIR_ERR_USAGE, "--%s is for image files, and %s is %s; leave it out",
                         flag, name, kind->noun);
    flag = weir_option_first_given(&weir_ingest_table, &job->options->header, "arrays");
    if (flag && kind != &weir_array_source)
        return weir_fail(err, WEIR_ERR_USAGE, "--%s is for arrays, and %s is %s; leave it out",
                         flag, name, kind->noun);
    if (job->reading->weight && kind != &weir_table_source)
        return weir_refuse_weights(name, kind->noun, err);
    const weir_ingest_options *options = job->options;
    if (kind != &weir_table_source && options->time.count > 0 && !weir_time_is_row(&options->time))
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "%s is %s, and has no columns for --time; if its rows are in order, use --time row",
            name, kind->noun);
    if (options->group && kind != &weir_table_source &&
        (kind != &weir_image_source || !job->reading->labels))
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--group names a column of a table, or of the --labels of image files, and %s has none",
            name);
    return weir_source_check_flags(kind, sink->inputs, job->reading, err);
}

static weir_status check_sources(const weir_sink *sink, weir_error *err) {
    const weir_ingest_job *job = sink->job;
    for (int i = 0; i < job->source_count; i++)
        WEIR_TRY(weir_output_check_source(sink->output, job->sources[i], err));
    const char *labels = job->reading->labels;
    return labels ? weir_output_check_source(sink->output, labels, err) : WEIR_OK;
}

static weir_status ingest(weir_sink *sink, weir_error *err) {
    const weir_ingest_job *job = sink->job;
    const weir_source_kind *kind = NULL;
    WEIR_TRY(weir_output_open(&sink->output, job->output, &weir_dataset_output, err));
    WEIR_TRY(check_sources(sink, err));
    WEIR_TRY(list_inputs(sink, err));
    WEIR_TRY(common_kind(sink, &kind, err));
    WEIR_TRY(check_flags(sink, kind, err));
    if (job->options->append && weir_output_replaces(sink->output))
        return weir_append_run(sink, kind, err);
    if (job->options->append)
        weir_notice(job->context, "%s holds no dataset yet, so this starts one", job->output);
    if (weir_output_replaces(sink->output) && !job->options->overwrite) {
        WEIR_TRY(weir_provenance_check(job, sink->inputs, sink->input_count, err));
        weir_notice(job->context, "%s is already made from these sources and settings",
                    job->output);
        return WEIR_OK;
    }
    WEIR_TRY(weir_sink_fill(sink, kind->store, err));
    return weir_output_publish(sink->output, err);
}

weir_status weir_ingest_run(const weir_ingest_job *job, weir_error *err) {
    WEIR_TRY(check_job(job, err));
    weir_sink sink = {.job = job,
                      .describe_inputs = weir_provenance_of,
                      .budget = weir_budget_of(job->context),
                      .chooser = {job->context}};
    weir_status status = ingest(&sink, err);
    status = weir_output_explain(sink.output, status, err);
    weir_pool_close(sink.pool);
    for (int i = 0; i < sink.input_count; i++) weir_input_close(&sink.inputs[i]);
    free(sink.inputs);
    weir_dictionary_free(&sink.chooser.paths);
    weir_output_close(sink.output, false);
    return status;
}
