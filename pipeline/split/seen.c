#include "pipeline/split/seen.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/context.h"
#include "pipeline/run/run.h"

enum { MOST_ROWS = 40000, ENTRY_BYTES = sizeof(uint64_t) + 1 /* The hash, and then the use. */ };

weir_status weir_seen_init(weir_sketch *seen, weir_error *err) {
    return weir_sketch_init(seen, MOST_ROWS, sizeof(uint8_t), err);
}

/* With the file's bytes, while it is read or written. */
size_t weir_seen_bytes(void) {
    return weir_sketch_bytes(MOST_ROWS, sizeof(uint8_t)) + (size_t)MOST_ROWS * ENTRY_BYTES;
}

void weir_seen_add(weir_sketch *seen, uint64_t row_hash, weir_use use) {
    int slot = weir_sketch_add(seen, row_hash);
    if (slot < 0) return;
    uint8_t *stored = weir_sketch_record(seen, slot);
    *stored = WEIR_MAX(*stored, (uint8_t)use);
}

weir_use weir_seen_use(const weir_sketch *seen, uint64_t row_hash) {
    int slot = weir_sketch_find(seen, row_hash);
    return slot < 0 ? WEIR_USE_NONE : *(const uint8_t *)weir_sketch_record(seen, slot);
}

weir_status weir_seen_save(const weir_sketch *seen, const char *folder, json_t **about,
                           weir_error *err) {
    char *bytes = malloc((size_t)seen->count * ENTRY_BYTES + 1), *end = bytes;
    if (!bytes) return weir_fail_memory(err);
    for (int slot = 0; slot < seen->slots; slot++) {
        if (!seen->hashes[slot]) continue;
        memcpy(end, &seen->hashes[slot], sizeof(uint64_t));
        end[ENTRY_BYTES - 1] = *(const char *)weir_sketch_record(seen, slot);
        end += ENTRY_BYTES;
    }
    *about = json_pack("{so so}", "limit", weir_json_checksum(seen->limit), "checksum",
                       weir_json_checksum(XXH3_64bits(bytes, end - bytes)));
    weir_draft draft = {0};
    weir_status status =
        *about ? weir_draft_open(&draft, weir_path_of("%s/" WEIR_SEEN_FILE, folder).text, err)
               : weir_fail_memory(err);
    if (status == WEIR_OK) fwrite(bytes, 1, end - bytes, draft.stream);
    free(bytes);
    return weir_draft_close(&draft, status, err);
}

static weir_status load_one(weir_sketch *seen, const weir_run *run, weir_error *err) {
    const char *weights = run->weights.path;
    weir_path path =
        weir_path_of("%.*s" WEIR_SEEN_FILE, (int)(basename(weights) - weights), weights);
    uint64_t limit = 0, checksum = 0;
    if (!weir_json_checksum_value(json_object_get(run->seen, "limit"), &limit) ||
        !weir_json_checksum_value(json_object_get(run->seen, "checksum"), &checksum) ||
        !weir_path_exists(path.text))
        return WEIR_OK;
    char *bytes = NULL;
    size_t size_bytes = 0;
    WEIR_TRY(weir_file_read(path.text, (size_t)MOST_ROWS * ENTRY_BYTES, &bytes, &size_bytes, err));
    bool sound = limit > 0 && XXH3_64bits(bytes, size_bytes) == checksum;
    if (sound) weir_sketch_narrow(seen, limit);
    for (size_t at = 0; sound && at + ENTRY_BYTES <= size_bytes; at += ENTRY_BYTES) {
        uint64_t hash = 0;
        memcpy(&hash, bytes + at, sizeof hash);
        weir_seen_add(seen, hash,
                      bytes[at + sizeof hash] == WEIR_USE_VALIDATED ? WEIR_USE_VALIDATED
                                                                    : WEIR_USE_TRAINED);
    }
    free(bytes);
    if (sound) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_DAMAGED,
                     "%s is damaged or another run's; restore it, or remove it to do without "
                     "the check for rows that were trained on",
                     path.text);
}

weir_status weir_seen_load(weir_sketch *seen, const weir_run *run, weir_error *err) {
    for (; run; run = run->next) WEIR_TRY(load_one(seen, run, err));
    return WEIR_OK;
}

void weir_overlap_add(weir_overlap *overlap, uint64_t row_hash) {
    overlap->rows++;
    overlap->sampled += row_hash <= overlap->seen->limit;
    overlap->trained += weir_seen_use(overlap->seen, row_hash) == WEIR_USE_TRAINED;
}

int64_t weir_overlap_rows(const weir_overlap *overlap) {
    if (overlap->trained == 0) return 0;
    return llround((double)overlap->trained / (double)overlap->sampled * (double)overlap->rows);
}

void weir_overlap_tell(const weir_overlap *overlap, const char *name, const weir_context *context) {
    int64_t rows = weir_overlap_rows(overlap);
    if (rows == 0) return;
    weir_notice(context,
                "%s%lld of the %lld rows of %s (%.3g%%) are identical to rows that the model "
                "was trained on; if they are the same rows, new data will score worse",
                weir_sketch_is_complete(overlap->seen) ? "" : "about ", (long long)rows,
                (long long)overlap->rows, name, 100.0 * (double)rows / (double)overlap->rows);
}
