/* Trains a model on a table, and writes its predictions to stdout.
 *
 *     fit TABLE.csv TARGET
 *
 * It leaves the folders `dataset` and `run` behind. */
#include <stdio.h>
#include <string.h>
#include <weir.h>

static bool show_epoch(void *user, const weir_progress *progress) {
    (void)user;
    if (strcmp(progress->stage, "epoch") == 0 && progress->best)
        fprintf(stderr, "epoch %d: %g\n", progress->epoch, progress->val_loss);
    return true;
}

static weir_status ingest(const char *table, const char *target, weir_error *err) {
    weir_ingest_options options = weir_ingest_defaults();
    options.target = (weir_list){1, {target}};
    return weir_ingest(&table, 1, "dataset", NULL, &options, NULL, err);
}

static weir_status train(weir_error *err) {
    weir_train_options options = weir_train_defaults();
    options.model = "dense:32,relu,dense";
    options.epochs = 30;
    weir_context context = weir_context_defaults();
    context.progress = show_epoch;

    weir_dataset *dataset = NULL;
    weir_summary *summary = NULL;
    weir_status status = weir_dataset_open(&dataset, "dataset", err);
    if (status == WEIR_OK) status = weir_train(dataset, "run", &options, &context, &summary, err);
    if (status == WEIR_OK)
        fprintf(stderr, "kept epoch %g\n", weir_summary_number(summary, "best_epoch"));
    weir_summary_free(summary);
    weir_dataset_close(dataset);
    return status;
}

static weir_status predict(const char *table, weir_error *err) {
    weir_run *run = NULL;
    weir_status status = weir_run_open(&run, "run", err);
    if (status == WEIR_OK)
        status = weir_predict(run, table, NULL, stdout, NULL, NULL, NULL, NULL, err);
    weir_run_close(run);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: fit TABLE.csv TARGET\n", stderr);
        return 2;
    }
    weir_error err;
    if (ingest(argv[1], argv[2], &err) == WEIR_OK && train(&err) == WEIR_OK &&
        predict(argv[1], &err) == WEIR_OK)
        return 0;
    fprintf(stderr, "fit: %s\n", err.message);
    return 1;
}
