#include "pipeline/fit/recipe.h"

#include "pipeline/score/tracker.h"

enum { MEMBERS = 5, MOST_BAGGED_ROWS = 100000, VALIDATED_ROWS = 4000 };

bool weir_recipe_suits(const weir_train_options *options, const weir_data *data) {
    return !options->model && !options->init && !weir_data_forecasts(data) && data->format > 1 &&
           weir_model_reads_columns(data->schema);
}

/* The most folds that the rows can be cut into at random; 0 if the flags or their order rule that
 * out. */
static int64_t most_bags(const weir_train_options *options, const weir_data *data) {
    const weir_census *census = &data->census;
    const weir_split_kind kind = options->split == WEIR_SPLIT_AUTO ? census->natural : options->split;
    if (options->val >= 0 || options->val_data || options->fold || options->members < 2 ||
        (kind != WEIR_SPLIT_RANDOM && kind != WEIR_SPLIT_GROUP))
        return 0;
    int64_t units = census->bucket_count > 0 ? 0 : data->main.window.info->rows;
    for (int i = 0; i < census->bucket_count; i++) units += census->buckets[i].rows > 0;
    return units < 2 ? 0 : units;
}

void weir_recipe_apply(weir_recipe *recipe, weir_train_options *options, const weir_data *data,
                       int variant) {
    const double rows = (double)data->main.window.info->rows;
    snprintf(recipe->model, sizeof recipe->model,
             "embed:4,dense:128,silu,dropout:%g,dense:128,silu,dense", 0.1 * (variant % 3));
    options->model = recipe->model;
    options->effort = WEIR_EFFORT_AUTO;
    if (options->members == 0) options->members = MEMBERS;
    if (options->bag == 0 && rows <= MOST_BAGGED_ROWS)
        options->bag = (int)fmin((double)most_bags(options, data),
                                 fmin(256, ceil(options->members * fmax(1, rows / VALIDATED_ROWS))));
    if (options->batch <= 0) options->batch = rows < 4000 ? 64 : 256;
    if (options->average < 0) options->average = 0.1;
    if (options->optimizer != WEIR_OPTIMIZER_ADAM && options->optimizer != WEIR_OPTIMIZER_ADAMW)
        return;
    if (options->lr < 0) options->lr = variant < 3 ? 0.003 : 0.01;
    if (options->beta2 < 0) options->beta2 = 0.95;
}

json_t *weir_recipe_flags(const weir_train_options *options) {
    const weir_phrase none = {""};
    return json_sprintf(
        "--model %s --members %d%s --batch %d --lr %s%s --weight-decay %s --average %s%s%s",
        options->model, options->members,
        (options->bag > 0 ? weir_phrase_of(" --bag %d", options->bag) : none).text, options->batch,
        weir_double_text(options->lr).text,
        (options->beta2 >= 0 ? weir_phrase_of(" --beta2 %s", weir_double_text(options->beta2).text) : none).text,
        weir_double_text(options->weight_decay).text, weir_double_text(options->average).text,
        (options->epochs != WEIR_UNLIMITED_EPOCHS ? weir_phrase_of(" --epochs %d", options->epochs) : none).text,
        (options->patience >= 0 ? weir_phrase_of(" --patience %d", options->patience) : none).text);
}
