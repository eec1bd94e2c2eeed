#include <math.h>

#include "tools/cli.h"
#include "tools/print.h"
#include "tools/sbatch.h"

static cli_phrase shape_text(const json_t *shape) {
    cli_phrase phrase = {{0}};
    for (size_t i = 0, length = 0; i < json_array_size(shape); i++)
        length += snprintf(phrase.text + length, sizeof phrase.text - length, i ? "x%d" : "%d",
                           (int)json_integer_value(json_array_get(shape, i)));
    return phrase;
}

static void print_layers(const json_t *summary) {
    printf("Model: %s parameters", cli_count_at(summary, "parameters").text);
    if (cli_number_at(summary, "trained_parameters") < cli_number_at(summary, "parameters"))
        printf(", of which %s are trained", cli_count_at(summary, "trained_parameters").text);
    if (cli_number_at(summary, "members") > 1)
        printf(", in %s members", cli_count_at(summary, "members").text);
    putchar('\n');
    cli_table table = {.alignment = "lrr"};
    cli_table_add_all(&table, (const char *[]){"layer", "outputs", "parameters", NULL});
    const json_t *layers = json_object_get(summary, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        cli_table_add(&table, "%s", cli_text_at(layer, "layer"));
        cli_table_add(&table, "%s", shape_text(json_object_get(layer, "shape")).text);
        cli_table_add(
            &table, "%s",
            cli_number_at(layer, "parameters") > 0 ? cli_count_at(layer, "parameters").text : "");
    }
    cli_table_print(&table);
}

static void print_economies(const json_t *economies) {
    if (json_array_size(economies) > 0) puts("\nTo save memory:");
    for (size_t i = 0; i < json_array_size(economies); i++)
        printf("  %s: %s\n", cli_text_at(json_array_get(economies, i), "name"),
               cli_text_at(json_array_get(economies, i), "detail"));
}

static void print_forecast(const json_t *summary) {
    if (json_object_get(summary, "horizon"))
        printf("Forecast: the next %s from the last %s, in steps of %s\n",
               cli_count_at(summary, "horizon").text, cli_count_at(summary, "lookback").text,
               cli_text_at(summary, "step"));
}

static void print_plan(const json_t *summary) {
    if (json_object_get(summary, "recipe"))
        printf("Recipe: %s\n\n", cli_text_at(summary, "recipe"));
    print_layers(summary);
    const char *rows = json_object_get(summary, "horizon") ? "windows" : "rows";
    putchar('\n');
    print_forecast(summary);
    printf("Data: %s training %s and %s validation %s, in batches of %s\n",
           cli_count_at(summary, "train_rows").text, rows, cli_count_at(summary, "val_rows").text,
           rows, cli_count_at(summary, "batch").text);
    if (json_object_get(summary, "bag"))
        puts("Validation: out of fold, by the member that was not trained on the row");
    if (isnan(cli_number_at(summary, "most_epochs")))
        printf("Epochs: until validation has not improved for %s\n",
               cli_count_at(summary, "patience").text);
    else
        printf("Epochs: %s\n", cli_count_at(summary, "most_epochs").text);
    cli_print_plan(summary);
    print_economies(json_object_get(json_object_get(summary, "plan"), "economies"));
}

static void print_result(const json_t *summary) {
    print_forecast(summary);
    printf("Trained %s epoch%s (%s step%s) in %s on %s; kept epoch %s%s\n",
           cli_count_at(summary, "epochs").text, cli_number_at(summary, "epochs") == 1 ? "" : "s",
           cli_count_at(summary, "steps").text, cli_number_at(summary, "steps") == 1 ? "" : "s",
           cli_duration(cli_number_at(summary, "train_seconds")).text,
           cli_text_at(summary, "device"), cli_count_at(summary, "best_epoch").text,
           cli_number_at(summary, "best_epoch") == 0 ? ", the starting weights" : "");
    static const char *const scores[] = {"loss",     "val_loss",   "val_accuracy",
                                         "val_auc",  "val_pr_auc", "val_f1",
                                         "val_rmse", "val_mae",    "threshold"};
    cli_table table = {.alignment = "ll"};
    for (size_t i = 0; i < sizeof scores / sizeof *scores; i++) {
        double score = cli_number_at(summary, scores[i]);
        if (isnan(score)) continue;
        cli_table_add(&table, "%s", scores[i]);
        cli_table_add(&table, "%s", cli_number(score).text);
    }
    if (json_object_get(summary, "positive"))
        cli_table_add_all(
            &table, (const char *[]){"positive class", cli_text_at(summary, "positive"), NULL});
    cli_table_add(&table, "peak memory");
    cli_table_add(&table, "%s", cli_peak(summary).text);
    cli_table_print(&table);
}

static weir_status prepare_job(cli_call *cli, const char *output, weir_train_options *options,
                               weir_error *err) {
    options->dry_run = true;
    if (options->distributed && options->ranks == 0) options->ranks = 2;
    return cli_sbatch_prepare(cli, output, err);
}

weir_status cli_train(cli_call *cli, weir_error *err) {
    const char *output = NULL, *sbatch = NULL;
    weir_train_options options = weir_train_defaults();
    const cli_syntax syntax = {
        .usage = "train DATASET [--model SPEC] -o RUN [FLAGS]",
        .example = "train houses -o run",
        .least_operands = 1,
        .most_operands = 1,
        .flags = {{"output", 'o', "RUN", "the folder to write; the same command resumes", &output},
                  CLI_SBATCH_FLAG(&sbatch)},
        .options = {&options.header},
        .takes_limits = true,
        .takes_device = true,
    };
    weir_dataset *dataset = NULL;
    weir_summary *summary = NULL;
    weir_status status = cli_parse(cli, &syntax, err);
    if (status == WEIR_OK && sbatch) status = prepare_job(cli, output, &options, err);
    if (status == WEIR_OK && !output && !options.dry_run)
        status = cli_fail(err, WEIR_ERR_USAGE, "name the run's folder with -o");
    if (status == WEIR_OK) status = weir_dataset_open(&dataset, cli->operands[0], err);
    if (status == WEIR_OK)
        status = weir_train(dataset, output, &options, &cli->context, &summary, err);
    weir_dataset_close(dataset);
    if (status != WEIR_OK) return status;
    if (sbatch) return cli_sbatch_show(cli, summary, (cli_job){.ranks = options.ranks}, err);
    if (weir_summary_number(summary, "rank") > 0) {
        weir_summary_free(summary);
        return WEIR_OK;
    }
    if (options.effort == WEIR_EFFORT_BEST)
        return cli_show(cli, summary, options.dry_run ? cli_print_study_plan : cli_print_study,
                        err);
    return cli_show(cli, summary, options.dry_run ? print_plan : print_result, err);
}
