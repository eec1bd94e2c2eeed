/* Results for people: sizes, counts and aligned tables. Users' text cannot drive the terminal. */
#ifndef WEIR_TOOLS_PRINT_H
#define WEIR_TOOLS_PRINT_H

#include <jansson.h>
#include <stdint.h>

#include "tools/cli.h"

typedef struct cli_phrase {
    char text[48];
} cli_phrase;

/* As printf would write it, cut to fit. */
__attribute__((format(printf, 1, 2))) cli_phrase cli_phrase_of(const char *format, ...);
cli_phrase cli_size(double bytes);       /* "36.2 MiB" */
cli_phrase cli_count(int64_t count);     /* "20,640" */
cli_phrase cli_number(double value);     /* Six significant digits; "-" for NaN. */
cli_phrase cli_duration(double seconds); /* "0.4 s", "3 min 20 s" */

double cli_number_at(const json_t *object, const char *key);    /* NaN if it is absent or null. */
const char *cli_text_at(const json_t *object, const char *key); /* "" likewise. */
cli_phrase cli_count_at(const json_t *object, const char *key);

/* These print all of `text`, which may be a user's. The second ends the line. */
void cli_print_text(const char *text);
void cli_print_line(const char *text);
void cli_print_json(const char *text);

/* Start one as (cli_table){.alignment = "lrr"}: a letter for each column, left or right. */
typedef struct cli_table {
    const char *alignment;
    char **cells;
    int count, capacity;
} cli_table;

/* Adds the next cell, row by row. A long one is cut. */
__attribute__((format(printf, 2, 3))) void cli_table_add(cli_table *table, const char *format, ...);
/* Adds each of `texts`, which end in NULL. */
void cli_table_add_all(cli_table *table, const char *const *texts);
/* Prints it, indented and aligned by width on the screen, and frees its cells. */
void cli_table_print(cli_table *table);

/* The summary as a tree, for the caller to release. */
json_t *cli_read_summary(const weir_summary *summary);

typedef struct cli_step {
    weir_status (*run)(const cli_call *cli, void *user, weir_error *err);
    void *user;
} cli_step;

/* cli_show, with a step that runs once showing has all the memory that it needs. Nothing is shown
 * if the step fails. */
weir_status cli_show_after(const cli_call *cli, weir_summary *summary,
                           void (*print)(const json_t *summary), cli_step step, weir_error *err);

/* describe.c */
void cli_print_dataset(const json_t *summary);

/* sweep.c: a study's plan, and its result. */
void cli_print_study_plan(const json_t *summary);
void cli_print_study(const json_t *summary);

/* plan.c: a summary's device, and its memory part by part. */
void cli_print_plan(const json_t *summary);
/* "16.0 MiB, of 20.5 MiB planned" */
cli_phrase cli_peak(const json_t *summary);

#endif
