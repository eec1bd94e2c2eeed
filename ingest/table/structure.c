/* --group, --time and --weight: the columns that say how a table's rows are related. The schema's
 * `reading` keeps their names, for the split and for later files. */
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "ingest/table/scan.h"

enum { MOST_TIME_COLUMNS = 6 };

/* Whether --time is index:COL. If so, `column` is just that COL. */
static bool names_index(const weir_list *time, weir_list *column) {
    static const char prefix[] = "index:";
    if (time->count != 1 || strncmp(time->items[0], prefix, sizeof prefix - 1) != 0) return false;
    *column = (weir_list){1, {time->items[0] + sizeof prefix - 1}};
    return true;
}

static weir_status choose_one(const char *flag, const char *given, const weir_column_names *among,
                              int *column, weir_error *err) {
    weir_selection chosen;
    weir_status status = weir_selection_parse(&chosen, &(weir_list){1, {given}}, flag, among, err);
    if (status == WEIR_OK && chosen.count != 1)
        status = weir_fail(err, WEIR_ERR_USAGE, "--%s takes one column, not '%s'", flag, given);
    if (status == WEIR_OK) *column = chosen.columns[0];
    free(chosen.columns);
    return status;
}

static weir_status choose_weight(weir_table *table, const weir_column_names *among,
                                 weir_error *err) {
    int column = 0;
    WEIR_TRY(choose_one("weight", table->reading->weight, among, &column, err));
    weir_field *field = &table->fields[column];
    if (table->target_count == 0)
        return weir_fail(err, WEIR_ERR_USAGE, "--weight needs a --target");
    if (field->role != WEIR_ROLE_FEATURE || field->categorical || field->time_part)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "'%s' is the --weight, so it cannot also be in --target, --drop, "
                         "--categorical, --group or --time",
                         field->name);
    field->is_weight = true;
    return (table->weight = strdup(field->name)) ? WEIR_OK : weir_fail_memory(err);
}

static weir_status choose_group(weir_table *table, const char *given,
                                const weir_column_names *among, weir_error *err) {
    int column = 0;
    WEIR_TRY(choose_one("group", given, among, &column, err));
    weir_field *field = &table->fields[column];
    if (field->role == WEIR_ROLE_TARGET)
        return weir_fail(err, WEIR_ERR_USAGE, "'%s' is in both --target and --group", field->name);
    table->group = field->name;
    field->names_groups = true;
    if (!field->categorical) field->role = WEIR_ROLE_DROPPED;
    return WEIR_OK;
}

static weir_status choose_time(weir_table *table, const weir_list *given,
                               const weir_column_names *among, weir_error *err) {
    table->has_time = true;
    if (weir_time_is_row(given) && weir_names_find(&table->names, "row") < 0) return WEIR_OK;
    weir_list index;
    const bool is_index = names_index(given, &index);
    weir_selection chosen;
    weir_status status =
        weir_selection_parse(&chosen, is_index ? &index : given, "time", among, err);
    if (status == WEIR_OK && is_index &&
        (chosen.count != 1 || table->fields[chosen.columns[0]].categorical))
        status = weir_fail(
            err, WEIR_ERR_USAGE,
            "--time index: takes one column of dates or numbers, which is not --categorical");
    if (status == WEIR_OK && chosen.count > MOST_TIME_COLUMNS)
        status = weir_fail(err, WEIR_ERR_USAGE,
                           "--time takes at most %d columns, such as year,month,day,hour",
                           MOST_TIME_COLUMNS);
    for (int i = 0; status == WEIR_OK && i < chosen.count; i++) {
        weir_field *field = &table->fields[chosen.columns[i]];
        field->time_part = i + 1;
        field->only_orders = is_index;
        if (field->role != WEIR_ROLE_FEATURE)
            status = weir_fail(err, WEIR_ERR_USAGE,
                               "--time needs '%s' as a feature, so it cannot also be in --target, "
                               "--drop or --group; if the rows are in order, use --time row",
                               field->name);
    }
    free(chosen.columns);
    return status;
}

weir_status weir_table_adopt_structure(weir_table *table, const weir_ingest_options *options,
                                       const weir_column_names *among, weir_error *err) {
    if (options->group) WEIR_TRY(choose_group(table, options->group, among, err));
    if (options->time.count > 0) WEIR_TRY(choose_time(table, &options->time, among, err));
    return table->reading->weight ? choose_weight(table, among, err) : WEIR_OK;
}

/* `like` gains the file's column of weights, or loses its own. */
static weir_status reweigh_like(weir_table *table, const char *name, weir_error *err) {
    const weir_schema plain = weir_schema_unweighted(table->like);
    weir_column *features = calloc((size_t)plain.shape[0] + 1, sizeof *features);
    if (!features) return weir_fail_memory(err);
    memcpy(features, plain.features, plain.shape[0] * sizeof *features);
    table->weighted_like = plain;
    table->weighted_like.features = features;
    table->like = &table->weighted_like;
    if (!name) return WEIR_OK;
    for (int i = 0; i < weir_schema_column_count(&plain); i++)
        if (strcmp(weir_schema_column(&plain, i)->name, name) == 0)
            return weir_fail(err, WEIR_ERR_USAGE,
                             "'%s' is a feature or a target, so it cannot also be the --weight; "
                             "copy it under another name",
                             name);
    if (!(table->weight = strdup(name))) return weir_fail_memory(err);
    features[table->weighted_like.shape[0]++] = (weir_column){table->weight, .is_weight = true};
    return WEIR_OK;
}

weir_status weir_scan_follow_weights(weir_scan *scan, bool with_targets, weir_error *err) {
    weir_table *table = scan->table;
    const weir_column_names among = weir_layout_columns(&scan->layout, scan->reader.input->name);
    const char *given = table->reading->weight,
               *kept = weir_json_text_at(table->like->reading, "weight");
    if (!given && !kept && !weir_schema_is_weighted(table->like)) return WEIR_OK;
    const int usual = kept && with_targets ? weir_names_find(&scan->layout.names, kept) : -1;
    int column = usual;
    if (given) WEIR_TRY(choose_one("weight", given, &among, &column, err));
    if (table->appending)
        return column == usual ? WEIR_OK
                               : weir_fail(err, WEIR_ERR_USAGE,
                                           "--weight is at odds with the dataset; leave it out");
    if (kept && with_targets && column < 0)
        weir_notice(table->context, "%s has no column '%s' of weights, so all rows count the same",
                    among.owner, kept);
    return reweigh_like(table, column >= 0 ? among.names[column] : NULL, err);
}

/* Whether a flag names just the columns in `kept`, a list of names, in that order. */
static weir_status check_repeated(const weir_scan *scan, const char *flag, const weir_list *given,
                                  const json_t *kept, weir_error *err) {
    if (given->count == 0 || (weir_time_is_row(given) && kept && json_array_size(kept) == 0))
        return WEIR_OK;
    const weir_column_names among = weir_layout_columns(&scan->layout, scan->reader.input->name);
    weir_selection chosen = {0};
    weir_status status = kept ? weir_selection_parse(&chosen, given, flag, &among, err) : WEIR_OK;
    bool same = kept && (size_t)chosen.count == json_array_size(kept);
    for (int i = 0; status == WEIR_OK && same && i < chosen.count; i++) {
        const char *name = json_string_value(json_array_get(kept, i));
        same = name && weir_names_find(&scan->layout.names, name) == chosen.columns[i];
    }
    free(chosen.columns);
    if (status != WEIR_OK || same) return status;
    return weir_fail(err, WEIR_ERR_USAGE, "--%s is at odds with %s; leave it out", flag,
                     scan->table->appending ? "the dataset" : "--like");
}

weir_status weir_scan_follow_structure(weir_scan *scan, const weir_ingest_options *options,
                                       weir_error *err) {
    weir_table *table = scan->table;
    const json_t *reading = table->like->reading;
    table->group = weir_json_text_at(reading, "group");
    weir_list time = options->time;
    names_index(&options->time, &time);
    WEIR_TRY(check_repeated(scan, "time", &time, json_object_get(reading, "time"), err));
    json_t *group = table->group ? json_pack("[s]", table->group) : NULL;
    weir_status status =
        table->group && !group
            ? weir_fail_memory(err)
            : check_repeated(scan, "group", &(weir_list){options->group != NULL, {options->group}},
                             group, err);
    json_decref(group);
    return status;
}

const char *weir_scan_index_name(const weir_scan *scan, bool needed) {
    const weir_schema *like = scan->table->like;
    const char *name = json_object_get(like->reading, "index") ? weir_schema_time_name(like) : NULL;
    if (!name || weir_names_find(&scan->layout.names, name) >= 0) return name;
    if (scan->layout.indexed) return scan->layout.names.names[0]; /* As pandas writes a frame. */
    return needed ? name : NULL;
}

/* Rows that only follow another dataset's columns may do without groups. */
weir_status weir_scan_bind_group(weir_scan *scan, weir_error *err) {
    const weir_table *table = scan->table;
    scan->map.group_column = table->group ? weir_names_find(&scan->layout.names, table->group) : -1;
    if (!table->group || scan->map.group_column >= 0 || (table->like && !table->appending))
        return WEIR_OK;
    const weir_column_names among = weir_layout_columns(&scan->layout, scan->reader.input->name);
    weir_status status = weir_column_refuse(&among, table->group, err);
    weir_error_prefix(err, "the column of groups is missing: ");
    return status;
}

weir_status weir_table_check_time(const weir_table *table, weir_error *err) {
    for (const weir_field *field = table->fields; field < table->fields + table->names.count;
         field++)
        if (field->time_part && !table->like &&
            ((field->only_orders ? field->rule.kind == WEIR_COLUMN_CATEGORY
                                 : field->rule.left_out != NULL) ||
             weir_tally_count(&field->tally, WEIR_WORDS & field->rule.accepts) > 0))
            return weir_fail(err, WEIR_ERR_INPUT,
                             "--time needs dates or numbers, and column '%s' %s; write them as "
                             "2024-01-31, or use --time row if the rows are in order",
                             field->name,
                             weir_tally_count(&field->tally, WEIR_FILLED) ? "holds text"
                                                                          : "is empty");
    return WEIR_OK;
}

static const weir_field *first_time_part(const weir_table *table) {
    for (int i = 0; i < table->names.count; i++)
        if (table->fields[i].time_part == 1) return &table->fields[i];
    return NULL;
}

weir_key_kind weir_table_key_kind(const weir_table *table) {
    if (table->has_time && table->group) return WEIR_KEYS_SERIES;
    return first_time_part(table) ? WEIR_KEYS_TIME : WEIR_KEYS_PLAIN;
}

void weir_table_put_structure(const weir_table *table, json_t **reading) {
    if (table->weight) weir_json_put(reading, "weight", weir_json_text(table->weight));
    if (table->group) weir_json_put(reading, "group", weir_json_text(table->group));
    if (!table->has_time) return;
    json_t *names = json_array();
    for (int part = 1; part <= MOST_TIME_COLUMNS; part++)
        for (int i = 0; i < table->names.count; i++)
            if (table->fields[i].time_part == part)
                weir_json_push(&names, weir_json_text(table->fields[i].name));
    weir_json_put(reading, "time", names);
    const weir_field *first = first_time_part(table);
    if (first && first->only_orders) {
        /* A later file without a header is not expected to have it. */
        json_array_remove(json_object_get(*reading, "columns"), (size_t)(first - table->fields));
        weir_json_put(reading, "index", json_string(weir_column_kind_name(first->rule.kind)));
    }
    if (table->is_featureless) weir_json_put(reading, "featureless", json_true());
}
