/* Finding a table's groups where --group does not name them. A column of text or ids that fixes the
 * target is a group if the features cluster by it too: a model would then know a held-out row by
 * its siblings. Otherwise it may as well be the best feature, and only the user can tell. */
#ifndef WEIR_INGEST_TABLE_GROUPS_H
#define WEIR_INGEST_TABLE_GROUPS_H

#include "ingest/table/block.h"
#include "ingest/ties.h"

enum { WEIR_GROUP_CANDIDATES = 32 };

/* A zeroed one may be freed. */
typedef struct weir_group_finder {
    bool of_images; /* Its features cannot be seen, and are taken to cluster. */
    int count, feature_count;
    weir_field *candidates[WEIR_GROUP_CANDIDATES];
    weir_sketch ties[WEIR_GROUP_CANDIDATES];
    const weir_field *features[WEIR_TIED_FEATURES];
} weir_group_finder;

/* Dropping a column of ids does not undo its groups, so dropped columns are read too. The second
 * drops them again: all, or those that have turned out to hold no names. */
void weir_group_watch_dropped(weir_table *table);
void weir_group_stop_watching(weir_table *table, bool all);

/* For each reading, once the table is arranged. */
weir_status weir_group_finder_begin(weir_group_finder *finder, weir_table *table, weir_error *err);
void weir_group_finder_add(weir_group_finder *finder, const weir_block *block);
/* After a reading under the final rules. If it finds a group, the table must be read again. */
weir_status weir_group_finder_decide(const weir_group_finder *finder, weir_table *table,
                                     bool *found, weir_error *err);
void weir_group_finder_free(weir_group_finder *finder, weir_table *table);

#endif
