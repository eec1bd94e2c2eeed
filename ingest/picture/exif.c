/* The one thing that weir wants of EXIF: which way up a picture is. */
#include <libexif/exif-data.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/picture/codec.h"

int weir_exif_orientation(const unsigned char *bytes, size_t size_bytes) {
    static const unsigned char mark[] = {'E', 'x', 'i', 'f', 0, 0};
    bool marked = size_bytes >= sizeof mark && memcmp(bytes, mark, sizeof mark) == 0;
    size_t at = marked ? 0 : sizeof mark;
    unsigned char *block = malloc(at + size_bytes);
    ExifData *exif = exif_data_new();
    int orientation = 1;
    if (block && exif) {
        memcpy(block, mark, at);
        memcpy(block + at, bytes, size_bytes);
        exif_data_unset_option(exif, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
        exif_data_load_data(exif, block, (unsigned)(at + size_bytes));
        const ExifEntry *entry =
            exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
        ExifByteOrder order = exif_data_get_byte_order(exif);
        if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
            orientation = exif_get_short(entry->data, order);
        if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= 4)
            orientation = (int)exif_get_long(entry->data, order);
    }
    if (exif) exif_data_unref(exif);
    free(block);
    return orientation;
}
