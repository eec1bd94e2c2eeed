/* The default model of a table, and the flags that train it. They follow from the table's size
 * alone. docs/tables.md has the experiments behind them. */
#ifndef WEIR_PIPELINE_FIT_RECIPE_H
#define WEIR_PIPELINE_FIT_RECIPE_H

#include "pipeline/feed/data.h"

/* --effort best tries the variants from 0 up to this. All of them have the same folds. */
enum { WEIR_BEST_VARIANTS = 6 };

/* As options.bag, it keeps the recipe from choosing any. */
enum { WEIR_NO_BAGS = -1 };

/* What the options borrow. */
typedef struct weir_recipe {
    char model[256];
} weir_recipe;

/* Whether the options leave the model of a table to weir. */
bool weir_recipe_suits(const weir_train_options *options, const weir_data *data);

/* Fills in the model and each flag that was not given, and takes the effort out. */
void weir_recipe_apply(weir_recipe *recipe, weir_train_options *options, const weir_data *data,
                       int variant);

/* Those flags as they would be typed, from options whose defaults are all filled in. */
json_t *weir_recipe_flags(const weir_train_options *options);

#endif
