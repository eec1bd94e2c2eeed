/* Opening a zip archive with libzip, for .npz and .keras files alike. */
#ifndef WEIR_STORE_ZIP_H
#define WEIR_STORE_ZIP_H

#include <stdio.h>
#include <zip.h>

/* Takes over a stream from weir_stream_open, even if it fails. It then gives NULL. */
zip_t *weir_zip_open(FILE *stream, zip_error_t *cause);
/* Closes the stream too. `zip` may be NULL. */
void weir_zip_close(zip_t *zip, FILE *stream);

#endif
