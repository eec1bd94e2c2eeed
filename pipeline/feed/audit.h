/* What a split leaves on each side: the rows that a model has seen, and the classes that it lacks.
 */
#ifndef WEIR_PIPELINE_FEED_AUDIT_H
#define WEIR_PIPELINE_FEED_AUDIT_H

#include "pipeline/feed/data.h"
#include "pipeline/split/periods.h"

/* Counts the rows of --val-data that are trained on too, by this training or by that of --init. */
weir_status weir_audit_val_data(weir_data *data, const weir_context *context, weir_error *err);
/* The same for the validation set of the main dataset. It fails if too many of those rows have
 * classes that the training set lacks. */
weir_status weir_audit_val_set(weir_data *data, const weir_context *context, weir_error *err);

/* `class_rows` (classes) are the training rows. A class that has none gets a notice, or a refusal
 * if it would spoil the score. */
weir_status weir_audit_classes(const weir_split *split, const weir_data *data,
                               const int64_t *class_rows, const weir_context *context,
                               weir_error *err);

/* Writes the rows that a training has seen into its folder, as weir_seen_save does. Only a
 * forecast has `periods`. */
weir_status weir_audit_save(const weir_split *split, const weir_periods *periods,
                            const weir_data *data, const char *folder, const weir_context *context,
                            json_t **about, weir_error *err);

/* The most that any of these, or weir_split_begin, takes while it runs. */
size_t weir_audit_bytes(const weir_data *data);

#endif
