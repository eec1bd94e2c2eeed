/* Files that people may take for a source, but that weir does not read. Each is named, with the way
 * to convert it, where it would otherwise be reported as a bad table or a bad archive. */
#ifndef WEIR_INGEST_FOREIGN_H
#define WEIR_INGEST_FOREIGN_H

#include "base/error.h"

/* The first bytes of a file, which tell its format. A tar's mark lies furthest in. */
enum { WEIR_HEAD_BYTES = 262 };

/* Fails if the file `name`, which starts with `head`, is one of them. */
weir_status weir_foreign_check(const char *name, const unsigned char *head, size_t head_bytes,
                               weir_error *err);
/* The same for a compressor other than gzip. Rule out an archive of images first. */
weir_status weir_foreign_check_compression(const char *name, const unsigned char *head,
                                           size_t head_bytes, weir_error *err);

#endif
