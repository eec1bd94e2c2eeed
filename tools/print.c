#include "tools/print.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/terminal.h"
#include "tools/cli.h"
#include "tools/progress.h"

enum { WIDEST_CELL = 72 };

cli_phrase cli_phrase_of(const char *format, ...) {
    cli_phrase phrase;
    va_list args;
    va_start(args, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, args);
    va_end(args);
    return phrase;
}

cli_phrase cli_size(double bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit < 6; unit++) bytes /= 1024;
    return cli_phrase_of("%.*f %s", unit > 0, bytes, units[unit]);
}

cli_phrase cli_count(int64_t count) {
    char digits[24];
    cli_phrase phrase = {{0}};
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    for (int from = 0, to = 0; from < length; from++) {
        if (from > (count < 0) && (length - from) % 3 == 0) phrase.text[to++] = ',';
        phrase.text[to++] = digits[from];
    }
    return phrase;
}

cli_phrase cli_number(double value) {
    bool whole = fabs(value) >= 1e5 && fabs(value) < 1e12; /* Easier read without an exponent. */
    return isnan(value) ? (cli_phrase){"-"} : cli_phrase_of(whole ? "%.0f" : "%.6g", value);
}

cli_phrase cli_duration(double seconds) {
    double minutes = floor(round(seconds) / 60);
    if (minutes < 1) return cli_phrase_of("%.*f s", seconds < 10, seconds);
    if (minutes < 60) return cli_phrase_of("%.0f min %.0f s", minutes, fmod(round(seconds), 60));
    return cli_phrase_of("%.0f h %.0f min", floor(minutes / 60), fmod(minutes, 60));
}

double cli_number_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *cli_text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

cli_phrase cli_count_at(const json_t *object, const char *key) {
    return cli_count(json_integer_value(json_object_get(object, key)));
}

/* The next character's bytes, and its columns on the screen: -1 for one that must not be shown. */
static size_t next_character(const char *text, int *columns) {
    wchar_t character = 0;
    mbstate_t state = {0};
    size_t length = mbrtowc(&character, text, strnlen(text, 4), &state);
    *columns = length <= 4 && !weir_control_bytes(text) ? wcwidth(character) : -1;
    return length <= 4 ? length : 1;
}

/* Returns the columns that `text` takes; it is written only if `stream` is not NULL. */
static int put_text(const char *text, int widest, FILE *stream) {
    int width = 0;
    for (int columns = 0; *text; width += abs(columns)) {
        if (width >= widest) return width + (stream ? fprintf(stream, "...") : 3);
        size_t length = next_character(text, &columns);
        if (stream) fwrite(columns < 0 ? "?" : text, 1, columns < 0 ? 1 : length, stream);
        text += length;
    }
    return width;
}

static int put_cell(const char *text, FILE *stream) { return put_text(text, WIDEST_CELL, stream); }

void cli_print_text(const char *text) { put_text(text, INT_MAX, stdout); }

void cli_print_line(const char *text) {
    cli_print_text(text);
    putchar('\n');
}

static void *or_exit(void *allocated) {
    if (allocated) return allocated;
    fputs("weir: the system has no memory left\n", stderr);
    exit(EXIT_OVER_BUDGET);
}

void cli_table_add(cli_table *table, const char *format, ...) {
    if (table->count == table->capacity) {
        table->capacity = 2 * table->capacity + 16;
        table->cells = or_exit(realloc(table->cells, table->capacity * sizeof *table->cells));
    }
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    table->cells[table->count++] = or_exit(strdup(text));
}

void cli_table_add_all(cli_table *table, const char *const *texts) {
    for (; *texts; texts++) cli_table_add(table, "%s", *texts);
}

void cli_table_print(cli_table *table) {
    int columns = (int)strlen(table->alignment);
    int *widths = or_exit(calloc(columns, sizeof *widths));
    for (int i = 0; i < table->count; i++) {
        int width = put_cell(table->cells[i], NULL);
        if (width > widths[i % columns]) widths[i % columns] = width;
    }
    int owed = 0; /* Spaces are written only once text follows them. */
    for (int i = 0; i < table->count; i++) {
        int column = i % columns, slack = widths[column] - put_cell(table->cells[i], NULL);
        bool right = table->alignment[column] == 'r';
        owed = (column ? owed : 0) + 2 + (right ? slack : 0);
        if (table->cells[i][0]) owed -= printf("%*s", owed, "");
        put_cell(table->cells[i], stdout);
        owed += right ? 0 : slack;
        if (column == columns - 1 || i == table->count - 1) putchar('\n');
        free(table->cells[i]);
    }
    free(widths);
    free(table->cells);
    *table = (cli_table){.alignment = table->alignment};
}

static void *allocate_or_exit(size_t bytes) { return or_exit(malloc(bytes)); }

/* Jansson's parser would carry on without a character that it had no room for. */
json_t *cli_read_summary(const weir_summary *summary) {
    json_set_alloc_funcs(allocate_or_exit, free);
    json_t *json = json_loads(weir_summary_json(summary), 0, NULL);
    json_set_alloc_funcs(malloc, free);
    return json;
}

/* Jansson escapes only ASCII's controls. The others can be nowhere but in a string. */
void cli_print_json(const char *text) {
    for (size_t length = 0; *text; text += length) {
        wchar_t character = 0;
        length = *text == '\n' ? 0 : (size_t)weir_control_bytes(text);
        if (length > 0 && mbrtowc(&character, text, length, &(mbstate_t){0}) == length) {
            printf("\\u%04x", (unsigned)character);
        } else {
            putchar(*text);
            length = 1;
        }
    }
    putchar('\n');
}

weir_status cli_show_after(const cli_call *cli, weir_summary *summary,
                           void (*print)(const json_t *summary), cli_step step, weir_error *err) {
    json_t *json = cli->json ? NULL : cli_read_summary(summary);
    weir_status status = cli->json || json ? WEIR_OK : cli_fail_memory(err);
    if (status == WEIR_OK && step.run) status = step.run(cli, step.user, err);
    cli_progress_clear();
    if (status == WEIR_OK && json) print(json);
    if (status == WEIR_OK && !json) cli_print_json(weir_summary_json(summary));
    json_decref(json);
    weir_summary_free(summary);
    return status;
}

weir_status cli_show(const cli_call *cli, weir_summary *summary,
                     void (*print)(const json_t *summary), weir_error *err) {
    return cli_show_after(cli, summary, print, (cli_step){0}, err);
}
