#include "ingest/ingest.h"

#include "api/api.h"
#include "pipeline/run/best.h"
#include "pipeline/run/run.h"
#include "store/dataset.h"

/* --like names a run, a study or a dataset. */
static weir_status load_like(weir_schema *schema, const char *path, weir_error *err) {
    weir_run *run = NULL;
    weir_dataset *dataset = NULL;
    weir_status status = weir_best_exists(path) ? weir_run_open(&run, path, err)
                                                : weir_dataset_open(&dataset, path, err);
    if (status == WEIR_OK)
        status = weir_schema_copy(schema,
                                  run ? &run->schema : &weir_dataset_info_of(dataset)->schema, err);
    else
        weir_error_prefix(err, "--like: ");
    if (status == WEIR_OK && schema->reconstructs) weir_schema_drop_targets(schema);
    weir_run_close(run);
    weir_dataset_close(dataset);
    return status;
}

weir_status weir_ingest(const char *const *sources, int source_count, const char *output,
                        const weir_source_options *reading, const weir_ingest_options *options,
                        const weir_context *context, weir_error *err) {
    weir_source_options own_reading = weir_source_defaults();
    weir_ingest_options own_options = weir_ingest_defaults();
    weir_context own_context = weir_context_defaults();
    WEIR_TRY(weir_options_copy(&own_reading.header, reading, err));
    WEIR_TRY(weir_options_copy(&own_options.header, options, err));
    WEIR_TRY(weir_options_copy(&own_context.header, context, err));
    if (source_count < 1) return weir_fail(err, WEIR_ERR_USAGE, "name a file to ingest");
    if (!output) return weir_fail(err, WEIR_ERR_USAGE, "name the dataset's folder with -o");

    weir_schema like = {0};
    weir_ingest_job job = {.sources = sources,
                           .source_count = source_count,
                           .output = output,
                           .like = own_options.like ? &like : NULL,
                           .reading = &own_reading,
                           .options = &own_options,
                           .context = &own_context};
    weir_status status = job.like ? load_like(&like, own_options.like, err) : WEIR_OK;
    if (status == WEIR_OK) status = weir_ingest_run(&job, err);
    weir_schema_free(&like);
    return status;
}
