#include "pipeline/feed/split_rule.h"

#include "base/part.h"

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
    (void)data;
    if (options->split != WEIR_SPLIT_TAIL) options->split = WEIR_SPLIT_RANDOM;
    bool other_way = options->val_data || options->fold;
    if (options->val == 1)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--val is the share of rows held out, so below 1; a tenth is --val 0.1");
    if ((options->val > 0) + (options->val_data != NULL) + (options->fold != NULL) > 1)
        return weir_fail(err, WEIR_ERR_USAGE, "give only one of --val, --val-data and --fold");
    if (other_way && options->split == WEIR_SPLIT_TAIL)
        return weir_fail(err, WEIR_ERR_USAGE, "--split tail goes with --val, not --%s",
                         options->fold ? "fold" : "val-data");
    if (options->val < 0) options->val = other_way ? 0 : 0.1;
    if (options->split_seed < 0) options->split_seed = options->seed;
    *split = (weir_split_rule){
        .kind = options->split, .fraction = options->val, .seed = (uint64_t)options->split_seed};
    return options->fold ? parse_fold(options->fold, split, err) : WEIR_OK;
}
