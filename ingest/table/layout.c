#include "ingest/table/layout.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/text.h"
#include "ingest/spelling.h"
#include "ingest/table/header.h"

enum { LONGEST_NAME_BYTES = 1024 };

/* A name that is taken gains .1, .2 and so on, as in pandas. `repeats` counts them by column. */
static weir_status add_name(weir_layout *layout, weir_cell cell, int *repeats, weir_error *err) {
    char name[LONGEST_NAME_BYTES + 16];
    int column = layout->names.count;
    size_t length = weir_utf8_prefix(name, weir_cell_copy(cell, name, LONGEST_NAME_BYTES + 1));
    name[length] = '\0';
    length = weir_spelling_normalise(name, length);
    if (length == 0) length = snprintf(name, sizeof name, "column%d", column + 1);
    int first = weir_dictionary_find(&layout->names, name, length);
    if (first >= 0 && !layout->repeated) layout->repeated = column;
    for (size_t stem = length; weir_dictionary_find(&layout->names, name, length) >= 0;)
        length = stem + snprintf(name + stem, sizeof name - stem, ".%d", ++repeats[first]);
    return weir_dictionary_add(&layout->names, name, length, NULL, err);
}

static weir_status add_names(weir_layout *layout, weir_cursor *header, int width, weir_error *err) {
    int *repeats = calloc((size_t)width + 1, sizeof *repeats);
    weir_status status = repeats ? WEIR_OK : weir_fail_memory(err);
    for (int column = 0; column < width && status == WEIR_OK; column++) {
        bool is_named = header && (column > 0 || !layout->row_names);
        weir_cell cell = is_named ? weir_cursor_cell(header) : (weir_cell){0};
        if (header && column == 0)
            layout->indexed = cell.length == 0 || weir_cell_is(cell, "Unnamed: 0");
        status = add_name(layout, cell, repeats, err);
    }
    free(repeats);
    return status;
}

/* ---- Moving down the file ------------------------------------------------------------------- */

/* Whole lines, from the first that is unread. */
static weir_status peek(const weir_layout *layout, weir_reader *reader, weir_stretch *text,
                        weir_error *err) {
    WEIR_TRY(weir_reader_peek(reader, 0, text, err));
    if (text->overlong) return weir_layout_refuse_length(reader, layout->lines + 1, err);
    size_t sound = weir_text_prefix(text->text, text->length);
    if (sound == text->length) return WEIR_OK;
    return weir_reader_refuse_bytes(reader, layout->lines + weir_count_lines(text->text, sound) + 1,
                                    err);
}

static void pass_to(weir_layout *layout, weir_reader *reader, const char *at) {
    const char *text = reader->text + reader->start;
    layout->lines += weir_count_lines(text, at - text);
    weir_reader_skip(reader, at - text);
}

static const char *next_line(const char *at, const char *end) {
    while (!weir_ends_line(*at)) at++;
    return at + 1 + (*at == '\r' && at + 1 < end && at[1] == '\n');
}

static weir_status pass_to_line(weir_layout *layout, weir_reader *reader, int line,
                                const char *flag, weir_error *err) {
    for (weir_stretch text;;) {
        WEIR_TRY(peek(layout, reader, &text, err));
        const char *at = text.text, *end = at + text.length;
        for (int left = line - 1 - layout->lines; left > 0 && at < end; left--)
            at = next_line(at, end);
        bool is_blank = end - at < 2 && text.last;
        if (is_blank)
            return weir_fail(err, WEIR_ERR_INPUT, "%s ends before line %d, which --%s names",
                             reader->input->name, line, flag);
        pass_to(layout, reader, at);
        if (layout->lines >= line - 1) return WEIR_OK;
    }
}

/* All of a file's opening comments but the last two, which may be its names and their units. */
static weir_status pass_comments(weir_layout *layout, weir_reader *reader, weir_stretch *text,
                                 weir_error *err) {
    for (;;) {
        WEIR_TRY(peek(layout, reader, text, err));
        const char *kept = text->text, *last = kept, *end = kept + text->length;
        for (const char *at = kept; at < end && (weir_ends_line(*at) || weir_line_is_comment(at));
             at = next_line(at, end)) {
            if (weir_ends_line(*at)) continue;
            kept = last;
            last = at;
        }
        if (kept == text->text || layout->lines > INT_MAX / 2) return WEIR_OK;
        pass_to(layout, reader, kept);
    }
}

/* ---- The header ----------------------------------------------------------------------------- */

static weir_cell name_cell(const char *name, const char *ends) {
    return (weir_cell){name, strcspn(name, ends)};
}

static void choose_wanted(weir_head *head, const weir_layout_request *request) {
    const weir_schema *like = request->like;
    if (like && like->shape[0] > 0) {
        /* The first may be an index without a name. */
        head->wanted[0] = name_cell(like->features[like->shape[0] - 1].name, "");
        head->wanted[1] = name_cell(like->features[like->shape[0] / 2].name, "");
    } else if (request->targets && request->targets->count > 0) {
        const char *target = request->targets->items[0];
        if (!weir_is_digit(*target)) head->wanted[0] = name_cell(target, ",:");
    }
}

/* Whether the training file, or --target, has this very name. */
static bool is_asked_for(const weir_layout_request *request, weir_cell name) {
    for (int i = 0; request->like && i < weir_schema_column_count(request->like); i++)
        if (weir_cell_is(name, weir_schema_column(request->like, i)->name)) return true;
    for (int i = 0; request->targets && i < request->targets->count; i++)
        if (weir_cell_is(name, request->targets->items[i])) return true;
    return false;
}

/* NumPy writes "# x,y" for the names x and y. But "# of rooms" is a name, and so may "#id" be. */
static weir_cursor names_of(const weir_head *head, int header, const weir_layout_request *request) {
    const weir_head_row *row = &head->rows[header];
    weir_cursor whole = row->shape.start, bare = whole;
    whole.at = row->line;
    if (*row->line != '#') return whole;
    bare.at += bare.at == row->line;
    weir_cursor whole_name = whole, bare_name = bare;
    weir_cell name = weir_cursor_cell(&bare_name);
    if (is_asked_for(request, name) || (row->comment && head->delimiter == ' '))
        return row->comment || name.length ? bare : whole;
    bool opens_name = bare.at == row->line + 1 || name.length == 0 || weir_cell_take(&name, "of ");
    return opens_name || is_asked_for(request, weir_cursor_cell(&whole_name)) ? whole : bare;
}

/* Unnamed columns at the end count only as far as there is something in them. */
static int used_width(const weir_head *head, int header, int width) {
    int extent = 0;
    for (int i = header; i < head->count; i++)
        extent = WEIR_MAX(extent, head->rows[i].shape.extent);
    return WEIR_MIN(extent, width);
}

static int line_of(const weir_layout *layout, const weir_head *head, int row) {
    return layout->lines + head->rows[row].shape.start.lines + 1;
}

static const char *end_of(const weir_head *head, int row) {
    const char *end = head->text.text + head->text.length;
    if (head->rows[row].comment) return next_line(head->rows[row].line, end);
    weir_cursor cursor = head->rows[row].shape.start;
    weir_row_measure(&cursor);
    return cursor.at;
}

static weir_status name_columns(weir_layout *layout, const weir_reader *reader,
                                const weir_head *head, int row, const weir_layout_request *request,
                                weir_error *err) {
    weir_cursor names = names_of(head, row, request), after = names;
    int width = weir_row_measure(&after).width + layout->row_names;
    if (after.unclosed) return weir_layout_refuse_quote(reader, line_of(layout, head, row), err);
    if (request->has_header) width = used_width(head, row, width);
    if (width > WEIR_MOST_COLUMNS)
        return weir_fail(err, WEIR_ERR_INPUT, "%s has %d columns, and a table may have %d",
                         reader->input->name, width, WEIR_MOST_COLUMNS);
    layout->has_bare_cells = weir_head_has_bare_cell(head, row + request->has_header);
    return add_names(layout, request->has_header ? &names : NULL, width, err);
}

static weir_status choose_header(const weir_layout *layout, const weir_head *head, const char *file,
                                 const weir_layout_request *request, int *row, weir_error *err) {
    int limit = 0;
    while (limit < head->count &&
           (!request->data_line || line_of(layout, head, limit) < request->data_line))
        limit++;
    weir_header header =
        request->header_line ? (weir_header){0, -1} : weir_head_find_header(head, limit);
    *row = header.row;
    if (header.row >= limit)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has no header above line %d, which --data-line names; add --no-header",
                         file, request->data_line);
    if (header.rival < 0) return WEIR_OK;
    int upper = line_of(layout, head, header.rival), lower = line_of(layout, head, header.row);
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "%s: line %d or line %d could be the header; give --header-line %d or --header-line %d",
        file, upper, lower, upper, lower);
}

/* Whether --target has a cell of the row, such as 2020, that is not also a column's number. */
static bool is_named_by_target(const weir_head *head, int row, const weir_layout_request *request) {
    const weir_row_shape *shape = &head->rows[row].shape;
    for (weir_cursor cells = shape->start; !cells.row_ended;) {
        weir_cell name = weir_cursor_cell(&cells);
        weir_value value = weir_cell_value(name);
        bool is_place =
            value.form == WEIR_FORM_PLAIN && value.number >= 1 && value.number <= shape->width;
        if (!is_place && is_asked_for(request, name)) return true;
    }
    return false;
}

static weir_status read_header(weir_layout *layout, weir_reader *reader, const weir_head *head,
                               const weir_layout_request *request, weir_error *err) {
    const char *file = reader->input->name;
    int row = 0;
    WEIR_TRY(choose_header(layout, head, file, request, &row, err));
    layout->row_names = weir_head_has_row_names(head, row);
    WEIR_TRY(name_columns(layout, reader, head, row, request, err));
    if (!request->header_line && row + layout->lines > 0)
        layout->header_line = line_of(layout, head, row);
    /* A program that hands a table over knows whether it gave names. */
    layout->header_is_data = !reader->input->virtual_file && !request->header_line &&
                             weir_head_looks_like_data(head, row);
    /* Under `like`, the row either has the names that are needed, or is refused for lacking them.
     */
    if (layout->header_is_data && !request->like && !request->checks_header &&
        !is_named_by_target(head, row, request))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s, line %d: the row could be data, or the columns' names; give "
                         "--no-header if it is data, or --header-line %d",
                         file, line_of(layout, head, row), line_of(layout, head, row));
    layout->header_is_data &= request->like != NULL;
    const weir_subheader below =
        request->data_line ? (weir_subheader){row} : weir_head_find_subheader(head, row);
    if (below.doubtful) {
        int line = line_of(layout, head, below.last + 1);
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s, line %d: the row could be data, or could number the columns; give "
                         "--data-line %d to keep it, or --data-line %d",
                         file, line, line, line + 1);
    }
    layout->subheader = below.what;
    if (below.what) layout->subheader_line = line_of(layout, head, below.first);
    pass_to(layout, reader, end_of(head, below.last));
    return request->data_line ? pass_to_line(layout, reader, request->data_line, "data-line", err)
                              : WEIR_OK;
}

static weir_status read_head(weir_layout *layout, weir_reader *reader, weir_head *head,
                             const weir_layout_request *request, weir_error *err) {
    int first_line = request->has_header ? request->header_line : request->data_line;
    if (first_line) {
        WEIR_TRY(pass_to_line(layout, reader, first_line,
                              request->has_header ? "header-line" : "data-line", err));
        WEIR_TRY(peek(layout, reader, &head->text, err));
    } else {
        WEIR_TRY(pass_comments(layout, reader, &head->text, err));
    }
    choose_wanted(head, request);
    weir_status status = weir_head_survey(head, request->delimiter, err);
    layout->body = head->body;
    layout->delimiter = head->delimiter;
    WEIR_TRY(status);
    if (head->count == 0)
        return weir_fail(err, WEIR_ERR_INPUT, "%s has only blank lines", reader->input->name);
    if (request->has_header) return read_header(layout, reader, head, request, err);
    int row = first_line ? 0 : weir_head_find_data(head);
    WEIR_TRY(name_columns(layout, reader, head, row, request, err));
    if (row == 0) return WEIR_OK;
    pass_to(layout, reader, head->rows[row].line);
    layout->title_lines = layout->lines;
    return WEIR_OK;
}

weir_status weir_layout_read(weir_layout *layout, weir_reader *reader,
                             const weir_layout_request *request, weir_error *err) {
    *layout = (weir_layout){0};
    weir_head *head = calloc(1, sizeof *head);
    weir_status status =
        head ? read_head(layout, reader, head, request, err) : weir_fail_memory(err);
    free(head);
    /* Empty cells at the end of each row are no columns. */
    layout->body.width = WEIR_MIN(layout->body.width, layout->names.count);
    return status;
}

void weir_layout_free(weir_layout *layout) {
    weir_dictionary_free(&layout->names);
    free(layout->body.valued);
    layout->body = (weir_body){0};
}

weir_status weir_layout_take_names(weir_layout *layout, char *const *names, int count,
                                   weir_error *err) {
    int *repeats = calloc((size_t)count + 1, sizeof *repeats);
    weir_status status = repeats ? WEIR_OK : weir_fail_memory(err);
    layout->indexed = !*names[0] || strcmp(names[0], "Unnamed: 0") == 0;
    for (int column = 0; column < count && status == WEIR_OK; column++)
        status = add_name(layout, weir_cell_trim((weir_cell){names[column], strlen(names[column])}),
                          repeats, err);
    free(repeats);
    return status;
}

void weir_layout_give_notices(const weir_layout *layout, const char *file,
                              const weir_context *context) {
    if (layout->header_line > 0)
        weir_notice(
            context,
            "%s: took line %d as the header, and passed over what is above it; see --header-line",
            file, layout->header_line);
    if (layout->title_lines > 0)
        weir_notice(
            context,
            "%s: took line %d as the first row, and passed over what is above it; see --data-line",
            file, layout->title_lines + 1);
    if (layout->subheader)
        weir_notice(context,
                    "%s: passed over line %d, which gives the columns' %s%s; see --data-line", file,
                    layout->subheader_line, layout->subheader,
                    layout->lines > layout->subheader_line ? ", and the like below it" : "");
    if (layout->row_names)
        weir_notice(
            context,
            "%s: the header is one cell short, so each row's first cell is taken as its name",
            file);
    if (layout->repeated)
        weir_notice(context, "%s: some columns share a name, so column %d is called '%s'", file,
                    layout->repeated + 1, layout->names.names[layout->repeated]);
}

weir_column_names weir_layout_columns(const weir_layout *layout, const char *file) {
    const char *hint =
        layout->header_line > 0 ? ". If the header is another line, give --header-line" : NULL;
    if (layout->names.count == 1) hint = ". If that should be several, give --delimiter";
    if (layout->header_is_data) hint = ". If that first row is data, add --no-header";
    return (weir_column_names){(const char *const *)layout->names.names, layout->names.count, file,
                               hint};
}

int weir_names_find(const weir_dictionary *names, const char *name) {
    const weir_cell wanted = {name, strlen(name)};
    int found = weir_dictionary_find(names, name, wanted.length);
    if (found >= 0) return found;
    for (int code = 0; code < names->count; code++) {
        if (!weir_cell_is_any_case(wanted, names->names[code])) continue;
        if (found >= 0) return -1;
        found = code;
    }
    return found;
}

weir_status weir_layout_refuse_quote(const weir_reader *reader, int64_t line, weir_error *err) {
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s, line %" PRId64 ": a quote is opened and not closed; close it, and double "
                     "any quote inside a quoted cell",
                     reader->input->name, line);
}

weir_status weir_layout_refuse_length(const weir_reader *reader, int64_t line, weir_error *err) {
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s, line %" PRId64 ": the row is longer than the limit of %s; look for a "
                     "quote that is not closed",
                     reader->input->name, line, weir_size_text(WEIR_LONGEST_ROW_BYTES).text);
}
