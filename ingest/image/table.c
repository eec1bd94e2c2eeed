/* Labels from a table. As for arrays, text and one-hot rows are classes, and whole numbers may be.
 *
 * A table may list a part of a folder, and a folder may hold a part of a table, so either is only
 * counted. When both happen, names are more likely misspelt, and the unlisted files are at fault.
 */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "ingest/content.h"
#include "ingest/image/listing.h"

static bool has_label(const weir_listing *listing, int file) {
    bool has = listing->entries[file].rows > 0;
    for (int i = 0; has && !listing->lists_tags && i < listing->table.target_count; i++)
        has = !isnan(weir_listing_values(listing, file)[i]);
    return has;
}

static weir_status judge(const weir_listing *listing, int index, weir_error *err) {
    weir_image_file *file = &listing->labels->album->files[index];
    const weir_entry *entry = &listing->entries[index];
    const char *table = listing->input->name;
    if (entry->other_line)
        return weir_image_file_blame(
            file, err, "lines %" PRId64 " and %" PRId64 " of %s give it different labels",
            entry->line, entry->other_line, table);
    if (entry->rows == 0 && listing->stray.line)
        return weir_image_file_blame(file, err,
                                     "no row of %s names it, while line %" PRId64
                                     " names '%s', which is not there",
                                     table, listing->stray.line, listing->stray.text);
    if (!has_label(listing, index)) weir_image_file_pass_over(file);
    return WEIR_OK;
}

static weir_status judge_all(weir_image_labels *labels, const weir_listing *listing,
                             weir_error *err) {
    const weir_album *album = labels->album;
    const weir_image_file *unlabelled = NULL;
    const char *table = listing->input->name;
    int count = 0;
    labels->strays = listing->rows;
    for (int i = 0; i < album->count; i++) {
        WEIR_TRY(judge(listing, i, err));
        labels->strays -= listing->entries[i].rows;
        if (album->files[i].is_passed_over && count++ == 0) unlabelled = &album->files[i];
    }
    if (count == album->count)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s names the images, but '%s' is empty for all of them; check --target",
                         table, listing->table.schema.targets[0].name);
    if (unlabelled)
        weir_notice(album->context,
                    "passed over %d of the %d images, such as %s: %s gives them no label", count,
                    album->count, unlabelled->name, table);
    weir_path first = {""};
    if (listing->stray.line)
        first = weir_path_of(", such as line %" PRId64 " ('%s')", listing->stray.line,
                             listing->stray.text);
    if (labels->strays > 0)
        weir_notice(album->context,
                    "passed over %" PRId64 " of the %" PRId64
                    " rows of %s%s: they name no image here",
                    labels->strays, listing->rows, table, first.text);
    return WEIR_OK;
}

/* The place of the only 1 among a file's 0s, or -1. */
static int hot_column(const weir_listing *listing, int file) {
    const float *values = weir_listing_values(listing, file);
    int hot = -1, filled = 0;
    for (int i = 0; i < listing->table.target_count; i++) {
        filled += values[i] != 0;
        if (values[i] == 1) hot = i;
    }
    return filled == 1 ? hot : -1;
}

static bool is_one_hot(const weir_listing *listing) {
    const weir_album *album = listing->labels->album;
    bool all = listing->table.target_count > 1 && listing->labels->asked != WEIR_TASK_REGRESSION;
    for (int i = 0; all && i < album->count; i++)
        all = !weir_image_file_gives_row(&album->files[i]) || hot_column(listing, i) >= 0;
    return all;
}

static bool has_only_tags(const weir_listing *listing) {
    const weir_album *album = listing->labels->album;
    bool all = listing->table.target_count > 1;
    for (int i = 0; all && i < album->count; i++)
        for (int j = 0;
             weir_image_file_gives_row(&album->files[i]) && j < listing->table.target_count; j++) {
            const double value =
                weir_listing_values(listing, i)[j] + listing->table.schema.targets[j].offset;
            all &= value == 0 || value == 1;
        }
    return all;
}

static weir_status take_classes(weir_image_labels *labels, const weir_listing *listing,
                                weir_error *err) {
    const weir_column *targets = listing->table.schema.targets;
    bool one_hot = listing->table.target_count > 1;
    const char *heading = one_hot || !listing->table.has_header ? "label" : targets[0].name;
    WEIR_TRY(weir_image_labels_begin(labels, WEIR_TASK_CLASSIFICATION, 1, err));
    WEIR_TRY(weir_image_labels_name(labels, 0, heading, err));
    for (int i = 0; i < labels->album->count; i++) {
        if (!weir_image_file_gives_row(&labels->album->files[i])) continue;
        const char *name = one_hot
                               ? targets[hot_column(listing, i)].name
                               : targets[0].categories.names[(int)*weir_listing_values(listing, i)];
        WEIR_TRY(weir_image_labels_set_class(labels, i, name, strlen(name), err));
    }
    return WEIR_OK;
}

static weir_status take_amounts(weir_image_labels *labels, const weir_listing *listing,
                                weir_error *err) {
    const weir_schema *schema = &listing->table.schema;
    if (labels->asked == WEIR_TASK_CLASSIFICATION)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s: several columns give classes only if each row has one 1 among 0s",
                         listing->input->name);
    WEIR_TRY(weir_image_labels_begin(labels, WEIR_TASK_REGRESSION, schema->target_count, err));
    for (int i = 0; i < schema->target_count; i++) {
        WEIR_TRY(weir_image_labels_name(labels, i, schema->targets[i].name, err));
        labels->schema.targets[i].offset = schema->targets[i].offset;
    }
    labels->schema.has_labels = labels->wants_tags || (!labels->asked && has_only_tags(listing));
    if (labels->schema.has_labels && !labels->wants_tags)
        weir_notice(
            labels->album->context,
            "the %d columns of 0 and 1 are taken as tags; --task regression takes them as amounts",
            schema->target_count);
    memcpy(labels->y, listing->values,
           (size_t)labels->album->count * schema->target_count * sizeof(float));
    return WEIR_OK;
}

static weir_status take_groups(weir_image_labels *labels, const weir_listing *listing,
                               weir_error *err) {
    const weir_album *album = labels->album;
    WEIR_TRY(weir_budget_take(album->budget, album->count * sizeof(uint32_t), "holding the groups",
                              err));
    labels->groups = calloc((size_t)album->count, sizeof(uint32_t));
    labels->found_group = strdup(listing->table.group);
    if (!labels->groups || !labels->found_group) return weir_fail_memory(err);
    for (int i = 0; i < album->count; i++) labels->groups[i] = listing->entries[i].group;
    return WEIR_OK;
}

static weir_status take_labels(weir_image_labels *labels, const weir_listing *listing,
                               weir_error *err) {
    weir_table_give_notices(&listing->table);
    WEIR_TRY(judge_all(labels, listing, err));
    if (listing->table.group) WEIR_TRY(take_groups(labels, listing, err));
    const weir_dictionary *cells = &listing->table.schema.targets->categories;
    bool classes = listing->table.schema.task == WEIR_TASK_CLASSIFICATION;
    if (classes && !labels->asked && weir_cells_may_be_lists(cells))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "the cells of '%s' in %s look like lists of tags; give --task multilabel "
                         "if they are, or --task classification if each list is one class",
                         listing->table.schema.targets->name, listing->input->name);
    if (listing->lists_tags)
        return weir_image_labels_from_lists(labels, cells, listing->values, err);
    classes |= is_one_hot(listing);
    return classes ? take_classes(labels, listing, err) : take_amounts(labels, listing, err);
}

weir_status weir_image_labels_from_table(weir_image_labels *labels, weir_input *input,
                                         const weir_source_options *flags,
                                         const weir_ingest_options *options, weir_error *err) {
    weir_content content = WEIR_CONTENT_TABLE;
    WEIR_TRY(weir_content_of(input, &content, err));
    if (content != WEIR_CONTENT_TABLE)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "--labels %s is %s; images take a table with a column of their names",
                         input->name,
                         content == WEIR_CONTENT_ARRAY ? "an array" : "an image source");
    WEIR_TRY(weir_image_labels_find_sets(labels, false, err));
    weir_source_options table_flags = *flags;
    table_flags.labels = NULL;
    weir_listing listing = {labels, input};
    weir_status status = weir_listing_read(&listing, &table_flags, options, err);
    if (status == WEIR_OK) status = take_labels(labels, &listing, err);
    weir_listing_close(&listing);
    return status;
}
