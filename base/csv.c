#include "base/csv.h"

#include <string.h>

#include "base/terminal.h"
#include "base/text.h"

static void begin_cell(weir_csv *csv) {
    if (csv->in_row) putc(',', csv->stream);
    csv->in_row = true;
}

/* What follows the one of the `signs` that `text` starts with, or NULL. */
static const char *after_sign(const char *text, const char *const signs[4]) {
    for (int i = 0; i < 4; i++)
        if (strncmp(text, signs[i], strlen(signs[i])) == 0) return text + strlen(signs[i]);
    return NULL;
}

/* A signed number is no formula, however its digits are grouped. East Asian spreadsheets take the
 * full-width signs as well. */
static bool is_formula(const char *text) {
    text += strspn(text, " \t\r\n");
    if (after_sign(text, (const char *[]){"=", "@", "＝", "＠"})) return true;
    const char *rest = after_sign(text, (const char *[]){"+", "-", "＋", "－"});
    double number = 0;
    return rest && !weir_number_parse(text, &number) && rest[strspn(rest, "0123456789.,% ")];
}

static void guard(weir_csv *csv, const char *text) {
    putc('\'', csv->stream);
    if (csv->guarded_cells++ == 0)
        snprintf(csv->first_guarded, sizeof csv->first_guarded, "%s", text);
}

void weir_csv_text(weir_csv *csv, const char *text) {
    begin_cell(csv);
    /* Some locales' spreadsheets split at semicolons and tabs, which could start a cell anew. */
    bool quoted = strpbrk(text, "\",;\t\r\n");
    if (quoted) putc('"', csv->stream);
    if (!csv->as_typed && is_formula(text)) guard(csv, text);
    for (; *text; text++) {
        if (*text == '"') putc('"', csv->stream);
        int masked_bytes = csv->on_terminal ? weir_control_bytes(text) : 0;
        putc(masked_bytes ? '?' : *text, csv->stream);
        if (masked_bytes) text += masked_bytes - 1;
    }
    if (quoted) putc('"', csv->stream);
}

void weir_csv_float(weir_csv *csv, float value) {
    begin_cell(csv);
    fputs(weir_float_text(value).text, csv->stream);
}

void weir_csv_end_row(weir_csv *csv) {
    putc('\n', csv->stream);
    csv->in_row = false;
}
