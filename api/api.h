/* What the files that implement weir.h share. */
#ifndef WEIR_API_API_H
#define WEIR_API_API_H

#include "base/json.h"

/* Copies a caller's options over `defaults`, unless they are NULL, and checks their ranges. */
weir_status weir_options_copy(weir_options *defaults, const void *given, weir_error *err);

/* Takes `json` over; NULL means that memory ran out. `summary` may be NULL. */
weir_status weir_summary_make(weir_summary **summary, json_t *json, weir_error *err);

#endif
