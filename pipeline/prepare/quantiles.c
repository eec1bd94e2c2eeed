#include "pipeline/prepare/quantiles.h"

#include <stdlib.h>
#include <string.h>

bool weir_quantiles_add(weir_quantiles *quantiles, float level) {
    float *levels = quantiles->levels;
    int at = 0;
    while (at < quantiles->count && levels[at] < level) at++;
    if (at < quantiles->count && levels[at] == level) return true;
    if (!(level > 0 && level < 1) || quantiles->count == WEIR_MOST_QUANTILES) return false;
    memmove(&levels[at + 1], &levels[at], (quantiles->count++ - at) * sizeof level);
    levels[at] = level;
    return true;
}

weir_status weir_quantiles_parse(weir_quantiles *quantiles, const char *text, weir_error *err) {
    char *copy = strdup(text), *rest = copy;
    if (!copy) return weir_fail_memory(err);
    quantiles->count = 0;
    bool valid = true;
    double level = 0;
    for (const char *field = NULL; valid && (field = weir_next_field(&rest, ","));)
        valid = weir_number_parse(field, &level) && weir_quantiles_add(quantiles, (float)level);
    free(copy);
    if (valid && weir_quantiles_add(quantiles, 0.5F)) return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_USAGE,
        "--quantiles takes up to %d levels between 0 and 1 besides the median, such as "
        "0.1,0.5,0.9, not '%s'",
        WEIR_MOST_QUANTILES - 1, text);
}

bool weir_quantiles_equal(const weir_quantiles *a, const weir_quantiles *b) {
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++) same = a->levels[i] == b->levels[i];
    return same;
}

int weir_quantiles_point(const weir_quantiles *quantiles) {
    for (int i = 0; i < quantiles->count; i++)
        if (quantiles->levels[i] == 0.5F) return i;
    return 0;
}

double weir_quantiles_level(const weir_quantiles *quantiles, int place) {
    double level = 0;
    weir_number_parse(weir_float_text(quantiles->levels[place]).text, &level);
    return level;
}

weir_phrase weir_quantiles_suffix(const weir_quantiles *quantiles, int place) {
    if (place < 0) return (weir_phrase){""};
    return weir_phrase_of("_q%.24s", weir_float_text(quantiles->levels[place]).text);
}

void weir_quantiles_uncross(const weir_quantiles *quantiles, float *outputs, int64_t count) {
    const int width = quantiles->count;
    for (; width > 1 && count > 0; count -= width, outputs += width)
        for (int i = 1; i < width; i++)
            for (int j = i; j > 0 && outputs[j] < outputs[j - 1]; j--) {
                const float lower = outputs[j];
                outputs[j] = outputs[j - 1];
                outputs[j - 1] = lower;
            }
}

json_t *weir_quantiles_to_json(const weir_quantiles *quantiles) {
    json_t *levels = json_array();
    for (int i = 0; i < quantiles->count; i++)
        weir_json_push(&levels, json_real(weir_quantiles_level(quantiles, i)));
    return levels;
}

json_t *weir_quantiles_to_setting(const weir_quantiles *quantiles) {
    char text[WEIR_MOST_QUANTILES * sizeof(weir_phrase)], *end = text;
    for (int i = 0; i < quantiles->count; i++)
        end = stpcpy(stpcpy(end, i ? "," : ""), weir_float_text(quantiles->levels[i]).text);
    return weir_json_text(end > text ? text : NULL);
}
