/* The parts of a page that stands alone: it has no script and fetches nothing. All text is
 * escaped, so users' text stays text. Write errors show in the stream. */
#ifndef WEIR_PIPELINE_REPORT_HTML_H
#define WEIR_PIPELINE_REPORT_HTML_H

#include "base/json.h"
#include "base/text.h"

void weir_html_begin(FILE *page, const char *kind, const char *name);
void weir_html_end(FILE *page);

/* <tag>text</tag>. `tag` may go on with attributes. */
WEIR_PRINTF(3) void weir_html_element(FILE *page, const char *tag, const char *format, ...);
/* A figure in the page's top row. */
WEIR_PRINTF(4)
void weir_html_tile(FILE *page, const char *title, const char *figure, const char *remark, ...);

weir_phrase weir_html_number(double value); /* Four digits, or all before the point. */
weir_phrase weir_html_duration(double seconds);

#endif
