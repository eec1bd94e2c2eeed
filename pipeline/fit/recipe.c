#include "pipeline/fit/recipe.h"

#include "pipeline/options.h"
#include "pipeline/score/tracker.h"

enum {
    VALIDATED_ROWS = 8000,        /* More would hardly choose a better epoch. */
    MOST_BAGGED_ROWS = 200000,    /* Beyond these, a few held-out rows are not missed. */
    MOST_FIRST_WEIGHTS = 1 << 19, /* In the first dense layer, of all members. */
};

/* All that differs between one table's recipe and another's. */
typedef struct design {
    double members, vector, bins, width, depth, input_dropout, dropout;
    double batch, epochs, rate, decay, l1;
} design;

/* By the table's rows. Few rows gain most from many narrow members, and many rows from width. */
static const struct {
    double most_rows;
    design design;
} sizes[] = {
    {400, {12, 4, 24, 32, 2, .batch = 32}},         {2000, {12, 4, 48, 48, 2, .batch = 64}},
    {8000, {8, 4, 64, 64, 2, .batch = 64}},         {32000, {5, 4, 128, 96, 3, .batch = 128}},
    {200000, {4, 4, 128, 128, 3, .batch = 256}},    {1000000, {2, 4, 128, 192, 3, .batch = 512}},
    {INFINITY, {1, 4, 128, 256, 3, .batch = 1024}},
};

/* Factors. The first is the normal recipe. They differ as much as still suits most tables, since an
 * ensemble gains from differences. */
static const design variants[WEIR_BEST_VARIANTS] = {
    /* members, vector, bins, width, depth, the dropouts, batch, epochs, rate, decay, l1 */
    {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1},     {1, 1, 1, 1, 1, 0, 0, 1, 2, 0.5, 0.5, 0},
    {1, 1, 0.5, 2, 1, 1, 4, 1, 1, 0.7, 1, 2}, {1, 2, 0.06, 1, 1, 0, 1, 1, 1.5, 1, 1, 1},
    {1, 1, 2, 1, 1, 2, 2, 1, 1, 2, 1.5, 4},   {1, 0.5, 0.25, 1.3, 1.4, 0.5, 1, 1, 1.5, 0.5, 3, 0.3},
};

bool weir_recipe_suits(const weir_train_options *options, const weir_data *data) {
    return !options->model && !options->init && !weir_data_forecasts(data) && data->format > 1 &&
           weir_model_reads_columns(data->schema) && !data->schema->reconstructs;
}

static double rows_of(const weir_data *data) {
    return (double)weir_manifest_rows_in(&data->main.window.dataset->manifest, WEIR_SET_TRAIN);
}

/* A wide table gets shorter vectors and fewer bins, and then fewer members. */
static void narrow(design *plan, const weir_schema *schema) {
    const double columns = schema->shape[0];
    plan->vector = columns <= 64 ? plan->vector : columns <= 256 ? 2 : 1;
    plan->bins = fmax(8, fmin(plan->bins, 4096 / columns));
    const double weights =
        ((double)weir_model_inputs(schema) + columns * plan->vector) * plan->width;
    plan->members = fmin(plan->members, fmax(2, floor(MOST_FIRST_WEIGHTS / weights)));
}

static design design_for(const weir_data *data, weir_effort effort, int variant) {
    const double rows = rows_of(data);
    int size = 0;
    while (rows > sizes[size].most_rows) size++;
    design plan = sizes[size].design;
    narrow(&plan, data->schema);
    plan.epochs = fmin(200, fmax(3, 6400 / sqrt(rows)));
    plan.rate = 0.01;
    plan.input_dropout = weir_schema_has_choices(data->schema) ? 0.1 : 0;
    plan.dropout = 0.05;
    /* The more columns there are for each row, the more of them fit only noise. */
    const double columns = data->schema->shape[0];
    plan.l1 = fmin(0.008 * fmax(0, columns - 8) / rows, 1e-4 * sqrt(columns / 50));
    if (effort == WEIR_EFFORT_FAST) {
        plan.members = ceil(plan.members / 3);
        plan.width *= 2.0 / 3;
        plan.epochs /= 2;
    }
    const design by = variants[variant];
    return (design){plan.members * by.members,
                    ceil(plan.vector * by.vector),
                    ceil(plan.bins * by.bins),
                    16 * round(plan.width * by.width / 16),
                    round(plan.depth * by.depth),
                    plan.input_dropout * by.input_dropout,
                    plan.dropout * by.dropout,
                    plan.batch * by.batch,
                    ceil(plan.epochs * by.epochs),
                    plan.rate * by.rate,
                    by.decay,
                    plan.l1 * by.l1};
}

/* So that the flag is short to write. */
static double two_digits(double value) {
    const double unit = pow(10, 1 - floor(log10(value)));
    return round(value * unit) / unit;
}

static void write_model(weir_recipe *recipe, design plan) {
    char *text = recipe->model;
    text += sprintf(text, "embed:%.0f:bins=%.0f", plan.vector, plan.bins);
    if (plan.l1 > 0)
        text += sprintf(text, ":l1=%s", weir_float_text((float)two_digits(plan.l1)).text);
    *text++ = ',';
    if (plan.input_dropout > 0)
        text += sprintf(text, "dropout:%s,", weir_float_text((float)plan.input_dropout).text);
    for (int layer = 0; layer < plan.depth; layer++) {
        text +=
            sprintf(text, "dense:%.0f,silu,", layer < 2 ? plan.width : 16 * ceil(plan.width / 32));
        if (layer == 0 && plan.dropout > 0)
            text += sprintf(text, "dropout:%s,", weir_float_text((float)plan.dropout).text);
    }
    sprintf(text, "dense");
}

/* The rows or the groups that folds are made of. */
static double units_of(const weir_data *data) {
    const weir_census *census = &data->census;
    double units = census->bucket_count > 0 ? 0 : rows_of(data);
    for (int i = 0; i < census->bucket_count; i++) units += census->buckets[i].rows > 0;
    return units;
}

/* Bags let every row be trained on. They need random folds, so rows in order of time have none. */
static void choose_validation(weir_train_options *options, const weir_data *data) {
    const weir_split_kind kind =
        options->split == WEIR_SPLIT_AUTO ? data->census.natural : options->split;
    const double rows = rows_of(data);
    if (options->bag > 0 || options->val >= 0 || options->val_data || options->fold ||
        kind == WEIR_SPLIT_GIVEN)
        return;
    if (rows > MOST_BAGGED_ROWS) {
        options->val = rows > 10 * MOST_BAGGED_ROWS ? 0.01 : 0.05;
        return;
    }
    if (options->bag == WEIR_NO_BAGS || options->members < 2 || units_of(data) < 2 ||
        (kind != WEIR_SPLIT_RANDOM && kind != WEIR_SPLIT_GROUP))
        return;
    const double folds = fmax(10, ceil(options->members * fmax(1, rows / VALIDATED_ROWS)));
    options->bag = (int)fmin(fmin(folds, WEIR_MOST_BAGS), units_of(data));
}

static void choose_duration(weir_train_options *options, design plan) {
    enum { MOST_PATIENCE = 40, UNVALIDATED_SHARE = 4 };
    const bool validates =
        options->val != 0 || options->val_data || options->fold || options->bag > 0;
    if (options->schedule == WEIR_SCHEDULE_AUTO) options->schedule = WEIR_SCHEDULE_COSINE;
    if (options->epochs > 0) return;
    /* Nothing then stops a noisy table from being learnt by heart. */
    options->epochs = (int)(validates ? plan.epochs : fmax(3, plan.epochs / UNVALIDATED_SHARE));
    if (validates && options->patience < 0 && options->epochs > 4)
        options->patience = WEIR_MIN(options->epochs / 2, MOST_PATIENCE);
}

void weir_recipe_apply(weir_recipe *recipe, weir_train_options *options, const weir_data *data,
                       int variant) {
    const design plan = design_for(data, options->effort, variant);
    write_model(recipe, plan);
    options->model = recipe->model;
    options->effort = WEIR_EFFORT_AUTO;
    if (options->members == 0) options->members = (int)plan.members;
    if (options->batch <= 0) options->batch = (int)plan.batch;
    if (options->average < 0) options->average = 0.2;
    choose_validation(options, data);
    choose_duration(options, plan);
    if (options->optimizer != WEIR_OPTIMIZER_ADAM && options->optimizer != WEIR_OPTIMIZER_ADAMW)
        return;
    if (options->lr < 0) options->lr = two_digits(plan.rate);
    if (options->beta2 < 0) options->beta2 = 0.95;
    /* The weights fade about as often in a long training as in a short one. */
    const double steps = options->epochs * ceil(rows_of(data) / options->batch);
    if (options->weight_decay < 0)
        options->weight_decay = two_digits(plan.decay * fmin(0.15, 500 / steps));
}

static weir_phrase flag_if(bool is_set, const char *name, double value) {
    return is_set ? weir_phrase_of(" --%s %.24s", name, weir_double_text(value).text)
                  : (weir_phrase){""};
}

json_t *weir_recipe_flags(const weir_train_options *options) {
    const bool has_model = !options->init;
    return json_sprintf(
        "%s%s%s%s%s%s--batch %d%s%s%s%s%s%s%s%s%s --schedule %s --epochs %d%s",
        has_model ? "--model " : "", has_model ? options->model : "",
        flag_if(options->members > 0, "members", options->members).text,
        flag_if(options->bag > 0, "bag", options->bag).text,
        flag_if(options->members > 0 && options->val > 0 && options->split != WEIR_SPLIT_GIVEN,
                "val", options->val)
            .text,
        has_model ? " " : "", options->batch, flag_if(true, "lr", options->lr).text,
        flag_if(options->beta2 >= 0, "beta2", options->beta2).text,
        flag_if(true, "weight-decay", options->weight_decay).text,
        flag_if(options->members > 0 || options->average > 0, "average", options->average).text,
        options->head_first ? " --head-first" : "",
        flag_if(options->layer_decay < 1, "layer-decay", options->layer_decay).text,
        flag_if(options->warmup > 0, "warmup", options->warmup).text,
        options->augment ? " --augment " : "", options->augment ? options->augment : "",
        weir_option_choice_name(&weir_train_table, "schedule", (int)options->schedule).text,
        options->epochs, flag_if(options->patience >= 0, "patience", options->patience).text);
}
