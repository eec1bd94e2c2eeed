/* Writing CSV as RFC 4180 has it. Text that a spreadsheet would run as a formula gets an apostrophe
 * in front, so users' text stays text. Write errors show in the stream. */
#ifndef WEIR_BASE_CSV_H
#define WEIR_BASE_CSV_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Start one as (weir_csv){stream}. */
typedef struct weir_csv {
    FILE *stream;
    bool as_typed;    /* No apostrophes are added. */
    bool on_terminal; /* What could drive a terminal becomes '?'. */
    int64_t guarded_cells;
    char first_guarded[48]; /* The start of the first of those. */
    bool in_row;
} weir_csv;

void weir_csv_text(weir_csv *csv, const char *text);
/* The fewest digits that read back as `value`. */
void weir_csv_float(weir_csv *csv, float value);
void weir_csv_end_row(weir_csv *csv);

#endif
