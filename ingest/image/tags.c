/* Tags that a table lists in one cell for each image. Each tag becomes a target of 0 or 1. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/context.h"
#include "ingest/image/labels.h"

#define WRAPPING " \t[](){}'\""

enum { MOST_TAGS = 10000 };

/* Spaces divide the tags only where nothing else does, since a tag may have several words. */
static const char *separators_of(const weir_dictionary *lists) {
    static const char *const candidates[] = {"|", ";", ","};
    for (int i = 0; i < WEIR_COUNT(candidates); i++)
        for (int code = 0; code < lists->count; code++)
            if (strstr(lists->names[code], candidates[i])) return candidates[i];
    for (int code = 0; code < lists->count; code++)
        if (*lists->names[code] == '[' && strpbrk(lists->names[code], "'\"")) return ",";
    return " ";
}

typedef struct tag {
    const char *text;
    size_t length;
} tag;

/* Moves `*rest` past the next one. Its length is 0 at the end. */
static tag next_tag(const char **rest, const char *separators) {
    tag found = {*rest};
    while (found.length == 0 && **rest) {
        found = (tag){*rest, strcspn(*rest, separators)};
        *rest += found.length + ((*rest)[found.length] != '\0');
        for (; found.length > 0 && strchr(WRAPPING, *found.text); found.length--) found.text++;
        while (found.length > 0 && strchr(WRAPPING, found.text[found.length - 1])) found.length--;
    }
    return found;
}

/* Names such as "golden retriever" and "labrador retriever" share words too. But in lists the tags
 * that come together also come alone, and make more cells than there are tags. */
bool weir_cells_may_be_lists(const weir_dictionary *lists) {
    const char *separators = separators_of(lists);
    int joined = 0;
    for (int code = 0; code < lists->count; code++) {
        const char *rest = lists->names[code];
        int parts = 0, known = 0;
        for (tag own; (own = next_tag(&rest, separators)).length > 0; parts++)
            known += weir_dictionary_find(lists, own.text, own.length) >= 0;
        joined += parts > 1 && (known == parts || *lists->names[code] == '[');
    }
    return joined >= 2 && 4 * joined >= lists->count;
}

static void tell_of_case(const weir_dictionary *tags, const weir_context *context) {
    for (int i = 1; i < tags->count; i++)
        for (int j = 0; j < i; j++) {
            if (strcasecmp(tags->names[i], tags->names[j]) != 0) continue;
            weir_notice(context, "'%s' and '%s' are two tags; spell them alike if they are one",
                        tags->names[j], tags->names[i]);
            return;
        }
}

/* The model's, or else those of the images in the order of their names. */
static weir_status list_tags(const weir_image_labels *labels, const weir_dictionary *lists,
                             const float *cells, weir_column *tags, weir_error *err) {
    const weir_schema *like = labels->like;
    for (int i = 0; like && i < like->target_count; i++)
        WEIR_TRY(weir_dictionary_add(&tags->categories, like->targets[i].name,
                                     strlen(like->targets[i].name), NULL, err));
    const char *separators = separators_of(lists);
    for (int i = 0; !like && i < labels->album->count; i++) {
        if (!weir_image_file_gives_row(&labels->album->files[i]) || isnan(cells[i])) continue;
        const char *rest = lists->names[(int)cells[i]];
        for (tag own; (own = next_tag(&rest, separators)).length > 0;)
            WEIR_TRY(weir_dictionary_add(&tags->categories, own.text, own.length, NULL, err));
    }
    if (tags->categories.count > 0 && tags->categories.count <= MOST_TAGS) {
        tell_of_case(&tags->categories, labels->album->context);
        return WEIR_OK;
    }
    return weir_fail(err, WEIR_ERR_INPUT,
                     "the labels list %d different tags, and there must be 1 to %d; check --target",
                     tags->categories.count, MOST_TAGS);
}

/* `places` has each tag's target, by its code. */
static weir_status mark_tags(weir_image_labels *labels, const weir_dictionary *lists,
                             const float *cells, const weir_dictionary *tags, const int *places,
                             weir_error *err) {
    const char *separators = separators_of(lists);
    for (int i = 0; i < labels->album->count; i++) {
        weir_image_file *file = &labels->album->files[i];
        float *y = memset(labels->y + (size_t)i * tags->count, 0, tags->count * sizeof *y);
        if (!weir_image_file_gives_row(file) || isnan(cells[i])) continue;
        const char *rest = lists->names[(int)cells[i]];
        for (tag own; (own = next_tag(&rest, separators)).length > 0;) {
            const int code = weir_dictionary_find(tags, own.text, own.length);
            if (code >= 0)
                y[places[code]] = 1;
            else
                WEIR_TRY(weir_image_file_blame(file, err, "its tag '%.*s' is new to the model",
                                               (int)own.length, own.text));
        }
    }
    return WEIR_OK;
}

static weir_status take_tags(weir_image_labels *labels, const weir_dictionary *lists,
                             const float *cells, const weir_column *tags, int *codes,
                             weir_error *err) {
    const int count = tags->categories.count;
    int *places = codes + count;
    for (int i = 0; i < count; i++) codes[i] = i;
    if (!labels->like) WEIR_TRY(weir_column_sorted_codes(tags, codes, err));
    WEIR_TRY(weir_image_labels_begin(labels, WEIR_TASK_REGRESSION, count, err));
    labels->schema.has_labels = true;
    for (int i = 0; i < count; i++) {
        places[codes[i]] = i;
        WEIR_TRY(weir_image_labels_name(labels, i, tags->categories.names[codes[i]], err));
    }
    return mark_tags(labels, lists, cells, &tags->categories, places, err);
}

weir_status weir_image_labels_from_lists(weir_image_labels *labels, const weir_dictionary *lists,
                                         const float *cells, weir_error *err) {
    weir_column tags = {.kind = WEIR_COLUMN_CATEGORY};
    weir_status status = list_tags(labels, lists, cells, &tags, err);
    int *codes =
        status == WEIR_OK ? calloc(2 * (size_t)tags.categories.count, sizeof *codes) : NULL;
    if (status == WEIR_OK)
        status = codes ? take_tags(labels, lists, cells, &tags, codes, err) : weir_fail_memory(err);
    free(codes);
    weir_dictionary_free(&tags.categories);
    return status;
}
