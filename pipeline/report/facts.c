#include "pipeline/report/facts.h"

#include <string.h>

#include "pipeline/fit/settings.h"

const char *weir_report_text(const json_t *object, const char *key) {
    const char *text = weir_json_text_at(object, key);
    return text ? text : "";
}

weir_phrase weir_report_ranked_key(const json_t *settings) {
    weir_phrase key;
    snprintf(key.text, sizeof key, "val_%.16s", weir_report_text(settings, "metric"));
    return key;
}

const char *weir_report_other_key(const json_t *settings) {
    if (strcmp(weir_report_text(settings, "metric"), "loss") != 0) return "val_loss";
    return strcmp(weir_report_text(settings, "loss"), "crossentropy") == 0 ? "val_accuracy"
                                                                           : "val_rmse";
}

static weir_phrase size_at(const json_t *object, const char *key) {
    return weir_size_text((uint64_t)json_integer_value(json_object_get(object, key)));
}

void weir_report_memory_tile(FILE *page, double peak_bytes, const json_t *plan) {
    weir_html_tile(page, "Memory", weir_size_text((uint64_t)fmax(0, peak_bytes)).text,
                   "resident, of %s planned", size_at(plan, "host_bytes").text);
}

void weir_report_wait_tile(FILE *page, double wait_seconds, double train_seconds) {
    weir_phrase share;
    snprintf(share.text, sizeof share, "%.1f%%",
             train_seconds > 0 ? 100 * wait_seconds / train_seconds : 0);
    weir_html_tile(page, "Waiting for data", share.text, "%s, of %s in training steps",
                   weir_html_duration(wait_seconds).text, weir_html_duration(train_seconds).text);
}

void weir_report_plan(FILE *page, const json_t *plan) {
    const json_t *parts = json_object_get(plan, "parts");
    fputs("<section><h2>The memory plan</h2><table>\n", page);
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        bool on_device = strcmp(weir_report_text(part, "memory"), "device") == 0;
        fputs("<tr>", page);
        weir_html_element(page, "td class='left number'", "%s%s", on_device ? "GPU: " : "",
                          weir_report_text(part, "name"));
        weir_html_element(page, "td class=number", "%s", size_at(part, "bytes").text);
        weir_html_element(page, "th class=left", "%s", weir_report_text(part, "detail"));
        fputs("</tr>\n", page);
    }
    fputs("</table></section>\n", page);
}

static bool is_among(const json_t *names, const char *name) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *own = json_string_value(json_array_get(names, i));
        if (own && strcmp(own, name) == 0) return true;
    }
    return false;
}

void weir_report_settings(FILE *page, const json_t *settings, const json_t *varied) {
    const char *flag = NULL;
    const json_t *value = NULL;
    fputs("<section><h2>Settings</h2><table>\n", page);
    json_object_foreach((json_t *)settings, flag, value) {
        bool says_nothing = json_is_null(value) || strcmp(flag, "trials") == 0;
        /* Those of a study have its first training's fold. */
        says_nothing |= strcmp(flag, "fold") == 0 && weir_json_int_at(settings, "folds") > 1;
        if (says_nothing || (is_among(varied, flag) && strcmp(flag, "model") != 0)) continue;
        weir_phrase room;
        fputs("<tr>", page);
        weir_html_element(page, "th class='left number'", "%s", flag);
        weir_html_element(page, "td", "%s",
                          strcmp(flag, "window") == 0 ? size_at(settings, flag).text
                                                      : weir_setting_text(value, &room));
        fputs("</tr>\n", page);
    }
    fputs("</table></section>\n", page);
}
