/* What each of an album's files is labelled with. A file without a label gets a fault, or is passed
 * over. */
#ifndef WEIR_INGEST_IMAGE_LABELS_H
#define WEIR_INGEST_IMAGE_LABELS_H

#include "ingest/image/album.h"
#include "store/schema.h"

/* Zero it, and set the first four. */
typedef struct weir_image_labels {
    weir_album *album;
    const weir_schema *like; /* NULL, or one with a task, whose targets these must answer to. */
    weir_task asked;         /* `like`'s, if there is one. */
    int class_depth;         /* 0 unless it was asked for. */
    bool wants_tags;         /* An image may have any number of labels. */
    weir_schema schema;      /* Only the task, which may be none, and the targets are set here. */
    const char *group;       /* NULL, or the column of groups of the dataset that is added to. */
    char *found_group;       /* NULL, or the table's column of groups. */
    uint32_t *groups;        /* (files), if there is such a column. */
    float *y;                /* (files, target_count) */
    int64_t strays;          /* Rows of a table that name no file. */
} weir_image_labels;

/* sets.c: gives each file its set, and sorts them by it. The next two begin with this. */
weir_status weir_image_labels_find_sets(weir_image_labels *labels, bool by_folders,
                                        weir_error *err);
/* Blames the files that have a label but no set. */
weir_status weir_album_check_sets(weir_album *album, weir_error *err);
/* Passes over all but the last set that has labels, and returns its name; NULL if there are none.
 */
const char *weir_album_keep_scored_set(weir_album *album);

/* folders.c: from the names of the folders, if there are any. */
weir_status weir_image_labels_from_folders(weir_image_labels *labels, weir_error *err);

/* table.c: from a table that names the files. `options` may choose its columns. */
weir_status weir_image_labels_from_table(weir_image_labels *labels, weir_input *input,
                                         const weir_source_options *flags,
                                         const weir_ingest_options *options, weir_error *err);

/* tags.c: from a column whose cells list them, as in "cat dog" or "['cat', 'dog']". `lists` are its
 * different cells, and `cells` (files) has each file's code among those, or NaN for an empty one.
 */
weir_status weir_image_labels_from_lists(weir_image_labels *labels, const weir_dictionary *lists,
                                         const float *cells, weir_error *err);
/* Whether those cells look more like such lists than like the names of classes. */
bool weir_cells_may_be_lists(const weir_dictionary *lists);

/* labels.c: sets the task; each of the targets must then be named. `y` is all NaN. */
weir_status weir_image_labels_begin(weir_image_labels *labels, weir_task task, int count,
                                    weir_error *err);
weir_status weir_image_labels_name(weir_image_labels *labels, int target, const char *name,
                                   weir_error *err);
weir_status weir_image_labels_set_class(weir_image_labels *labels, int file, const char *name,
                                        size_t length, weir_error *err);
/* Whether `like` has this class. */
bool weir_image_labels_know(const weir_image_labels *labels, const char *name, size_t length);
const char *weir_image_labels_class(const weir_image_labels *labels, const weir_image_file *file);
const float *weir_image_labels_of(const weir_image_labels *labels, const weir_image_file *file);
void weir_image_labels_free(weir_image_labels *labels);

#endif
