#include "pipeline/report/html.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

enum { LONGEST_TEXT_BYTES = 4096 };

static const char style[] =
    ":root{color-scheme:light dark;--page:#f4f6f8;--card:#fff;--ink:#1c2530;--faint:#626d7a;"
    "--grid:#e3e7ec;--rest:#a9b3bf;--main:#1668b3;--second:#d2690c;--bad:#c22f3d}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#12161b;--card:#1c222a;--ink:#e6eaef;"
    "--faint:#9aa5b2;--grid:#2d3641;--rest:#5c6875;--main:#59a9f2;--second:#f2a04e;--bad:#f2707c}}"
    "\n"
    "body{margin:0 auto;padding:24px;max-width:1320px;background:var(--page);color:var(--ink);"
    "font:14px/1.45 system-ui,sans-serif;overflow-wrap:anywhere}\n"
    "h1{margin:0 0 16px;font-size:24px}h1 span,p,th,footer,.tile small{color:var(--faint)}\n"
    "h1 span{font-weight:400}h2{margin:0 0 8px;font-size:15px}p{margin:6px 0 0;font-size:12px}\n"
    "main,.tiles{display:grid;gap:14px;margin-bottom:14px}\n"
    "main{grid-auto-flow:dense;grid-template-columns:repeat(auto-fill,minmax(min(380px,100%),1fr))}"
    "\n"
    ".tiles{grid-template-columns:repeat(auto-fit,minmax(190px,1fr))}\n"
    "section,.tile{background:var(--card);border-radius:8px;padding:14px 16px;overflow-x:auto}\n"
    ".tile b{display:block;font-size:24px}.wide{grid-column:1/-1}\n"
    "table{border-collapse:collapse;width:100%;font-size:13px;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:3px 6px;text-align:right;border-bottom:1px solid var(--grid)}\n"
    "th{font-weight:500}.left{text-align:left}.number{white-space:nowrap}\n"
    ".matrix td{text-align:center;white-space:nowrap;border:1px solid var(--card);padding:3px 2px;"
    "background:color-mix(in srgb,var(--main) calc(var(--share)*.6),transparent)}\n"
    ".matrix th{border:0;overflow-wrap:normal}.matrix thead th{text-align:center}\n"
    ".bar{width:45%;background:linear-gradient(90deg,var(--main) var(--share),transparent 0) "
    "center/100% 55% no-repeat}\n"
    ".upright{writing-mode:vertical-rl;text-orientation:sideways;rotate:180deg;max-height:9em;"
    "white-space:nowrap;overflow:hidden;text-overflow:ellipsis}\n"
    "svg{display:block;width:100%}svg text{fill:var(--faint);font-size:11px}\n"
    ".grid{stroke:var(--grid)}polyline{fill:none;stroke:currentColor;stroke-linejoin:round}\n"
    "circle{fill:currentColor;fill-opacity:.75}.rest{color:var(--rest)}\n"
    ".main{color:var(--main);stroke-width:2}.second{color:var(--second);stroke-width:2}\n"
    ".bad{color:var(--bad)}.limit{color:var(--faint);stroke-dasharray:5 4}\n"
    ".cloud{color:var(--main);opacity:.45}p i{font-style:normal;margin-right:3px}\n"
    ".actual{color:var(--ink)}.band{color:var(--main);fill:currentColor;opacity:.2}\n"
    ".pictures{display:grid;gap:12px;grid-template-columns:repeat(auto-fill,minmax(128px,1fr))}\n"
    ".pairs{grid-template-columns:repeat(auto-fill,minmax(260px,1fr))}figure{margin:0}\n"
    "figure div{display:flex;gap:4px}img{flex:1;min-width:0;border-radius:4px}\n"
    "figcaption{display:grid;font-size:12px;overflow-wrap:anywhere}\n"
    "p span{margin-right:12px}polyline:hover{color:var(--ink)}\n";

static void put_text(FILE *page, const char *text) {
    for (size_t left = strlen(text); left > 0;) {
        size_t valid = weir_utf8_prefix(text, left);
        for (size_t i = 0; i < valid; i++) {
            if (strchr("<>&\"'", text[i]))
                fprintf(page, "&#%d;", text[i]);
            else
                fputc((unsigned char)text[i] < ' ' ? ' ' : text[i], page);
        }
        if (valid < left) fputs("&#xfffd;", page);
        text += WEIR_MIN(valid + 1, left);
        left -= WEIR_MIN(valid + 1, left);
    }
}

static void put_element(FILE *page, const char *tag, const char *format, va_list args) {
    char text[LONGEST_TEXT_BYTES];
    bool cut = vsnprintf(text, sizeof text, format, args) >= (int)sizeof text;
    if (cut) text[weir_utf8_prefix(text, sizeof text - 1)] = '\0';
    fprintf(page, "<%s>", tag);
    put_text(page, text);
    fprintf(page, "%s</%.*s>", cut ? "&hellip;" : "", (int)strcspn(tag, " "), tag);
}

void weir_html_element(FILE *page, const char *tag, const char *format, ...) {
    va_list args;
    va_start(args, format);
    put_element(page, tag, format, args);
    va_end(args);
}

void weir_html_tile(FILE *page, const char *title, const char *figure, const char *remark, ...) {
    fputs("<div class=tile>", page);
    weir_html_element(page, "small", "%s", title);
    weir_html_element(page, "b", "%s", figure);
    va_list args;
    va_start(args, remark);
    put_element(page, "small", remark, args);
    va_end(args);
    fputs("</div>\n", page);
}

void weir_html_begin(FILE *page, const char *kind, const char *name) {
    fputs("<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
          "<meta name=viewport content='width=device-width,initial-scale=1'>\n"
          "<meta http-equiv=Content-Security-Policy "
          "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n",
          page);
    weir_html_element(page, "title", "%s: a weir %s", name, kind);
    fprintf(page, "\n<style>\n%s</style>\n<h1><span>weir %s</span> ", style, kind);
    put_text(page, name);
    fputs("</h1>\n", page);
}

void weir_html_end(FILE *page) { fputs("</html>\n", page); }

weir_phrase weir_html_number(double value) {
    bool whole = fabs(value) >= 1000 && fabs(value) < 1e12;
    return isnan(value) ? (weir_phrase){"-"} : weir_phrase_of(whole ? "%.0f" : "%.4g", value);
}

weir_phrase weir_html_duration(double seconds) {
    double unit = seconds < 120 ? 1 : seconds < 7200 ? 60 : 3600;
    return weir_phrase_of("%.*f %s", seconds < 1 ? 2 : 1, seconds / unit,
                          unit == 1    ? "s"
                          : unit == 60 ? "min"
                                       : "h");
}
