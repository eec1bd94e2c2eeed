/* Columnar sources: a caller's Arrow stream, or Parquet and Feather files. They are tables like any
 * other, but for their stretches, which are slices of typed cells and not text. So kinds, ids,
 * offsets, groups and all else are decided by the same code as for CSV. */
#ifndef WEIR_INGEST_TABLE_COLUMNAR_H
#define WEIR_INGEST_TABLE_COLUMNAR_H

#include "ingest/table/scan.h"

/* Sets `is_columnar` of an input that was started. */
weir_status weir_columns_recognise(weir_input *input, weir_error *err);

/* weir_scan_start, weir_reader_peek and weir_input_drain, for such an input. Its size and checksum
 * are those of its slices, which do not depend on its batches or its compression. */
weir_status weir_columns_start(weir_scan *scan, weir_input *input, weir_error *err);
weir_status weir_columns_peek(weir_reader *reader, weir_stretch *stretch, weir_error *err);
weir_status weir_columns_drain(weir_input *input, weir_error *err);

/* Once the first source's columns have their roles: takes those whose type is categories as if
 * --categorical named them. Words are left to be judged as any text is, since they may be groups.
 */
weir_status weir_columns_declare_categories(weir_scan *scan, weir_error *err);

/* slice_block.c: a block's job, if its stretch is a slice. */
void weir_block_read_slice(weir_block *block);

#endif
