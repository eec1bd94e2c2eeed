/* A contact sheet shows what ingest stored: rows spread evenly through each class, or through the
 * dataset, drawn from their stored values. A label that the font cannot show whole is drawn after
 * its class's number, and the summary says what each number stands for. */
#ifndef WEIR_INGEST_SHEET_SHEET_H
#define WEIR_INGEST_SHEET_SHEET_H

#include "base/json.h"

/* Draws a dataset of images into the PNG file `path`. `*json`, which is the caller's, lists the
 * tiles; it is NULL if memory ran out for it. */
weir_status weir_sheet_write(weir_dataset *dataset, const char *path, const weir_context *context,
                             json_t **json, weir_error *err);

#endif
