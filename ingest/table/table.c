/* A table's fields, and the schema and the places in a block that their rules make. */
#include "ingest/table/table.h"

#include <stdlib.h>
#include <string.h>

static weir_status read_delimiter(const char *text, char *delimiter, weir_error *err) {
    if (strcmp(text, "tab") == 0 || strcmp(text, "\\t") == 0) text = "\t";
    if (strcmp(text, "space") == 0) text = " ";
    *delimiter = text[0];

    if (strlen(text) == 1 && (unsigned char)text[0] < 0x80 && !weir_is_letter(text[0]) &&
        !strchr("\"\r\n+-.0123456789", text[0]))
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--delimiter takes tab, space or one mark such as ';' or '|', not '%s'", text);
}

/* Marks mean here what they meant in the training file. */
static void inherit_marks(weir_list *marks, const json_t *inherited) {
    for (size_t i = 0; i < json_array_size(inherited) && marks->count < WEIR_LIST_CAPACITY; i++) {
        const char *mark = json_string_value(json_array_get(inherited, i));
        if (mark) marks->items[marks->count++] = mark;
    }
}

weir_status weir_table_init(weir_table *table, const weir_source_options *reading,
                            const weir_schema *like, const weir_context *context,
                            weir_budget *budget, weir_error *err) {
    *table = (weir_table){reading,
                          context,
                          budget,
                          like,
                          .missing = reading->na,
                          .real = reading->not_na,
                          .has_header = !reading->no_header};
    if (reading->labels)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--labels is for arrays and images; a table's labels are its --target column");
    if (reading->decimal && strcmp(reading->decimal, ".") != 0 &&
        strcmp(reading->decimal, ",") != 0)
        return weir_fail(err, WEIR_ERR_USAGE, "--decimal takes . or , not '%s'", reading->decimal);
    if (reading->header_line && reading->no_header)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--header-line is at odds with --no-header; --data-line names the first row");
    if (reading->data_line && reading->data_line <= reading->header_line)
        return weir_fail(err, WEIR_ERR_USAGE, "--data-line must be below --header-line");
    if (reading->delimiter)
        WEIR_TRY(read_delimiter(reading->delimiter, &table->asked_delimiter, err));
    for (int i = 0; i < reading->na.count; i++) {
        const char *mark = reading->na.items[i];
        if (weir_marks_have(&reading->not_na, (weir_cell){mark, strlen(mark)}, NAN))
            return weir_fail(err, WEIR_ERR_USAGE, "'%s' is in both --na and --not-na", mark);
    }
    if (!like) return WEIR_OK;
    if (like->kind != WEIR_ROWS_TABLE)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "the source is a table, but images or arrays are needed");
    inherit_marks(&table->missing, json_object_get(like->reading, "na"));
    inherit_marks(&table->real, json_object_get(like->reading, "not_na"));
    return WEIR_OK;
}

weir_form weir_table_mark_form(const weir_table *table, weir_cell cell) {
    if (weir_marks_have(&table->missing, cell, NAN)) return WEIR_FORM_MISSING;
    if (weir_marks_have(&table->real, cell, NAN)) return WEIR_FORM_DASH;
    if (!weir_cell_is(cell, "NA")) return WEIR_FORM_MISSING;
    return cell.quoted ? WEIR_FORM_QUOTED_NA : WEIR_FORM_NA;
}

static weir_status add_field(weir_table *table, const char *name, weir_error *err) {
    int count = table->names.count, code = 0;
    WEIR_TRY(weir_dictionary_add(&table->names, name, strlen(name), &code, err));
    if (code != count) return weir_fail(err, WEIR_ERR_INPUT, "two columns are called '%s'", name);
    table->fields[code].name = table->names.names[code];
    return WEIR_OK;
}

typedef enum request { ASK_TARGET, ASK_DROP, ASK_CATEGORICAL } request;

static weir_status grant(weir_table *table, weir_field *field, request asked, weir_error *err) {
    if (asked == ASK_CATEGORICAL) {
        if (field->role == WEIR_ROLE_DROPPED)
            return weir_fail(err, WEIR_ERR_USAGE, "'%s' is in both --drop and --categorical",
                             field->name);
        bool is_amount = table->asked_task == WEIR_TASK_REGRESSION || table->target_count > 1;
        if (field->role == WEIR_ROLE_TARGET && is_amount)
            return weir_fail(err, WEIR_ERR_USAGE,
                             "'%s' is the target of a regression, so it cannot be --categorical",
                             field->name);
        field->categorical = true;
    } else if (field->role == WEIR_ROLE_TARGET) {
        return weir_fail(err, WEIR_ERR_USAGE, "'%s' is in both --target and --drop", field->name);
    } else if (asked == ASK_DROP) {
        field->role = WEIR_ROLE_DROPPED;
    } else {
        field->role = WEIR_ROLE_TARGET;
        field->target_index = table->target_count++;
    }
    return WEIR_OK;
}

weir_status weir_table_adopt(weir_table *table, const weir_layout *layout,
                             const weir_ingest_options *options, const char *file,
                             weir_error *err) {
    table->fields = calloc((size_t)layout->names.count, sizeof *table->fields);
    if (!table->fields) return weir_fail_memory(err);
    for (int i = 0; i < layout->names.count; i++)
        WEIR_TRY(add_field(table, layout->names.names[i], err));
    table->indexed = layout->indexed;
    table->row_names = layout->row_names;
    table->repeats_names = layout->repeated > 0;
    table->asked_task = weir_stored_task(options->task);
    table->schema.dtype = options->dtype;
    const weir_column_names columns = weir_layout_columns(layout, file);
    static const char *const flags[] = {"target", "drop", "categorical"};
    const weir_list *lists[] = {&options->target, &options->drop, &options->categorical};
    for (request asked = ASK_TARGET; asked <= ASK_CATEGORICAL; asked++) {
        weir_selection chosen;
        weir_status status =
            weir_selection_parse(&chosen, lists[asked], flags[asked], &columns, err);
        for (int i = 0; i < chosen.count && status == WEIR_OK; i++)
            status = grant(table, &table->fields[chosen.columns[i]], asked, err);
        free(chosen.columns);
        WEIR_TRY(status);
    }
    if (options->task != WEIR_TASK_NONE && table->target_count == 0)
        return weir_fail(err, WEIR_ERR_USAGE, "--task needs a --target");
    if (options->task == WEIR_TASK_CLASSIFICATION && table->target_count > 1)
        return weir_fail(err, WEIR_ERR_USAGE, "classification takes one --target, not %d",
                         table->target_count);
    return weir_table_adopt_structure(table, options, &columns, err);
}

static weir_status follow_index(weir_table *table, const char *name, weir_error *err) {
    const char *kind = weir_json_text_at(table->like->reading, "index");
    weir_field *field = &table->fields[table->names.count];
    *field = (weir_field){.time_part = 1, .only_orders = true, .column = &field->spare};
    field->rule.kind = kind && strcmp(kind, "date") == 0 ? WEIR_COLUMN_DATE : WEIR_COLUMN_NUMBER;
    field->rule.left_out = "--time";
    return add_field(table, name, err);
}

static int time_part_of(const weir_schema *like, const char *name) {
    const json_t *names = json_object_get(like->reading, "time");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *part = json_string_value(json_array_get(names, i));
        if (part && strcmp(part, name) == 0) return (int)i + 1;
    }
    return 0;
}

weir_status weir_table_follow(weir_table *table, bool with_targets, const char *index,
                              weir_error *err) {
    weir_schema *schema = &table->schema;
    *schema = *table->like;
    if (!with_targets) {
        schema->task = WEIR_TASK_NONE;
        schema->target_count = 0;
        schema->targets = NULL;
    }
    table->keeps_offsets = true;
    int features = schema->shape[0], count = features + schema->target_count;
    table->has_time = weir_schema_is_timed(schema);
    table->is_featureless = weir_schema_is_featureless(schema);
    table->fields = calloc((size_t)count + 1, sizeof *table->fields);
    if (!table->fields) return weir_fail_memory(err);
    for (int i = table->is_featureless; i < count; i++) {
        weir_field *field = &table->fields[table->names.count];
        field->column = i < features ? &schema->features[i] : &schema->targets[i - features];
        field->time_part = time_part_of(schema, field->column->name);
        field->is_weight = field->column->is_weight;
        field->rule.kind = field->column->kind;
        field->rule.offset = field->column->offset;
        field->rule.sentinels = field->column->sentinels;
        field->given_sentinels = field->column->sentinels.count;
        field->categorical = table->appending; /* It is too late to take one for free text. */
        WEIR_TRY(add_field(table, field->column->name, err));
        if (i >= features) WEIR_TRY(grant(table, field, ASK_TARGET, err));
    }
    if (index) return follow_index(table, index, err);
    if (table->names.count > 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "the column '%s' is needed, since there is no other",
                     table->like->target_count ? table->like->targets[0].name : "");
}

static bool is_feature(const weir_field *field) {
    return field->role == WEIR_ROLE_FEATURE && !field->rule.left_out;
}

static weir_status make_schema(weir_table *table, int features, weir_error *err) {
    weir_schema *schema = &table->schema;
    weir_dtype dtype = schema->dtype;
    weir_schema_free(schema);
    *schema = (weir_schema){.kind = WEIR_ROWS_TABLE, .dtype = dtype, .rank = 1, .scale = 1};
    schema->features = calloc((size_t)features + 1, sizeof(weir_column));
    schema->targets = calloc((size_t)table->target_count + 1, sizeof(weir_column));
    if (!schema->features || !schema->targets) return weir_fail_memory(err);
    schema->target_count = table->target_count;
    schema->keys = weir_table_key_kind(table);
    if (table->is_featureless && !(schema->features[schema->shape[0]++].name = strdup("(none)")))
        return weir_fail_memory(err);
    schema->shape[0] = features;
    for (weir_field *field = table->fields; field < table->fields + table->names.count; field++) {
        field->column = &field->spare;
        if (is_feature(field)) field->column = &schema->features[field->at];
        if (field->role == WEIR_ROLE_TARGET) {
            field->column = &schema->targets[field->target_index];
            bool classes = field->rule.kind == WEIR_COLUMN_CATEGORY;
            schema->task = classes ? WEIR_TASK_CLASSIFICATION : WEIR_TASK_REGRESSION;
        }
        if (field->column == &field->spare) continue;
        *field->column = weir_field_to_column(field);
        if (!field->column->name) return weir_fail_memory(err);
    }
    return WEIR_OK;
}

/* A block holds x, then y, then the columns that are only watched. A row has a byte at least for
 * each of its values, which bounds the rows in a stretch. */
static void place_values(weir_table *table, int features, int values) {
    int rows = table->block_rows = WEIR_STRETCH_BYTES / WEIR_MAX(values, 1) + 2;
    int targets = table->target_count, feature = 0, watched = 0;
    for (weir_field *field = table->fields; field < table->fields + table->names.count; field++) {
        if (is_feature(field)) {
            field->at = field->is_weight ? features - 1 : feature++;
            field->stride = features;
        } else if (field->role == WEIR_ROLE_TARGET) {
            field->at = rows * features + field->target_index;
            field->stride = targets;
        } else if (field->role != WEIR_ROLE_DROPPED) {
            field->at = rows * (features + targets + watched++);
            field->stride = 1;
        }
    }
}

weir_status weir_table_arrange(weir_table *table, weir_error *err) {
    int features = 0, values = 0;
    for (weir_field *field = table->fields; field < table->fields + table->names.count; field++) {
        weir_field_forget(field);
        if (table->appending) field->column->sentinels = field->rule.sentinels;
        features += is_feature(field);
        values += field->role != WEIR_ROLE_DROPPED;
    }
    table->budget->planned_bytes -= table->category_bytes;
    table->category_bytes = 0;
    table->rows = table->spoilt_rows = table->ragged_rows = table->note_rows = 0;
    table->total_rows = table->untargeted_rows = table->empty_rows = table->ruling_rows = 0;
    table->first_skipped = table->first_note = (weir_sighting){0};
    weir_histogram_clear(&table->histogram);
    weir_table_suspect_features(table);
    if (!table->like)
        table->is_featureless = features == 0 && table->has_time && table->target_count > 0;
    features += table->is_featureless;
    place_values(table, features, values + table->is_featureless);
    return table->like ? WEIR_OK : make_schema(table, features, err);
}

void weir_table_free(weir_table *table) {
    for (int i = 0; i < table->names.count; i++) weir_field_forget(&table->fields[i]);
    free(table->fields);
    free(table->weight);
    free(table->weighted_like.features);
    weir_histogram_clear(&table->histogram);
    weir_dictionary_free(&table->names);
    weir_dictionary_free(&table->new_names);
    if (!table->like) weir_schema_free(&table->schema);
}
