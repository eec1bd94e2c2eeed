/* Committing an append: new shards join a dataset's folder, where nothing reads them until the
 * manifest that lists them is renamed into place. Old shards are never touched, so a reader that
 * has the dataset open goes on with the rows that it knew. */
#include "store/writer.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"

static bool extends_column(const weir_column *base, const weir_column *column) {
    if (strcmp(base->name, column->name) != 0 || base->kind != column->kind ||
        base->categories.count > column->categories.count)
        return false;
    for (int code = 0; code < base->categories.count; code++)
        if (strcmp(base->categories.names[code], column->categories.names[code]) != 0) return false;
    return true;
}

/* What the two disagree about, or NULL. */
static const char *difference(const weir_schema *base, const weir_schema *schema) {
    if (base->kind != schema->kind) return "kind";
    if (base->rank != schema->rank ||
        memcmp(base->shape, schema->shape, base->rank * sizeof(int)) != 0)
        return "shape";
    if (base->task != schema->task || base->target_count != schema->target_count ||
        base->target_steps != schema->target_steps)
        return "labels";
    if (base->dtype != schema->dtype) return "dtype";
    if (base->scale != schema->scale) return "scale";
    for (int i = 0; i < weir_schema_column_count(base); i++)
        if (!extends_column(weir_schema_column(base, i), weir_schema_column(schema, i)))
            return "columns";
    return NULL;
}

weir_status weir_append_check(const weir_schema *base, const weir_schema *schema, weir_error *err) {
    const char *what = difference(base, schema);
    if (!what) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "the new rows differ from the dataset's in their %s, so they cannot be "
                     "appended; make a dataset of their own",
                     what);
}

static weir_path inside(const char *folder, const char *file) {
    return weir_path_of("%s/%s", folder, file);
}

static weir_status move(const char *from, const char *to, const char *file, weir_error *err) {
    if (rename(inside(from, file).text, inside(to, file).text) == 0) return WEIR_OK;
    return weir_fail_errno(err, "cannot move %s into %s", file, to);
}

/* They arrive in order and leave in reverse, so whatever a kill leaves of them has no gap. */
static void remove_unlisted(const char *folder, int first) {
    int end = first;
    while (weir_path_exists(inside(folder, weir_shard_file(end).text).text)) end++;
    while (end > first) unlink(inside(folder, weir_shard_file(--end).text).text);
}

static weir_status move_shards(const char *work, const char *folder, int first, weir_error *err) {
    for (int number = first; weir_path_exists(inside(work, weir_shard_file(number).text).text);
         number++)
        WEIR_TRY(move(work, folder, weir_shard_file(number).text, err));
    return weir_file_sync(folder, err);
}

weir_status weir_append_commit(const char *work, const char *folder, const weir_manifest *base,
                               weir_error *err) {
    int first = weir_manifest_next_shard(base);
    remove_unlisted(folder, first);
    weir_status status = move_shards(work, folder, first, err);
    if (status == WEIR_OK) status = move(work, folder, WEIR_MANIFEST_FILE, err);
    if (status == WEIR_OK) return weir_file_sync(folder, err);
    /* NFS may report that a rename failed after it has happened. */
    if (weir_path_exists(inside(work, WEIR_MANIFEST_FILE).text)) remove_unlisted(folder, first);
    return status;
}
