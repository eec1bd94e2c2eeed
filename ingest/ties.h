/* Whether a column of names fixes the target, as a patient fixes a diagnosis that is recorded at
 * each visit, and whether the features are alike among the rows of one name. It looks at a sample
 * of the names, with all the rows of each. */
#ifndef WEIR_INGEST_TIES_H
#define WEIR_INGEST_TIES_H

#include "base/sketch.h"

enum { WEIR_TIED_FEATURES = 16 };

size_t weir_ties_bytes(void);
/* It is a weir_sketch, and is freed as one. */
weir_status weir_ties_init(weir_sketch *ties, weir_error *err);
/* Adds a row. Returns where to put its WEIR_TIED_FEATURES features, or NULL if none are wanted. */
float *weir_ties_add(weir_sketch *ties, uint64_t name, float target);

typedef enum weir_fixing { WEIR_FIXES_NOT, WEIR_FIXES_NEARLY, WEIR_FIXES_FULLY } weir_fixing;

typedef struct weir_ties_verdict {
    weir_fixing fixing;
    double names;          /* About how many there are. */
    double repeated_share; /* Of the rows: those whose name an earlier row had. */
    bool restates_target;  /* There is a name for each class, and no more. */
} weir_ties_verdict;

weir_ties_verdict weir_ties_judge(const weir_sketch *ties, bool classes);

/* Of pairs of rows with one name: those that are closer in a feature than rows with two names are,
 * and those that are further apart. By chance there are as many of each. */
typedef struct weir_closeness {
    double closer, further;
} weir_closeness;

weir_closeness weir_ties_closeness(const weir_sketch *ties, int feature, bool is_category);
/* Whether chance cannot explain it, and the lead is at least this share of the pairs. */
bool weir_closeness_leads(weir_closeness closeness, double share);

#endif
