#include "store/zip.h"

#include "base/fork.h"

/* libzip converts its entries' times, and the time zone has a lock. */
zip_t *weir_zip_open(FILE *stream, zip_error_t *cause) {
    zip_source_t *source = zip_source_filep_create(stream, 0, -1, cause);
    weir_fork_defer();
    zip_t *zip = source ? zip_open_from_source(source, ZIP_RDONLY, cause) : NULL;
    weir_fork_allow();
    if (zip) return zip;
    weir_stream_share(stream);
    if (!source) fclose(stream);
    zip_source_free(source);
    return NULL;
}

void weir_zip_close(zip_t *zip, FILE *stream) {
    if (!zip) return;
    weir_stream_share(stream);
    zip_discard(zip);
}
