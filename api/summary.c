#include <stdlib.h>
#include <string.h>

#include "api/api.h"
#include "pipeline/device/devices.h"

struct weir_summary {
    json_t *json;
    char *text;
};

weir_status weir_summary_make(weir_summary **summary, json_t *json, weir_error *err) {
    weir_summary *made = malloc(sizeof *made);
    if (!made) {
        json_decref(json);
        return weir_fail_memory(err);
    }
    *made = (weir_summary){json, weir_json_dump(json, JSON_INDENT(2))};
    weir_status status = made->text ? WEIR_OK : weir_fail_memory(err);
    if (status == WEIR_OK && summary)
        *summary = made;
    else
        weir_summary_free(made);
    return status;
}

const char *weir_summary_json(const weir_summary *summary) { return summary->text; }

static const json_t *child(const json_t *json, const char *key) {
    if (!json_is_array(json)) return json_object_get(json, key);
    char *end = NULL;
    size_t index = strtoul(key, &end, 10);
    return end == key || *end ? NULL : json_array_get(json, index);
}

double weir_summary_number(const weir_summary *summary, const char *path) {
    const json_t *json = summary->json;
    while (*path) {
        char key[128];
        int length = (int)strcspn(path, ".");
        snprintf(key, sizeof key, "%.*s", length, path);
        json = child(json, key);
        path += length + (path[length] == '.');
    }
    return weir_json_number_value(json);
}

void weir_summary_free(weir_summary *summary) {
    if (!summary) return;
    json_decref(summary->json);
    free(summary->text);
    free(summary);
}

/* What this library and this machine are. */

const char *weir_version(void) { return WEIR_VERSION; }

weir_status weir_devices(weir_summary **summary, weir_error *err) {
    return weir_summary_make(summary, weir_devices_describe(), err);
}
