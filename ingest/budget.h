/* A running account of memory against the budget. Fixed buffers are entered before reading starts;
 * what only the data can tell, a long row or one more category, is entered before it is taken. */
#ifndef WEIR_INGEST_BUDGET_H
#define WEIR_INGEST_BUDGET_H

#include "base/host.h"

typedef struct weir_budget {
    weir_limit limit;
    size_t planned_bytes;
    size_t peak_bytes; /* The most that has been asked for. */
    char refused[512]; /* The purpose of the last refusal. */
} weir_budget;

weir_budget weir_budget_of(const weir_context *context);
bool weir_budget_admits(const weir_budget *budget, size_t bytes);
/* `purpose` is the subject of the refusal: "a row this long". */
weir_status weir_budget_take(weir_budget *budget, size_t bytes, const char *purpose,
                             weir_error *err);
/* The last refusal again, for a total of `peak_bytes`. */
weir_status weir_budget_refuse(const weir_budget *budget, weir_error *err);

#endif
