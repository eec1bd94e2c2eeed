/* Which arrays of an .npz or an HDF5 file are meant: those that were named, or else the obvious
 * ones. Inputs that are anything else are left as they are. */
#ifndef WEIR_INGEST_ARRAY_NPZ_H
#define WEIR_INGEST_ARRAY_NPZ_H

#include "ingest/archive.h"
#include "ingest/input.h"

bool weir_npz_recognise(const weir_input *input);

/* Turns an archive into its array of rows. `labels` is NULL if none are wanted. Otherwise it comes
 * as the value of --labels, and changes only if the labels turn out to be in this same archive. */
weir_status weir_npz_choose_rows(weir_npz_chooser *chooser, weir_input *source, const char **labels,
                                 weir_error *err);
/* Turns an archive that --labels names into its array of labels. */
weir_status weir_npz_choose_labels(weir_npz_chooser *chooser, weir_input *labels, weir_error *err);

#endif
