/* What the module weir_libarchive exports: the entries of a zip or a tar, one after another. */
#ifndef WEIR_INGEST_MODULES_LIBARCHIVE_H
#define WEIR_INGEST_MODULES_LIBARCHIVE_H

#include "base/error.h"

typedef enum weir_packing {
    WEIR_PACKING_NONE,
    WEIR_PACKING_ZIP,
    WEIR_PACKING_ZIP_ENTRY, /* One entry of a zip, read from its own header. */
    WEIR_PACKING_TAR,
    WEIR_PACKING_TAR_GZIP,
    WEIR_PACKING_TAR_COMPRESSED, /* By xz, zstd, bzip2 or lz4. */
} weir_packing;

typedef struct weir_packed_file {
    int fd; /* Borrowed. */
    weir_packing packing;
    int64_t start, size_bytes; /* Where reading begins, and the whole file's size. */
    int64_t most_bytes;        /* That it may expand to; for one entry, its size. */
    const char *encoding;      /* NULL, or that of the names which are not marked as UTF-8. */
} weir_packed_file;

typedef enum weir_packed_entry_kind {
    WEIR_ENTRY_END,
    WEIR_ENTRY_FILE,
    WEIR_ENTRY_FOLDER,
    WEIR_ENTRY_HARD_LINK,
    WEIR_ENTRY_SYMBOLIC_LINK,
    WEIR_ENTRY_SPECIAL,
} weir_packed_entry_kind;

/* Its texts are valid until the next entry. */
typedef struct weir_packed_entry {
    weir_packed_entry_kind kind;
    const char *path, *link;
    int64_t size_bytes;
    /* Where it can be read without those before it, or -1. In a tar that is where its bytes are; in
     * a zip, the start for WEIR_PACKING_ZIP_ENTRY. */
    int64_t offset;
} weir_packed_entry;

typedef struct weir_unpacker weir_unpacker;

/* A failure gives the cause alone, such as "is cut short"; the caller knows the name. */
typedef struct weir_libarchive_module {
    const char *release;
    /* Close it even after a failure. */
    weir_status (*open)(weir_unpacker **unpacker, weir_packed_file file, weir_error *err);
    weir_status (*next)(weir_unpacker *unpacker, weir_packed_entry *entry, weir_error *err);
    /* Gives 0 bytes at the entry's end, and only once any CRC has proved right. */
    weir_status (*read)(weir_unpacker *unpacker, void *bytes, size_t size_bytes, ssize_t *got,
                        weir_error *err);
    void (*close)(weir_unpacker *unpacker);
} weir_libarchive_module;

/* The module's one exported symbol. */
extern WEIR_API const weir_libarchive_module weir_libarchive;

#endif
