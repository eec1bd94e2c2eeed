/* study.json, by which a later command tells whether it means the same study. */
#ifndef WEIR_PIPELINE_STUDY_DESCRIPTION_H
#define WEIR_PIPELINE_STUDY_DESCRIPTION_H

#include "pipeline/study/space.h"

/* All that decides the trials, under the names of the flags, and then the keys of `summary`. The
 * caller releases `*description` even after a failure. */
weir_status weir_description_make(const weir_space *space, const weir_data *data, json_t *summary,
                                  json_t **description, weir_error *err);
/* 0 if the trials run until they converge. */
int weir_description_epochs(const json_t *description);
/* WEIR_ERR_EXISTS, naming the first difference, unless `wanted` is `stored` or continues it. */
weir_status weir_description_compare(const weir_space *space, const json_t *stored,
                                     const json_t *wanted, weir_error *err);

#endif
