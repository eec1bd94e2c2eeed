/* A zip or a tar, plain or compressed, as a source. One that holds images stands for its folder,
 * and one that holds a single other file for that file. FILE:PATH names a folder or a file in it.
 * An .npz is a zip too, but is left to archive.h. */
#ifndef WEIR_INGEST_BUNDLE_H
#define WEIR_INGEST_BUNDLE_H

#include "base/file.h"
#include "ingest/foreign.h"
#include "ingest/modules/libarchive.h"

typedef enum weir_bundle_kind {
    WEIR_BUNDLE_UNKNOWN, /* It has not been looked at. */
    WEIR_BUNDLE_NONE,    /* The path names something else. */
    WEIR_BUNDLE_IMAGES,
    WEIR_BUNDLE_FILE,
} weir_bundle_kind;

typedef struct weir_bundle_contents {
    weir_bundle_kind kind;
    int64_t entry;       /* The file's number among the entries. */
    size_t window_bytes; /* What its decompressor holds while it is open. */
} weir_bundle_contents;

enum { WEIR_BUNDLE_BYTES = 6 << 20 }; /* libarchive and the libraries that it loads. */

static inline size_t weir_bundle_bytes(const weir_bundle_contents *contents) {
    return contents->kind > WEIR_BUNDLE_NONE ? WEIR_BUNDLE_BYTES + contents->window_bytes : 0;
}

/* A zeroed one may be closed. */
typedef struct weir_bundle {
    weir_path file;
    weir_path inside; /* The PATH of FILE:PATH, or empty. */
    FILE *stream;
    weir_packed_file packed; /* Its encoding may be set before opening. */
    const weir_libarchive_module *module;
    weir_unpacker *unpacker;
    weir_packed_entry entry; /* Its path is plain, with no ./ and no slash at either end. */
    weir_path entry_path;
    int64_t entries;   /* Those passed so far. */
    size_t head_bytes; /* Of the entry, which were read to tell its format. */
    unsigned char head[64];
} weir_bundle;

enum { WEIR_MOST_DEPTH = 64 }; /* Of folders, packed or not. */

bool weir_tar_recognise(const unsigned char *head, size_t head_bytes);
/* Whether the name is one that systems, or weir itself, leave among people's files. */
bool weir_name_is_hidden(const char *name);
/* The length of a path up to the end of its first hidden name, or 0. */
size_t weir_path_hidden_length(const char *path);
/* The same path without . and .., and with single slashes between its names only. */
weir_path weir_path_plain(const char *path);

/* Reads no further than the first image. Fails if it cannot tell what is meant. */
weir_status weir_bundle_look(const char *path, weir_bundle_contents *contents, weir_error *err);

weir_status weir_bundle_open(weir_bundle *bundle, const char *path, weir_error *err);
/* Moves to the next entry that is not a folder. */
weir_status weir_bundle_next(weir_bundle *bundle, weir_error *err);
/* Whether an entry's path is, or lies in, the PATH of FILE:PATH. */
bool weir_bundle_covers(const weir_bundle *bundle, const char *path);
/* Opens it and moves to the entry of this number. */
weir_status weir_bundle_open_entry(weir_bundle *bundle, const char *path, int64_t number,
                                   weir_error *err);
/* The same, straight to the entry of a zip that has this offset and size. Any thread may. */
weir_status weir_bundle_open_at(weir_bundle *bundle, const char *path, int64_t offset,
                                int64_t size_bytes, weir_error *err);
/* By its name or else its first bytes. Call it before reading. */
weir_status weir_bundle_is_at_image(weir_bundle *bundle, bool *is_image, weir_error *err);
/* Gives 0 bytes at the entry's end, and only once any CRC has proved right. */
weir_status weir_bundle_read(weir_bundle *bundle, void *bytes, size_t size_bytes, ssize_t *got,
                             weir_error *err);
void weir_bundle_close(weir_bundle *bundle);

#endif
