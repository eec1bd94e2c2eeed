#include "pipeline/split/rule.h"

#include "base/part.h"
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
    return options->fold || (options->val != 0 && !options->val_data);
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
    if (!run || !holds_rows_out(options)) return WEIR_OK;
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
    return options->split == WEIR_SPLIT_AUTO ? data->census.natural : options->split;
}

static bool is_drawn(const weir_train_options *options, const weir_data *data) {
    weir_split_kind kind = kind_of(options, data);
    return holds_rows_out(options) && (kind == WEIR_SPLIT_RANDOM || kind == WEIR_SPLIT_GROUP);
}

bool weir_split_follows_seed(const weir_train_options *options, const weir_data *data) {
    return data->format == 1 || (is_drawn(options, data) && !run_to_follow(data));
}

static weir_status check_flags(const weir_train_options *options, weir_error *err) {
    if (options->val == 1)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--val is the share of rows held out, so below 1; a tenth is --val 0.1");
    if ((options->val > 0) + (options->val_data != NULL) + (options->fold != NULL) > 1)
        return weir_fail(err, WEIR_ERR_USAGE, "give only one of --val, --val-data and --fold");
    if (options->fold && options->split == WEIR_SPLIT_TAIL)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--split tail goes with --val, not --fold; folds that move forward are --split time");
    return WEIR_OK;
}

static weir_status check_effects(const weir_train_options *options, const weir_data *data,
                                 weir_error *err) {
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
    if (options->val < 0) options->val = options->val_data || options->fold ? 0 : DEFAULT_FRACTION;
    if (options->split_seed < 0) options->split_seed = options->seed;
    *split = (weir_split_rule){.kind = options->split,
                               .fraction = options->val,
                               .seed = (uint64_t)options->split_seed,
                               .has_stopping_rows = options->fold && data->format > 1};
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

weir_status weir_split_examine(weir_data *data, const weir_train_options *given,
                               const weir_context *context, weir_error *err) {
    weir_train_options options = *given;
    WEIR_TRY(check_flags(&options, err));
    WEIR_TRY(inherit(&options, data, err));
    const weir_run *run = run_to_follow(data);
    bool repeats = run && json_is_true(json_object_get(run->seen, "repeatable"));
    weir_census_request request = {
        options.split,
        weir_split_share(options.val < 0 ? DEFAULT_FRACTION : options.val,
                         data->main.window.info->rows),
        repeats ? NULL : data->earlier};
    if (follows_format_1(data) || !holds_rows_out(&options) ||
        (options.split == WEIR_SPLIT_TAIL && !request.earlier))
        return WEIR_OK;
    WEIR_TRY(weir_census_take(&data->census, data->main.window.dataset, request, context, err));
    weir_census_tell(&data->census, context);
    return WEIR_OK;
}
