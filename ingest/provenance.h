/* What a dataset was made from, so that the same command can be told from a different one.
 * Sources are compared by content, not by name or date, and settings that were left at their
 * defaults are not recorded, so that a release with more options still knows its own work. */
#ifndef WEIR_INGEST_PROVENANCE_H
#define WEIR_INGEST_PROVENANCE_H

#include "ingest/input.h"
#include "ingest/options.h"

/* The manifest's `sources`, for inputs that were read to their end. NULL if memory runs out. */
json_t *weir_provenance_of(const weir_ingest_job *job, const weir_input *inputs, int input_count);

/* WEIR_OK if the dataset at the job's output is what the job would make, else WEIR_ERR_EXISTS. */
weir_status weir_provenance_check(const weir_ingest_job *job, weir_input *inputs, int input_count,
                                  weir_error *err);

/* Sets `repeated` if all of the inputs are among a manifest's `sources` already. It is
 * WEIR_ERR_EXISTS if only some of the job's sources are, or they are but their labels are not. */
weir_status weir_provenance_find(const weir_ingest_job *job, weir_input *inputs, int input_count,
                                 const json_t *sources, bool *repeated, weir_error *err);

#endif
