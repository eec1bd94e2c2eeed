/* weir_parquet.so: Parquet and Feather files as Arrow streams, by Apache Arrow's C++ library. */
#ifndef WEIR_INGEST_MODULES_PARQUET_H
#define WEIR_INGEST_MODULES_PARQUET_H

#include "weir.h"

typedef struct weir_parquet_module {
    const char *release;
    weir_file_reader reader;
} weir_parquet_module;

#endif
