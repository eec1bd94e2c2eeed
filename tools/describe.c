/* The description of a dataset that `weir inspect` and `weir ingest` print. */
#include "tools/print.h"

#include <math.h>
#include <string.h>

/* What does not fit a screen is left to --json. */
enum { MOST_LINES = 60, MOST_SHARDS = 8, MOST_HEAD_COLUMNS = 16, NAMED_CATEGORIES = 4 };

static size_t at_most(const json_t *list, size_t limit) {
    return json_array_size(list) < limit ? json_array_size(list) : limit;
}

/* Prints a table of the first `shown` entries of `list`. */
static void print_section(cli_table *table, const json_t *list, size_t shown) {
    putchar('\n');
    cli_table_print(table);
    if (shown < json_array_size(list))
        printf("  ... and %s more; --json lists them all\n",
               cli_count((int64_t)(json_array_size(list) - shown)).text);
}

static void print_overview(const json_t *summary) {
    const json_t *shape = json_object_get(summary, "shape");
    const char *kind = cli_text_at(summary, "kind"), *task = cli_text_at(summary, "task");
    bool is_table = strcmp(kind, "table") == 0;
    printf("%s %s%s of ", cli_count_at(summary, "rows").text, is_table ? "row" : kind,
           cli_number_at(summary, "rows") == 1 ? "" : "s");
    json_int_t length = 0;
    for (size_t axis = 0; axis < json_array_size(shape); axis++) {
        length = json_integer_value(json_array_get(shape, axis));
        printf("%s%s", axis ? " x " : "", cli_count(length).text);
    }
    const json_t *last = json_array_get(json_object_get(summary, "columns"), (size_t)length - 1);
    const bool is_weighted = strcmp(cli_text_at(last, "role"), "weight") == 0;
    if (is_table) printf(is_weighted ? " column%s" : " feature%s", length == 1 ? "" : "s");
    printf(" in %s", cli_text_at(summary, "dtype"));
    double scale = cli_number_at(summary, "scale");
    if (scale != 1)
        printf(scale < 1 ? ", scaled by 1/%g" : ", scaled by %g", fmax(scale, 1 / scale));
    if (strcmp(task, "none") == 0)
        puts(", with no target");
    else
        printf(", for %s%s\n", task,
               json_object_get(summary, "masks")          ? " of each pixel"
               : json_object_get(summary, "target_steps") ? " at each step"
                                                          : "");
}

static void print_sets(const json_t *sets) {
    printf("%s in the train set, %s in the val set and %s in the test set\n",
           cli_count_at(sets, "train").text, cli_count_at(sets, "val").text,
           cli_count_at(sets, "test").text);
}

static void print_sizes(const json_t *summary) {
    double stored = cli_number_at(summary, "stored_bytes");
    double float32 = cli_number_at(summary, "float32_bytes");
    printf("%s on disk: %.0f%% of its %s as float32, %.0f%% of its %s as float64\n",
           cli_size(stored).text, 100 * stored / float32, cli_size(float32).text,
           50 * stored / float32, cli_size(cli_number_at(summary, "float64_bytes")).text);
}

static cli_phrase exact_number(const json_t *item) {
    if (!json_is_number(item)) return (cli_phrase){"-"};
    return cli_phrase_of("%.15g", json_number_value(item));
}

/* The first of a list's names or numbers, on one line. */
static void add_excerpt(cli_table *table, const json_t *list, size_t limit) {
    char text[512] = "";
    size_t shown = at_most(list, limit);
    for (size_t i = 0, used = 0; i < shown && used < sizeof text; i++) {
        const json_t *item = json_array_get(list, i);
        cli_phrase number = exact_number(item);
        used += snprintf(text + used, sizeof text - used, "%s%s", i ? ", " : "",
                         json_is_string(item) ? json_string_value(item) : number.text);
    }
    cli_table_add(table, "%s%s", text, shown < json_array_size(list) ? ", ..." : "");
}

/* A column with an offset varies only in its later digits. */
static cli_phrase statistic(const json_t *column, const char *key) {
    double value = cli_number_at(column, key),
           digits = log10(fabs(value) / cli_number_at(column, "std"));
    if (json_object_get(column, "offset") && digits > 3)
        return cli_phrase_of("%.*g", (int)fmin(16, digits + 4), value);
    return cli_number(value);
}

static void add_statistics(cli_table *table, const json_t *column) {
    const json_t *categories = json_object_get(column, "categories");
    bool is_date = json_is_string(json_object_get(column, "earliest"));
    cli_table_add(table, "%s", cli_count_at(column, "missing").text);
    if (is_date) {
        cli_table_add_all(table, (const char *[]){"", "", cli_text_at(column, "earliest"),
                                                  cli_text_at(column, "latest"), NULL});
    } else {
        static const char *const keys[] = {"mean", "std", "min", "max"};
        for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
            cli_table_add(table, "%s", categories ? "" : statistic(column, keys[i]).text);
    }
    add_excerpt(table, categories, NAMED_CATEGORIES);
}

static void add_column(cli_table *table, const json_t *column) {
    const json_t *categories = json_object_get(column, "categories");
    cli_table_add_all(
        table, (const char *[]){cli_text_at(column, "name"), cli_text_at(column, "role"), NULL});
    if (categories)
        cli_table_add(table, "category (%s)", cli_count((int64_t)json_array_size(categories)).text);
    else
        cli_table_add(table, "%s", cli_text_at(column, "kind"));
    add_statistics(table, column);
}

/* Of `shown` columns, the last is always the last of all: a target, if there is one. */
static size_t shown_column(const json_t *columns, size_t position, size_t shown) {
    return position + 1 < shown ? position : json_array_size(columns) - 1;
}

static void print_columns(const json_t *summary) {
    const json_t *columns = json_object_get(summary, "columns");
    const json_t *values = json_object_get(summary, "values");
    cli_table table = {.alignment = "lllrrrrrl"};
    cli_table_add_all(&table, (const char *[]){"column", "role", "kind", "missing", "mean", "std",
                                               "min", "max", "", NULL});
    if (values) {
        cli_table_add_all(&table, (const char *[]){"(all values)", "feature", "number", NULL});
        add_statistics(&table, values);
    }
    size_t shown = at_most(columns, MOST_LINES);
    for (size_t i = 0; i < shown; i++)
        add_column(&table, json_array_get(columns, shown_column(columns, i, shown)));
    print_section(&table, columns, shown);
}

static void print_classes(const json_t *summary) {
    const json_t *classes = json_object_get(summary, "classes");
    size_t shown = at_most(classes, MOST_LINES);
    if (shown == 0) return;
    cli_table table = {.alignment = "lrr"};
    cli_table_add_all(&table, (const char *[]){"class",
                                               json_object_get(summary, "masks")          ? "pixels"
                                               : json_object_get(summary, "target_steps") ? "steps"
                                                                                          : "rows",
                                               "share", NULL});
    double total = 0;
    for (size_t i = 0; i < json_array_size(classes); i++)
        total += cli_number_at(json_array_get(classes, i), "rows");
    for (size_t i = 0; i < shown; i++) {
        const json_t *entry = json_array_get(classes, i);
        cli_table_add(&table, "%s", cli_text_at(entry, "name"));
        cli_table_add(&table, "%s", cli_count_at(entry, "rows").text);
        cli_table_add(&table, "%.1f%%", 100 * cli_number_at(entry, "rows") / total);
    }
    print_section(&table, classes, shown);
}

static void print_left_out(const json_t *left_out) {
    size_t shown = at_most(left_out, MOST_LINES);
    if (shown == 0) return;
    cli_table table = {.alignment = "ll"};
    cli_table_add_all(&table, (const char *[]){"left out", "reason", NULL});
    for (size_t i = 0; i < shown; i++) {
        cli_table_add(&table, "%s", cli_text_at(json_array_get(left_out, i), "name"));
        cli_table_add(&table, "%s", cli_text_at(json_array_get(left_out, i), "reason"));
    }
    print_section(&table, left_out, shown);
}

static void print_shards(const json_t *shards) {
    size_t shown = at_most(shards, MOST_SHARDS);
    cli_table table = {.alignment = "lrr"};
    cli_table_add_all(&table, (const char *[]){"shard", "rows", "size", NULL});
    for (size_t i = 0; i < shown; i++) {
        const json_t *shard = json_array_get(shards, i);
        cli_table_add(&table, "%s", cli_text_at(shard, "file"));
        cli_table_add(&table, "%s", cli_count_at(shard, "rows").text);
        cli_table_add(&table, "%s", cli_size(cli_number_at(shard, "bytes")).text);
    }
    print_section(&table, shards, shown);
}

static void add_cell(cli_table *table, const json_t *cell) {
    cli_table_add(table, "%s",
                  json_is_string(cell) ? json_string_value(cell) : exact_number(cell).text);
}

static void print_head(const json_t *summary) {
    const json_t *head = json_object_get(summary, "head"), *first = json_array_get(head, 0);
    const json_t *columns = json_object_get(summary, "columns");
    if (!first) return;
    bool has_files = json_object_get(first, "file"),
         has_values = json_object_get(first, "first_values");
    size_t shown = at_most(columns, MOST_HEAD_COLUMNS);
    char alignment[MOST_HEAD_COLUMNS + 4] = "r", *letter = alignment + 1;
    cli_table table = {.alignment = alignment};
    cli_table_add(&table, "row");
    if (has_files) {
        cli_table_add(&table, "file");
        *letter++ = 'l';
    }
    for (size_t i = 0; i < shown; i++) {
        const json_t *column = json_array_get(columns, shown_column(columns, i, shown));
        cli_table_add(&table, "%s", cli_text_at(column, "name"));
        *letter++ = json_object_get(column, "categories") ? 'l' : 'r';
    }
    if (has_values) {
        cli_table_add(&table, "first values");
        *letter = 'l';
    }

    for (size_t r = 0; r < json_array_size(head); r++) {
        const json_t *row = json_array_get(head, r), *cells = json_object_get(row, "cells");
        cli_table_add(&table, "%zu", r + 1);
        if (has_files) cli_table_add(&table, "%s", cli_text_at(row, "file"));
        for (size_t i = 0; i < shown; i++)
            add_cell(&table, json_array_get(cells, shown_column(columns, i, shown)));
        if (has_values) add_excerpt(&table, json_object_get(row, "first_values"), SIZE_MAX);
    }
    print_section(&table, columns, shown);
}

void cli_print_dataset(const json_t *summary) {
    print_overview(summary);
    if (json_object_get(summary, "sets")) print_sets(json_object_get(summary, "sets"));
    print_sizes(summary);
    print_columns(summary);
    print_classes(summary);
    print_left_out(json_object_get(summary, "left_out"));
    print_shards(json_object_get(summary, "shards"));
    print_head(summary);
}
