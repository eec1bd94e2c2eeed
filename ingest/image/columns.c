/* Which columns of a table of labels matter: the one that names the files, and the targets. */
#include "ingest/image/listing.h"

#include <stdlib.h>

#include "base/context.h"

enum { CANDIDATES = 64, TELLING_SCORE = 4096 };

typedef struct contest {
    const weir_table *table;
    const weir_finder *finder;
    uint64_t *named_by; /* (files): a bit for each column, so that a file counts once. */
    int64_t scores[CANDIDATES];
} contest;

/* Labels and row numbers also fit files called 1.jpg and 2.jpg, but never with their extension. */
static void score_row(contest *self, weir_cursor *cursor) {
    int candidates = WEIR_MIN(CANDIDATES, self->table->names.count);
    for (int column = 0; !cursor->row_ended; column++) {
        weir_cell cell = weir_cursor_cell(cursor);
        if (column >= candidates || self->table->fields[column].role != WEIR_ROLE_FEATURE) continue;
        weir_match match = weir_finder_find(self->finder, cell);
        if (!match.file) continue;
        uint64_t *columns = &self->named_by[match.file - self->finder->album->files];
        bool is_row_number = column == 0 && self->table->indexed;
        if (!(*columns >> column & 1))
            self->scores[column] += match.has_extension ? 4 : 2 - is_row_number;
        *columns |= (uint64_t)1 << column;
    }
}

/* The first of the best, apart from `except`. */
static int leader(const contest *self, int except) {
    int best = except == 0;
    for (int column = 0; column < CANDIDATES; column++)
        if (column != except && self->scores[column] > self->scores[best]) best = column;
    return best;
}

/* Reads until one column is far ahead. What is wrong with the text is for the real reading to say.
 */
static weir_status hold(contest *self, weir_scan *scan, weir_error *err) {
    for (;;) {
        weir_stretch stretch;
        WEIR_TRY(weir_reader_peek(&scan->reader, scan->layout.delimiter, &stretch, err));
        weir_cursor cursor = {stretch.text, stretch.text + stretch.length, scan->layout.delimiter};
        while (weir_cursor_find_row(&cursor)) score_row(self, &cursor);
        weir_reader_skip(&scan->reader, stretch.length);
        int best = leader(self, -1);
        if (stretch.length == 0 ||
            self->scores[best] > self->scores[leader(self, best)] + TELLING_SCORE)
            return WEIR_OK;
    }
}

weir_status weir_find_name_column(weir_scan *scan, const weir_finder *finder, int *column,
                                  weir_error *err) {
    const weir_album *album = finder->album;
    contest self = {scan->table, finder, calloc(album->count, sizeof(uint64_t))};
    weir_status status = self.named_by ? hold(&self, scan, err) : weir_fail_memory(err);
    free(self.named_by);
    WEIR_TRY(status);
    *column = leader(&self, -1);
    int second = leader(&self, *column);
    const char *file = scan->reader.input->name;
    if (self.scores[*column] == 0 && scan->layout.names.count == 1)
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "%s has one column; if spaces divide its names from its labels, add --delimiter space",
            file);
    if (self.scores[*column] == 0)
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "no column of %s names an image in %s; each row needs a name such as %s, in "
            "a column that is not in --target or --drop",
            file, album->sources[0].name, album->files[0].key);
    if (self.scores[second] < self.scores[*column]) return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "%s: both '%s' and '%s' could name the images; give the other one to --drop, or "
        "to --target if it holds the labels",
        file, scan->layout.names.names[*column], scan->layout.names.names[second]);
}

static void make_target(weir_table *table, int column) {
    table->fields[column].role = WEIR_ROLE_TARGET;
    table->fields[column].target_index = table->target_count++;
}

/* The `index`th of a model's targets or, as one-hot columns have them, of its classes. */
static int column_like(const weir_table *table, const weir_schema *like, bool classes, int index) {
    return weir_names_find(&table->names, classes ? like->targets[0].categories.names[index]
                                                  : like->targets[index].name);
}

/* False unless the table has a column for each. */
static bool take_like(weir_table *table, const weir_schema *like, bool classes, int name_column) {
    int count = classes ? like->targets[0].categories.count : like->target_count;
    for (int i = 0; i < count; i++) {
        int column = column_like(table, like, classes, i);
        if (column < 0 || column == name_column) return false;
    }
    for (weir_field *field = table->fields; field < table->fields + table->names.count; field++)
        field->role = WEIR_ROLE_DROPPED;
    table->target_count = 0;
    for (int i = 0; i < count; i++) make_target(table, column_like(table, like, classes, i));
    return count > 0;
}

/* The only column whose name says that it holds the labels, or -1. */
static int column_named_as_labels(const weir_table *table) {
    static const char *const headings[] = {"label", "labels", "class", "target"};
    int found = -1, count = 0;
    for (int i = 0; i < WEIR_COUNT(headings); i++) {
        int column = weir_names_find(&table->names, headings[i]);
        if (column < 0 || table->fields[column].role != WEIR_ROLE_FEATURE) continue;
        found = column;
        count++;
    }
    return count == 1 ? found : -1;
}

static weir_status take_the_other(weir_table *table, const weir_scan *scan, weir_error *err) {
    int others[2] = {0}, count = 0;
    for (int column = table->indexed; column < table->names.count && count < 2; column++)
        if (table->fields[column].role == WEIR_ROLE_FEATURE) others[count++] = column;
    const char *file = scan->reader.input->name;
    if (count == 0)
        return weir_fail(err, WEIR_ERR_INPUT, "%s names the images, but has no column of labels",
                         file);
    int chosen = count == 1 ? others[0] : column_named_as_labels(table);
    if (chosen >= 0) {
        if (count > 1)
            weir_notice(table->context, "took the labels from column '%s' of %s",
                        table->fields[chosen].name, file);
        make_target(table, chosen);
        return WEIR_OK;
    }
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s has several columns that could be the labels, such as '%s' and '%s'; %s",
                     file, table->fields[others[0]].name, table->fields[others[1]].name,
                     "choose with `weir ingest --target`, or call it 'label'; --task multilabel "
                     "takes all as tags");
}

weir_status weir_choose_label_columns(weir_table *table, int name_column, const weir_schema *like,
                                      bool wants_tags, const weir_scan *scan, weir_error *err) {
    table->fields[name_column].role = WEIR_ROLE_DROPPED;
    /* Several targets go by their names, in whatever order --target gives them. */
    bool follows = like && (table->target_count == 0 || like->target_count > 1);
    if (follows && !take_like(table, like, false, name_column) &&
        like->task == WEIR_TASK_CLASSIFICATION)
        take_like(table, like, true, name_column);
    const int tags = wants_tags ? weir_names_find(&table->names, "tags") : -1;
    if (table->target_count == 0 && tags >= 0 && table->fields[tags].role == WEIR_ROLE_FEATURE)
        make_target(table, tags);
    if (table->target_count == 0 && wants_tags && !like && column_named_as_labels(table) < 0)
        for (int column = table->indexed; column < table->names.count; column++)
            if (table->fields[column].role == WEIR_ROLE_FEATURE) make_target(table, column);
    if (table->target_count == 0) WEIR_TRY(take_the_other(table, scan, err));
    for (weir_field *field = table->fields; field < table->fields + table->names.count; field++)
        if (field->role == WEIR_ROLE_FEATURE) field->role = WEIR_ROLE_DROPPED;
    if (!like || like->task != WEIR_TASK_REGRESSION || like->target_count == table->target_count ||
        (like->has_labels && table->target_count == 1))
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s must have a column for each of %d targets, such as '%s'",
                     scan->reader.input->name, like->target_count, like->targets[0].name);
}
