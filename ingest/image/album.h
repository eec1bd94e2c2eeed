/* The image files under some folders or in archives, in the order of their rows: by source, then by
 * any set, then by the bytes of their paths with accents composed. The list is in memory, and is
 * entered in the budget. */
#ifndef WEIR_INGEST_IMAGE_ALBUM_H
#define WEIR_INGEST_IMAGE_ALBUM_H

#include "base/file.h"
#include "base/json.h"
#include "ingest/budget.h"
#include "ingest/image/folder.h"
#include "ingest/input.h"
#include "ingest/picture/picture.h"
#include "store/sets.h"

/* Where a file's bytes are. */
typedef enum weir_place {
    WEIR_PLACE_FOLDER,
    WEIR_PLACE_ZIP,
    WEIR_PLACE_TAR,
    WEIR_PLACE_SPOOL,
    WEIR_PLACE_NOWHERE, /* It is a broken link in an archive. */
} weir_place;

typedef struct weir_image_file {
    char *path;       /* Below its source, as on disk; empty if the source is the file itself. */
    const char *name; /* Its row's, in UTF-8. These two lie in the allocation of `path`. */
    const char *key;  /* The path in UTF-8 with one spelling, for sorting, classes and labels. */
    char *fault;      /* NULL, or why it gives no row. */
    weir_header header;
    int64_t size_bytes;
    int64_t offset; /* In its archive, or in the spool. */
    weir_place place;
    int source;
    weir_set set;  /* WEIR_SETS if it lies beside the sets' folders. */
    int set_level; /* Of those folders in its key, from 1; 0 if its source has none. */
    bool is_image;
    bool is_passed_over; /* It then gives no row, and is no one's fault. */
} weir_image_file;

typedef struct weir_image_files {
    weir_image_file *first, *end;
} weir_image_files;

static inline bool weir_image_file_gives_row(const weir_image_file *file) {
    return !file->fault && !file->is_passed_over;
}

/* Zero it, and set the first four. */
typedef struct weir_album {
    weir_input *sources;
    int source_count;
    weir_budget *budget;
    const weir_context *context;
    weir_image_file *files;
    int count;
    size_t wanted_bytes;  /* Still counted once the budget is spent, to name one that would do. */
    size_t opening_bytes; /* The most that an open entry of an archive holds. */
    FILE *spool;          /* NULL, or a copy of the entries that cannot be read where they lie. */
    char *
        *roots; /* NULL, or (sources): for an archive, the name of the folder that it stands for. */
    int name_bytes; /* The longest. */
    int64_t hidden, loops, others, masks, misspelt;
    weir_path first_mask;
} weir_album;

/* album.c: lists every file that is neither hidden nor a mask. */
weir_status weir_album_list(weir_album *album, weir_error *err);
/* `file` has its source and its place, and a path that is copied. */
weir_status weir_album_add(weir_album *album, weir_image_file file, weir_error *err);
void weir_album_free(weir_album *album);
weir_path weir_album_path(const weir_album *album, const weir_image_file *file);
/* Moves `files`, which starts zeroed, to those of the next source. False at the end. */
bool weir_album_next_source(const weir_album *album, weir_image_files *files);
int weir_image_file_order(const void *a, const void *b); /* For qsort. */
/* Gives the file a fault, unless it has one. Any thread may, for a file of its own. */
WEIR_PRINTF(3)
weir_status weir_image_file_blame(weir_image_file *file, weir_error *err, const char *format, ...);
/* After this, nothing that is wrong with it matters. */
void weir_image_file_pass_over(weir_image_file *file);

/* packed.c: lists the files of a source that is an archive. */
weir_status weir_album_list_entries(weir_album *album, int source, weir_error *err);
/* Opens a file wherever it is, or else blames it and leaves `picture->file` NULL. Unless this
 * fails, close the picture either way. Any thread may, for a file of its own. */
weir_status weir_album_open(const weir_album *album, weir_image_file *file, weir_picture *picture,
                            weir_error *err);

/* annotations.c: drops the files that are surely annotations of others. */
weir_status weir_album_drop_masks(weir_album *album, weir_error *err);
/* Whether the files of one folder, which was kept, may yet be annotations of those of the other. */
bool weir_folders_may_be_masks(weir_image_files one, weir_folder folder, weir_image_files other,
                               weir_folder other_folder);

/* survey.c: reads the headers on all cores, and drops the files that are not images. */
weir_status weir_album_survey(weir_album *album, weir_error *err);

/* report.c: names every file that has a fault, and fails unless they may be skipped and some file
 * has none. */
weir_status weir_album_check(const weir_album *album, bool skip_bad, weir_error *err);
void weir_album_give_notices(const weir_album *album);
json_t *weir_album_left_out(const weir_album *album);

#endif
