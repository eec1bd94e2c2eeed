/* Tables into a dataset: one reading, or another if late rows overturn the first rules. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/text.h"
#include "ingest/table/columnar.h"
#include "ingest/table/groups.h"
#include "ingest/table/scan.h"

enum { BLOCKS_PER_WORKER = 3, MOST_READINGS = 8 };

static bool has_targets_of(const weir_layout *layout, const weir_schema *like) {
    for (int i = 0; i < like->target_count; i++)
        if (weir_names_find(&layout->names, like->targets[i].name) >= 0) return true;
    return false;
}

/* The columns are settled, so --drop and --categorical may only say again what they are. */
static weir_status check_settled(const weir_scan *scan, const weir_list *values, bool drops,
                                 weir_error *err) {
    const weir_table *table = scan->table;
    const weir_column_names among = weir_layout_columns(&scan->layout, scan->reader.input->name);
    const char *flag = drops ? "drop" : "categorical";
    weir_selection chosen;
    weir_status status = weir_selection_parse(&chosen, values, flag, &among, err);
    for (int i = 0; status == WEIR_OK && i < chosen.count; i++) {
        const char *name = among.names[chosen.columns[i]];
        int field = weir_names_find(&table->names, name);
        if (field >= 0 && (drops || table->fields[field].rule.kind != WEIR_COLUMN_CATEGORY))
            status = weir_fail(err, WEIR_ERR_USAGE, "--%s '%s' is at odds with %s; leave it out",
                               flag, name, table->appending ? "the dataset" : "--like");
    }
    free(chosen.columns);
    return status;
}

/* Likewise --target, which may name the targets even if this file lacks them. */
static weir_status check_targets(const weir_scan *scan, const weir_list *given, bool present,
                                 weir_error *err) {
    const weir_schema *like = scan->table->like;
    if (given->count == 0) return WEIR_OK;
    const char **names = calloc((size_t)like->target_count + 1, sizeof *names);
    if (!names) return weir_fail_memory(err);
    for (int i = 0; i < like->target_count; i++) names[i] = like->targets[i].name;
    const weir_column_names own = weir_layout_columns(&scan->layout, scan->reader.input->name);
    const weir_column_names among =
        present ? own : (weir_column_names){names, like->target_count, "--like"};
    weir_selection chosen;
    weir_status status = weir_selection_parse(&chosen, given, "target", &among, err);
    bool agrees = status == WEIR_OK && chosen.count == like->target_count;
    for (int i = 0, found = 0; agrees && present && i < like->target_count; i++, found = 0) {
        int column = weir_names_find(&scan->layout.names, names[i]);
        while (found < chosen.count && chosen.columns[found] != column) found++;
        agrees = found < chosen.count;
    }
    free(chosen.columns);
    free(names);
    bool is_by_number = !present && weir_is_digit(given->items[0][0]); /* In the training file. */
    if (status == WEIR_ERR_MEMORY) return status;
    if (agrees || (is_by_number && like->target_count > 0)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE, "--target is at odds with %s; leave it out",
                     scan->table->appending ? "the dataset" : "--like");
}

static weir_status follow(weir_scan *scan, const weir_ingest_options *options, weir_error *err) {
    weir_table *table = scan->table;
    table->appending = options->append;
    bool with_targets = table->appending ? table->like->target_count > 0
                                         : has_targets_of(&scan->layout, table->like);
    WEIR_TRY(check_targets(scan, &options->target, with_targets, err));
    if (!with_targets && table->like->target_count > 0)
        weir_notice(table->context, "%s has no column '%s', so the dataset has no target",
                    scan->reader.input->name, table->like->targets[0].name);
    WEIR_TRY(weir_scan_follow_weights(scan, with_targets, err));
    WEIR_TRY(
        weir_table_follow(table, with_targets, weir_scan_index_name(scan, table->appending), err));
    table->schema.dtype = options->dtype;
    WEIR_TRY(weir_scan_follow_structure(scan, options, err));
    WEIR_TRY(check_settled(scan, &options->drop, true, err));
    return check_settled(scan, &options->categorical, false, err);
}

static weir_status prepare(weir_scan *scan, weir_sink *sink, weir_error *err) {
    const weir_ingest_options *options = sink->job->options;
    weir_table *table = scan->table;
    if (options->scale != 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--scale is for arrays; training standardises a table's columns");
    table->asked_targets = &options->target;
    WEIR_TRY(weir_scan_start(scan, &sink->inputs[0], err));
    weir_layout_give_notices(&scan->layout, sink->inputs[0].name, table->context);
    int fields = scan->layout.names.count;
    size_t fixed_bytes = weir_scan_bytes(fields) +
                         weir_writer_column_bytes(fields, weir_host_threads(table->context));
    size_t worker_bytes = BLOCKS_PER_WORKER * weir_block_bytes(fields);
    if (table->like ? weir_schema_is_timed(table->like) : options->time.count > 0) {
        worker_bytes += BLOCKS_PER_WORKER * weir_block_time_bytes(fields);
        /* Groups may yet be found. Neither they nor an index are among a row's values. */
        if (table->like ? table->like->keys == WEIR_KEYS_SERIES : options->group || fields > 2)
            worker_bytes += weir_writer_series_bytes(WEIR_MAX(fields - 2, 2));
    }
    WEIR_TRY(weir_sink_reserve(sink, fields, fixed_bytes, worker_bytes, err));
    WEIR_TRY(table->like
                 ? follow(scan, options, err)
                 : weir_table_adopt(table, &scan->layout, options, sink->inputs[0].name, err));
    if (!table->like && sink->inputs[0].is_columnar)
        WEIR_TRY(weir_columns_declare_categories(scan, err));
    WEIR_TRY(
        weir_scan_equip(scan, sink->pool, BLOCKS_PER_WORKER * weir_pool_workers(sink->pool), err));
    if (sink->input_count == 1) weir_group_watch_dropped(table); /* Later files may lack them. */
    WEIR_TRY(weir_scan_survey(scan, err));
    weir_group_stop_watching(table, false);
    return WEIR_OK;
}

static weir_status check_bytes(const weir_table *table, const weir_block *block, weir_error *err) {
    int features = table->schema.shape[0];
    const float *bad = weir_first_non_byte(block->values, (size_t)block->rows * features);
    if (!bad) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "--dtype uint8 holds only whole numbers 0..255, but column '%s' has %s; leave "
                     "the flag out",
                     table->schema.features[(bad - block->values) % features].name,
                     isnan(*bad) ? "a missing cell" : weir_float_text(*bad).text);
}

/* For the names of one block's series. */
static weir_status make_room_for_series(weir_scan *scan, int rows, weir_error *err) {
    if (rows <= scan->series_capacity) return WEIR_OK;
    WEIR_TRY(weir_budget_take(scan->table->budget,
                              (rows - scan->series_capacity) * sizeof *scan->series,
                              "naming the series", err));
    free(scan->series);
    scan->series = malloc(rows * sizeof *scan->series);
    scan->series_capacity = scan->series ? rows : 0;
    return scan->series ? WEIR_OK : weir_fail_memory(err);
}

static weir_status write_block(weir_scan *scan, const weir_block *block, weir_sink *sink,
                               weir_error *err) {
    const weir_table *table = scan->table;
    int features = table->schema.shape[0];
    if (features == 0) return weir_sink_append(sink, (weir_sink_rows){0}, err);
    if (table->schema.dtype == WEIR_DTYPE_UINT8) WEIR_TRY(check_bytes(table, block, err));
    weir_sink_rows rows = {block->rows,
                           block->values,
                           weir_block_targets(block),
                           .ties.groups = block->map->group_column >= 0 ? block->groups : NULL,
                           .ties.times = block->map->time_field >= 0 ? block->times : NULL,
                           .places = block->places,
                           .source_count = block->source_rows};
    if (table->schema.keys == WEIR_KEYS_SERIES && rows.ties.groups) {
        WEIR_TRY(make_room_for_series(scan, block->rows, err));
        weir_block_name_series(block, 0, block->rows, scan->series);
        rows.ties.series = scan->series;
    }
    return weir_sink_append(sink, rows, err);
}

static weir_status read_file(weir_scan *scan, weir_group_finder *finder, weir_sink *sink,
                             weir_error *err) {
    WEIR_TRY(weir_scan_bind(scan, err));
    for (;;) {
        const weir_block *block = NULL;
        WEIR_TRY(weir_scan_next(scan, &block, err));
        if (!block) break;
        weir_group_finder_add(finder, block);
        WEIR_TRY(write_block(scan, block, sink, err));
    }
    weir_input_rest(scan->reader.input);
    return WEIR_OK;
}

static weir_status remember(weir_table *table, weir_error *err) {
    if (table->like) return WEIR_OK;
    json_decref(table->schema.reading);
    table->schema.reading = weir_table_reading_to_json(table);
    return table->schema.reading ? WEIR_OK : weir_fail_memory(err);
}

/* The columns of the dataset's own sources. The caller frees them even after a failure. */
static weir_status list_known(const weir_table *table, weir_dictionary *known, weir_error *err) {
    const json_t *names = json_object_get(table->like->reading, "columns");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (name) WEIR_TRY(weir_dictionary_add(known, name, strlen(name), NULL, err));
    }
    return WEIR_OK;
}

/* Columns that the dataset's own sources had, and it left out, need no second notice. */
static weir_status tell_new_columns(const weir_scan *scan, weir_error *err) {
    weir_table *table = scan->table;
    weir_dictionary known = {0};
    weir_status status = WEIR_OK;
    const char *first = NULL;
    int count = 0;
    for (int column = 0; status == WEIR_OK && column < scan->map.count; column++) {
        const char *name = scan->layout.names.names[column];
        if (scan->map.columns[column].field >= 0) continue;
        if (known.count == 0) status = list_known(table, &known, err);
        if (status != WEIR_OK || weir_dictionary_find(&known, name, strlen(name)) >= 0) continue;
        if (count++ == 0) first = name;
        status = weir_dictionary_add(&table->new_names, name, strlen(name), NULL, err);
    }
    weir_dictionary_free(&known);
    WEIR_TRY(status);
    if (first)
        weir_notice(table->context, "left out %d column%s of %s that the dataset lacks: '%s'%s",
                    count, weir_plural(count), scan->reader.input->name, first,
                    count == 1 ? "" : ", ...");
    return WEIR_OK;
}

/* The first reading finds the first file where the survey left it. */
static weir_status read_files(weir_scan *scan, weir_group_finder *finder, weir_sink *sink,
                              bool first, weir_error *err) {
    weir_table *table = scan->table;
    weir_sink_end(sink);
    WEIR_TRY(weir_table_arrange(table, err));
    WEIR_TRY(weir_group_finder_begin(finder, table, err));
    WEIR_TRY(remember(table, err));
    if (table->schema.shape[0] > 0) WEIR_TRY(weir_sink_begin(sink, &table->schema, err));
    for (int i = 0; i < sink->input_count; i++) {
        if (!first || i > 0) WEIR_TRY(weir_scan_start(scan, &sink->inputs[i], err));
        if (first && i > 0)
            weir_layout_give_notices(&scan->layout, sink->inputs[i].name, table->context);
        WEIR_TRY(read_file(scan, finder, sink, err));
        if (first && table->appending) WEIR_TRY(tell_new_columns(scan, err));
    }
    return WEIR_OK;
}

/* Rows without targets may be added to a dataset, but do not make one. */
static bool lacks_a_target(const weir_table *table) {
    for (const weir_field *field = table->fields; field < table->fields + table->names.count;
         field++)
        if (field->role == WEIR_ROLE_TARGET && weir_tally_count(&field->tally, WEIR_FILLED) == 0)
            return !table->like && table->untargeted_rows == table->rows;
    return false;
}

static weir_status check_substance(const weir_scan *scan, const char *file, weir_error *err) {
    const weir_table *table = scan->table;
    bool any_left_out =
        table->untargeted_rows + table->spoilt_rows + table->ragged_rows + table->total_rows > 0;
    if (table->rows == 0 && !any_left_out)
        return weir_fail(err, WEIR_ERR_INPUT, "%s has a header but no rows", file);
    weir_table_give_notices(table);
    if (table->rows == 0 || lacks_a_target(table))
        return weir_fail(err, WEIR_ERR_INPUT, "no row of %s is left: %s", file,
                         table->untargeted_rows ? "none has a target; check --target"
                                                : "none can be read; check --delimiter");
    if (weir_schema_unweighted(&table->schema).shape[0] > 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "%s has no column left to learn from; %s", file,
                     table->names.count == 1 ? "if it should have several, give --delimiter"
                                             : "--categorical keeps one that was left out");
}

static weir_status store(weir_scan *scan, weir_group_finder *finder, weir_sink *sink,
                         weir_error *err) {
    const weir_ingest_job *job = sink->job;
    weir_table *table = scan->table;
    WEIR_TRY(weir_table_init(table, job->reading, job->like, job->context, &sink->budget, err));
    WEIR_TRY(prepare(scan, sink, err));
    for (int reading = 0; reading == 0 || weir_table_retype(table); reading++) {
        if (reading == MOST_READINGS)
            return weir_fail(err, WEIR_ERR_INPUT,
                             "%s reads differently each time; ingest it once nothing is writing it",
                             sink->inputs[0].name);
        WEIR_TRY(read_files(scan, finder, sink, reading == 0, err));
    }
    WEIR_TRY(weir_table_check(table, err));
    WEIR_TRY(weir_table_check_targets(table, err));
    if (table->rows > 0) WEIR_TRY(weir_table_check_time(table, err));
    bool found_group = false;
    WEIR_TRY(weir_group_finder_decide(finder, table, &found_group, err));
    weir_group_stop_watching(table, true);
    if (found_group) WEIR_TRY(read_files(scan, finder, sink, false, err));
    if (sink->measuring) return WEIR_OK;
    WEIR_TRY(check_substance(scan, sink->inputs[0].name, err));
    WEIR_TRY(remember(table, err));
    return weir_sink_finish(sink, weir_table_left_out(table), err);
}

weir_status weir_table_store(weir_sink *sink, weir_error *err) {
    weir_table table = {0};
    weir_scan scan = {.table = &table};
    weir_group_finder finder = {0};
    weir_status status = store(&scan, &finder, sink, err);
    weir_scan_close(&scan);
    weir_sink_end(sink);
    weir_group_finder_free(&finder, &table);
    weir_table_free(&table);
    return status;
}
