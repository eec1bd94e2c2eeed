/* Committing an append: new shards join a dataset's folder, where nothing reads them until the
 * manifest that lists them is renamed into place. Old shards are never touched, so a reader that
 * has the dataset open goes on with the rows that it knew. */
#ifndef WEIR_STORE_APPEND_H
#define WEIR_STORE_APPEND_H

#include "store/manifest.h"

/* Fails unless rows in `schema` mean what those of `base` do: it may only add categories. */
weir_status weir_append_check(const weir_schema *base, const weir_schema *schema, weir_error *err);

/* `work` holds what a writer made on top of `base`, which is the manifest now in `folder`. */
weir_status weir_append_commit(const char *work, const char *folder, const weir_manifest *base,
                               weir_error *err);

#endif
