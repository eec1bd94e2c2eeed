/* The module weir_lzf, which holds liblzf. h5py compresses with it, and libhdf5 does not have it.
 */
#ifndef WEIR_INGEST_MODULES_LZF_H
#define WEIR_INGEST_MODULES_LZF_H

typedef struct weir_lzf_module {
    const char *release;
    /* The bytes that it wrote; or 0, with errno at E2BIG if they need more room. */
    unsigned (*decompress)(const void *packed, unsigned packed_bytes, void *room,
                           unsigned room_bytes);
} weir_lzf_module;

#endif
