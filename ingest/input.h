/* The bytes of a source: a file, a pipe, standard input, FILE:KEY of an archive of arrays, an entry
 * of a zip or a tar, or a caller's virtual file, inflated if they are gzip. An input can be read
 * again from its start. A pipe allows that by keeping a copy, in a nameless file, of what has come
 * through it. */
#ifndef WEIR_INGEST_INPUT_H
#define WEIR_INGEST_INPUT_H

#include "ingest/bundle.h"

typedef struct weir_input {
    const char *path;
    const weir_virtual_file *virtual_file;   /* NULL unless the path names one. */
    const weir_virtual_table *virtual_table; /* Likewise. It has no bytes. */
    const weir_file_reader *file_reader;     /* NULL for weir's own. */
    const char *name;                        /* For messages. */
    const char *spool_folder;   /* For the copy of a pipe; NULL if one reading is enough. */
    int64_t size_bytes;         /* As stored; 0 for a pipe, until it ends. */
    int64_t done_bytes;         /* Of those, in this reading. */
    uint64_t checksum;          /* Of those, once a reading has reached their end. */
    size_t archive_bytes;       /* The memory that its archive takes to read it, once started. */
    const char *names_encoding; /* NULL, or that of the paths in an archive of images. */
    bool is_folder;
    bool is_columnar, is_announced; /* See ingest/table/columnar.h. */
    weir_bundle_contents bundle;    /* One of images has no bytes to give, as a folder has none. */
    unsigned char head[WEIR_HEAD_BYTES]; /* The first bytes, inflated, which tell the format. */
    size_t head_bytes;
    struct weir_input_state *state; /* NULL at rest. */
    struct weir_columns *columns;   /* Likewise, and unless it is columnar. */
    void (*close_columns)(struct weir_columns *columns);
    bool holds_masks; /* Its images are those of --masks, so none is passed over for being one. */
} weir_input;

weir_input weir_input_of(const char *path, const char *spool_folder);
/* The same for a name that the caller gave, which may be that of a virtual file. */
weir_input weir_input_named(const char *name, const weir_source_options *reading,
                            const char *spool_folder);
/* Fills `bundle`, once. Starting does so too. */
weir_status weir_input_look(weir_input *input, weir_error *err);
/* Begins a reading, and fills `head`. */
weir_status weir_input_start(weir_input *input, weir_error *err);
/* Gives fewer bytes than asked for only at the end. */
weir_status weir_input_read(weir_input *input, void *bytes, size_t size_bytes, size_t *got_bytes,
                            weir_error *err);
/* Reads to the end without inflating, for the size and the checksum. */
weir_status weir_input_drain(weir_input *input, weir_error *err);
/* Releases what the next start can do without, so that thousands of files may wait their turn. */
void weir_input_rest(weir_input *input);
void weir_input_close(weir_input *input);

/* These two are for an input that was started. The second is one that can be opened by its path. */
bool weir_input_can_restart(const weir_input *input);
bool weir_input_is_plain_file(const weir_input *input);

/* A nameless file for the caller to close: in the spool folder or, without one, in $TMPDIR. */
weir_status weir_input_open_scratch(const weir_input *input, FILE **file, weir_error *err);
const char *weir_input_scratch_folder(const weir_input *input);

/* Hands an open input over, leaving one that needs no closing. */
static inline weir_input weir_input_move(weir_input *input) {
    weir_input moved = *input;
    input->state = NULL;
    input->columns = NULL;
    return moved;
}

#endif
