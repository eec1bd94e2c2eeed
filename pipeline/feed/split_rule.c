#include "pipeline/feed/split_rule.h"

#include <string.h>

#include "base/context.h"
#include "base/part.h"
#include "pipeline/feed/audit.h"
#include "pipeline/options.h"
#include "pipeline/run/run.h"

#define DEFAULT_FRACTION 0.1

static weir_phrase kind_name(weir_split_kind kind) {
    return weir_option_choice_name(&weir_train_table, "split", kind);
}

json_t *weir_split_describe(const weir_split *split) {
    if (split->side_rows[WEIR_SIDE_VALIDATION] == 0) return json_null();
    return json_string(kind_name(split->rule.kind).text);
}

static bool holds_rows_out(const weir_train_options *options) {
    return options->fold || options->bag > 0 || (options->val != 0 && !options->val_data);
}

bool weir_split_is_given(const weir_train_options *options, const weir_dataset *dataset) {
    if (options->split != WEIR_SPLIT_AUTO) return options->split == WEIR_SPLIT_GIVEN;
    return options->val < 0 && !options->val_data && !options->fold &&
           weir_manifest_rows_in(&dataset->manifest, WEIR_SET_VAL) > 0;
}

static const weir_manifest *manifest_of(const weir_data *data) {
    return &data->main.window.dataset->manifest;
}

static double given_share(const weir_data *data) {
    double rows = (double)weir_manifest_rows_in(manifest_of(data), WEIR_SET_VAL);
    return rows / (rows + (double)weir_manifest_rows_in(manifest_of(data), WEIR_SET_TRAIN));
}

/* The run of --init, if it was trained on this very dataset. */
static const weir_run *run_to_follow(const weir_data *data) {
    uint64_t digest = 0;
    if (!data->earlier || data->format == 1) return NULL;
    weir_json_checksum_value(json_object_get(data->earlier->settings, "dataset"), &digest);
    return digest == data->main.window.info->digest ? data->earlier : NULL;
}

static weir_status refuse_other_split(const char *flag, const char *then, weir_error *err) {
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--init was trained on this dataset, and another split would validate on rows "
                     "that it was trained on. Its --%s was %s. Leave out --val, --fold, --folds, "
                     "--split and --split-seed to keep its split, or give --val-data",
                     flag, then);
}

static weir_status inherit(weir_train_options *options, const weir_data *data, weir_error *err) {
    const weir_run *run = run_to_follow(data);
    if (!run || !holds_rows_out(options) || weir_split_is_given(options, data->main.window.dataset))
        return WEIR_OK;
    weir_train_options then = *options;
    then.val = weir_json_number_at(run->settings, "val");
    then.fold = weir_json_text_at(run->settings, "fold");
    then.split_seed = json_integer_value(json_object_get(run->settings, "split-seed"));
    const char *kind = weir_json_text_at(run->settings, "split");
    WEIR_TRY(
        weir_option_table_set(&weir_train_table, &then.header, "split", kind ? kind : "", err));
    if (!then.fold && !(then.val > 0))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--init was trained on every row of %s, so none is left to validate on; "
                         "give other rows with --val-data, or use --val 0",
                         data->path);
    if (then.split == WEIR_SPLIT_GIVEN)
        return refuse_other_split("split", "given, by the dataset's val set", err);
    weir_part now = {0}, earlier = {0};
    if (options->fold && !(then.fold && weir_part_parse(then.fold, &earlier) &&
                           weir_part_parse(options->fold, &now) && now.index == earlier.index &&
                           now.count == earlier.count))
        return refuse_other_split("fold", then.fold ? then.fold : "not given", err);
    if (options->val > 0 && options->val != then.val)
        return refuse_other_split("val", then.fold ? "not given" : weir_double_text(then.val).text,
                                  err);
    if (options->split != WEIR_SPLIT_AUTO && options->split != then.split)
        return refuse_other_split("split", kind, err);
    if (options->split_seed >= 0 && options->split_seed != then.split_seed)
        return refuse_other_split("split-seed", weir_double_text((double)then.split_seed).text,
                                  err);
    if (then.split == WEIR_SPLIT_TAIL || then.split == WEIR_SPLIT_TIME)
        then.split_seed = options->split_seed;
    *options = then;
    return WEIR_OK;
}

static weir_split_kind kind_of(const weir_train_options *options, const weir_data *data) {
    if (weir_split_is_given(options, data->main.window.dataset)) return WEIR_SPLIT_GIVEN;
    if (weir_data_forecasts(data)) return WEIR_SPLIT_TIME;
    return options->split == WEIR_SPLIT_AUTO ? data->census.natural : options->split;
}

static bool is_drawn(const weir_train_options *options, const weir_data *data) {
    weir_split_kind kind = kind_of(options, data);
    return holds_rows_out(options) && (kind == WEIR_SPLIT_RANDOM || kind == WEIR_SPLIT_GROUP);
}

bool weir_split_follows_seed(const weir_train_options *options, bool has_folds,
                             const weir_data *data) {
    weir_train_options trial = *options;
    if (has_folds) trial.fold = "0/2"; /* Any will do. */
    return data->format == 1 || (is_drawn(&trial, data) && !run_to_follow(data));
}

static weir_status check_flags(const weir_train_options *options, weir_error *err) {
    if (options->val == 1)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--val is the share of rows held out, so below 1; a tenth is --val 0.1");
    if ((options->val > 0) + (options->val_data != NULL) + (options->fold != NULL) > 1)
        return weir_fail(err, WEIR_ERR_USAGE, "give only one of --val, --val-data and --fold");
    if (options->bag > 0 &&
        (options->val > 0 || options->val_data || options->fold || options->init))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--bag chooses the validation rows, and needs members that have not seen "
                         "them; leave out it, or --val, --val-data, --fold, --folds and --init");
    if (options->fold && options->split == WEIR_SPLIT_TAIL)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--split tail goes with --val, not --fold; folds that move forward are --split time");
    return WEIR_OK;
}

static weir_status check_given(const weir_train_options *options, const weir_data *data,
                               weir_error *err) {
    if (given_share(data) == 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--split given needs a validation set, and %s has none; ingest a folder "
                         "that holds train and val",
                         data->path);
    if (options->fold || options->val_data ||
        (options->val >= 0 && options->val != given_share(data)))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--split given validates on the dataset's own val set; leave it out, or "
                         "--val, --val-data, --fold and --folds");
    if (options->split_seed >= 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--split-seed has no effect, since %s came with its validation set; leave "
                         "it out, or give --val",
                         data->path);
    return WEIR_OK;
}

static weir_status check_effects(const weir_train_options *options, const weir_data *data,
                                 weir_error *err) {
    if (kind_of(options, data) == WEIR_SPLIT_GIVEN) return check_given(options, data, err);
    const char *why =
        options->val_data ? "--val-data gives the validation rows" : "no rows are held out";
    if (options->split != WEIR_SPLIT_AUTO && !holds_rows_out(options))
        return weir_fail(err, WEIR_ERR_USAGE, "--split %s has no effect, since %s; leave it out%s",
                         kind_name(options->split).text, why,
                         options->val_data ? "" : ", or give --val");
    if (options->split_seed < 0 || is_drawn(options, data)) return WEIR_OK;
    if (holds_rows_out(options))
        why = kind_of(options, data) == WEIR_SPLIT_TAIL
                  ? "the last rows are held out"
                  : "the latest rows are held out, unless --split random says otherwise";
    return weir_fail(err, WEIR_ERR_USAGE, "--split-seed has no effect, since %s; leave it out",
                     why);
}

static weir_status check_bags(const weir_train_options *options, weir_error *err) {
    if (options->members < 2)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--bag gives each member a fold to leave out; give --members 2 or more, "
                         "or use --val");
    if (options->split == WEIR_SPLIT_RANDOM || options->split == WEIR_SPLIT_GROUP) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--bag draws its folds at random, but these rows are split by %s; leave it "
                     "out, or give --split random",
                     kind_name(options->split).text);
}

static weir_status parse_fold(const char *text, weir_split_rule *split, weir_error *err) {
    weir_part fold;
    if (!weir_part_parse(text, &fold) || fold.count < 2)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--fold takes I/K with K at least 2 and I from 0 to K - 1, such as 0/5, "
                         "not '%s'",
                         text);
    split->fold = fold.index;
    split->folds = fold.count;
    return WEIR_OK;
}

weir_status weir_split_rule_resolve(weir_train_options *options, const weir_data *data,
                                    weir_split_rule *split, weir_error *err) {
    WEIR_TRY(check_flags(options, err));
    WEIR_TRY(inherit(options, data, err));
    if (data->format > 1) WEIR_TRY(check_effects(options, data, err));
    options->split = kind_of(options, data);
    if (options->split == WEIR_SPLIT_GIVEN) options->val = given_share(data);
    if (options->val < 0)
        options->val =
            options->val_data || options->fold || options->bag > 0 ? 0 : DEFAULT_FRACTION;
    if (options->split_seed < 0) options->split_seed = options->seed;
    *split = (weir_split_rule){.kind = options->split,
                               .fraction = options->val,
                               .seed = (uint64_t)options->split_seed,
                               .has_stopping_rows = options->fold && data->format > 1,
                               .sets = manifest_of(data)->sets,
                               WEIR_MAX(options->bag, 0),
                               options->bag > 0 ? options->members : 0};
    if (options->bag > 0) return check_bags(options, err);
    return options->fold ? parse_fold(options->fold, split, err) : WEIR_OK;
}

/* Format 1 took no census, so its split comes out the same only without one. */
static bool follows_format_1(const weir_data *data) {
    const weir_run *run = run_to_follow(data);
    return data->format == 1 || (run && run->format == 1);
}

bool weir_split_is_repeatable(const weir_data *data) {
    return !follows_format_1(data) && !data->census.follows_seen;
}

static void count_class(void *user, const weir_row_view *row) {
    weir_data *data = user;
    data->class_rows[data->main.binding.class_of_code[(int)row->y[0]]]++;
}

/* From here on, the data's counts of classes are those of its training set. */
static weir_status examine_sets(weir_data *data, const weir_context *context, weir_error *err) {
    const weir_manifest *manifest = manifest_of(data);
    if (weir_manifest_rows_in(manifest, WEIR_SET_TRAIN) == 0)
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "%s has no train set, and no other is trained on; ingest a folder that holds train too",
            data->path);
    int64_t test_rows = weir_manifest_rows_in(manifest, WEIR_SET_TEST);
    if (test_rows > 0)
        weir_notice(context, "the test set, of %lld row%s, is left for `weir eval`",
                    (long long)test_rows, weir_plural(test_rows));
    if (!data->class_rows) return WEIR_OK;
    memset(data->class_rows, 0, data->main.binding.class_codes * sizeof *data->class_rows);
    return weir_set_visit(data->main.window.dataset, WEIR_SET_TRAIN, count_class, data, context,
                          err);
}

weir_status weir_split_examine(weir_data *data, const weir_train_options *given,
                               const weir_context *context, weir_error *err) {
    weir_train_options options = *given;
    WEIR_TRY(check_flags(&options, err));
    WEIR_TRY(inherit(&options, data, err));
    if (manifest_of(data)->sets.count > 0) WEIR_TRY(examine_sets(data, context, err));
    bool is_given = weir_split_is_given(&options, data->main.window.dataset);
    if (is_given) WEIR_TRY(weir_audit_val_set(data, context, err));
    const weir_run *run = run_to_follow(data);
    bool repeats = run && json_is_true(json_object_get(run->seen, "repeatable"));
    weir_census_request request = {
        options.split,
        weir_split_share(options.val < 0 ? DEFAULT_FRACTION : options.val,
                         weir_manifest_rows_in(manifest_of(data), WEIR_SET_TRAIN)),
        repeats ? NULL : data->earlier};
    /* A forecast is split by its timeline, and needs a census only for what --init has seen. */
    if (weir_data_forecasts(data) && !request.earlier) return WEIR_OK;
    if (weir_data_forecasts(data)) request.kind = WEIR_SPLIT_TIME;
    if (follows_format_1(data) || !holds_rows_out(&options) || options.split == WEIR_SPLIT_GIVEN ||
        (options.split == WEIR_SPLIT_TAIL && !request.earlier))
        return WEIR_OK;
    /* Even beside a validation set, since a study may yet make folds. */
    WEIR_TRY(weir_census_take(&data->census, data->main.window.dataset, request, context, err));
    if (!is_given) weir_census_tell(&data->census, context);
    return WEIR_OK;
}
