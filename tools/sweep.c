#include <math.h>
#include <string.h>

#include "tools/cli.h"
#include "tools/print.h"
#include "tools/sbatch.h"

enum { MOST_COLUMNS = WEIR_LIST_CAPACITY + 8, USUAL_PARTS = 4 };

static void print_size(const json_t *summary) {
    printf("%s trial%s", cli_count_at(summary, "trials").text,
           cli_number_at(summary, "trials") == 1 ? "" : "s");
    if (cli_number_at(summary, "folds") > 1)
        printf(" of %s folds", cli_count_at(summary, "folds").text);
    if (cli_number_at(summary, "repeats") > 1)
        printf(", repeated with %s seeds", cli_count_at(summary, "repeats").text);
}

void cli_print_study_plan(const json_t *summary) {
    if (json_object_get(summary, "recipe"))
        printf("Recipe of the first trial: %s\n\n", cli_text_at(summary, "recipe"));
    print_size(summary);
    printf("; %s at a time\n", cli_count_at(json_object_get(summary, "plan"), "side_by_side").text);
    cli_print_plan(summary);
}

static void add_score(cli_table *table, const json_t *trial, const char *key) {
    double spread = cli_number_at(trial, cli_phrase_of("%s_std", key).text);
    cli_table_add(table, isnan(spread) ? "%s" : "%s ± %.*g",
                  cli_number(cli_number_at(trial, key)).text,
                  spread >= 100 ? (int)log10(spread) + 1 : 2, spread);
}

static void add_setting(cli_table *table, const json_t *value) {
    if (json_is_string(value))
        cli_table_add(table, "%s", json_string_value(value));
    else
        cli_table_add(table, "%.15g", json_number_value(value));
}

static void print_leaders(const json_t *summary) {
    const json_t *varied = json_object_get(summary, "varied"),
                 *leaders = json_object_get(summary, "leaders");
    char ranked[32], alignment[MOST_COLUMNS] = "";
    snprintf(ranked, sizeof ranked, "val_%s", cli_text_at(summary, "metric"));
    const char *beside = strcmp(ranked, "val_loss") != 0                           ? "val_loss"
                         : json_object_get(json_array_get(leaders, 0), "val_rmse") ? "val_rmse"
                                                                                   : "val_accuracy";
    memset(alignment, 'r', json_array_size(varied) + 4);
    cli_table table = {.alignment = alignment};
    cli_table_add(&table, "trial");
    for (size_t i = 0; i < json_array_size(varied); i++)
        add_setting(&table, json_array_get(varied, i));
    cli_table_add_all(&table, (const char *[]){ranked, beside, "best epoch", NULL});
    for (size_t place = 0; place < json_array_size(leaders); place++) {
        const json_t *trial = json_array_get(leaders, place);
        cli_table_add(&table, "%.0f", cli_number_at(trial, "trial"));
        for (size_t i = 0; i < json_array_size(varied); i++)
            add_setting(&table, json_object_get(json_object_get(trial, "settings"),
                                                json_string_value(json_array_get(varied, i))));
        add_score(&table, trial, ranked);
        add_score(&table, trial, beside);
        cli_table_add(&table, "%s", cli_count_at(trial, "best_epoch").text);
    }
    cli_table_print(&table);
}

static void print_ensemble(const json_t *ensemble) {
    const json_t *trials = json_object_get(ensemble, "trials"), *score = NULL;
    const char *key = NULL;
    printf("\nThe ensemble is the mean of trial%s", json_array_size(trials) == 1 ? "" : "s");
    for (size_t i = 0; i < json_array_size(trials); i++)
        printf(i ? ", %.0f" : " %.0f", json_number_value(json_array_get(trials, i)));
    puts(":");
    cli_table table = {.alignment = "ll"};
    json_object_foreach ((json_t *)ensemble, key, score)
        if (json_is_number(score))
            cli_table_add_all(
                &table, (const char *[]){key, cli_number(json_number_value(score)).text, NULL});
    cli_table_print(&table);
}

void cli_print_study(const json_t *summary) {
    print_size(summary);
    printf(" on %s", cli_text_at(summary, "device"));
    const char *state = NULL, *separator = ":";
    const json_t *count = NULL;
    json_object_foreach (json_object_get(summary, "states"), state, count) {
        if (json_integer_value(count) == 0) continue;
        printf("%s %s %s", separator, cli_count(json_integer_value(count)).text, state);
        separator = ",";
    }
    printf("\nPeak memory: %s\n", cli_peak(summary).text);
    if (json_object_get(summary, "positive")) {
        fputs("Positive class: ", stdout);
        cli_print_line(cli_text_at(summary, "positive"));
    }
    putchar('\n');
    if (json_array_size(json_object_get(summary, "leaders")) > 0) print_leaders(summary);
    if (cli_number_at(summary, "unfinished") > 0) {
        printf("\nOther parts have %s to go; the last to finish writes best/.\n",
               cli_count_at(summary, "unfinished").text);
        return;
    }
    if (json_object_get(summary, "ensemble")) print_ensemble(json_object_get(summary, "ensemble"));
    printf("\nThis trains the best%s again:\n  ",
           cli_number_at(summary, "folds") > 1 ? "'s first fold" : "");
    cli_print_line(cli_text_at(json_object_get(summary, "best"), "command"));
}

/* It is planned as one of the job's parts, so that what they would refuse is refused now. */
static weir_status prepare_job(cli_job *job, const char *parts, weir_train_options *training,
                               weir_sweep_options *options, weir_error *err) {
    if (options->part)
        return cli_fail(err, WEIR_ERR_USAGE,
                        "the script sets --part itself; say how many with --parts N");
    training->dry_run = true;
    options->part = "0/1";
    if (!parts || cli_parse_count(parts, 1, 1000000, &job->parts)) return WEIR_OK;
    return cli_fail(err, WEIR_ERR_USAGE, "--parts takes a count from 1 to 1000000, not '%s'",
                    parts);
}

weir_status cli_sweep(cli_call *cli, weir_error *err) {
    const char *output = NULL, *sbatch = NULL, *parts = NULL;
    cli_job job = {.parts = USUAL_PARTS};
    weir_train_options training = weir_train_defaults();
    weir_sweep_options options = weir_sweep_defaults();
    const cli_syntax syntax = {
        .usage = "sweep DATASET [--model SPEC] [--vary NAME=VALUES]... -o STUDY [FLAGS]",
        .example =
            "sweep houses --model dense:{n},relu,dense --vary n=32,64 --vary lr=log:1e-4:1e-1 "
            "--trials 50 -o study",
        .least_operands = 1,
        .most_operands = 1,
        .flags = {{"output", 'o', "STUDY", "the folder to write; the same command resumes",
                   &output},
                  CLI_SBATCH_FLAG(&sbatch),
                  {"parts", 0, "N", "with --sbatch, the jobs in its array (default: 4)", &parts}},
        .options = {&options.header, &training.header},
        .takes_limits = true,
        .takes_device = true,
    };
    weir_dataset *dataset = NULL;
    weir_summary *summary = NULL;
    weir_status status = cli_parse(cli, &syntax, err);
    if (status == WEIR_OK && parts && !sbatch)
        status =
            cli_fail(err, WEIR_ERR_USAGE, "--parts goes with --sbatch; one job takes --part I/N");
    if (status == WEIR_OK && sbatch) status = prepare_job(&job, parts, &training, &options, err);
    if (status == WEIR_OK && sbatch) status = cli_sbatch_prepare(cli, output, err);
    if (status == WEIR_OK) status = weir_dataset_open(&dataset, cli->operands[0], err);
    if (status == WEIR_OK)
        status = weir_sweep(dataset, output, &training, &options, &cli->context, &summary, err);
    weir_dataset_close(dataset);
    if (status != WEIR_OK) return status;
    job.parts = (int)fmin(job.parts, weir_summary_number(summary, "plan.most_parts"));
    if (sbatch) return cli_sbatch_show(cli, summary, job, err);
    return cli_show(cli, summary, training.dry_run ? cli_print_study_plan : cli_print_study, err);
}
