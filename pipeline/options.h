/* The options of training, studies and prediction. */
#ifndef WEIR_PIPELINE_OPTIONS_H
#define WEIR_PIPELINE_OPTIONS_H

#include "base/option.h"

extern const weir_option_table weir_train_table, weir_sweep_table, weir_predict_table,
    weir_loader_table;

enum { WEIR_MOST_BAGS = 256 }; /* A row's fold takes a byte. */

#endif
