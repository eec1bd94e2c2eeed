/* A model's predicted masks, as PNG files of the values or colours that its own masks had. */
#ifndef WEIR_PIPELINE_PREDICT_MASKS_H
#define WEIR_PIPELINE_PREDICT_MASKS_H

#include "pipeline/predict/predictor.h"

#define WEIR_MASKS_TABLE "masks.csv"

/* Makes the folder, which must be new or empty, so that no true mask is ever replaced. */
weir_status weir_mask_folder_make(const char *folder, weir_error *err);
/* Writes one at the size of its image's file. `sorted` are the classes' codes, and `name` is the
 * row's or NULL. `*written` becomes the path within the folder. */
weir_status weir_mask_write(const weir_run *run, const int *sorted,
                            const weir_prediction *prediction, const char *folder, const char *name,
                            weir_path *written, weir_error *err);

#endif
