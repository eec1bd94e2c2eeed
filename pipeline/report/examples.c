/* The pictures of a run's worst validation rows, or of those of all its folds. */
#include <string.h>

#include "pipeline/report/sections.h"

enum { MOST_SHOWN = 16, MOST_NAMED_CLASSES = 20 };

/* Keeps `all` in order of size. */
static weir_status merge(json_t *all, const json_t *examples, weir_error *err) {
    for (size_t i = 0; i < json_array_size(examples); i++) {
        json_t *own = json_array_get(examples, i);
        size_t place = json_array_size(all);
        while (place > 0 && weir_json_number_at(own, "size") >
                                weir_json_number_at(json_array_get(all, place - 1), "size"))
            place--;
        if (json_array_insert(all, place, own) != 0) return weir_fail_memory(err);
        json_array_remove(all, MOST_SHOWN);
    }
    return WEIR_OK;
}

static weir_status collect(const weir_run *run, json_t *all, bool *has_any, weir_error *err) {
    for (; run; run = run->next) {
        const weir_path path = weir_path_of("%s/" WEIR_EXAMPLES_FILE, run->folder);
        if (!weir_path_exists(path.text)) continue;
        json_t *json = NULL;
        WEIR_TRY(weir_json_load(path.text, WEIR_RUN_FORMAT, &json, err));
        const weir_status status = merge(all, json_object_get(json, "examples"), err);
        json_decref(json);
        WEIR_TRY(status);
        *has_any = true;
    }
    return WEIR_OK;
}

static void put_picture(FILE *page, const char *base64) {
    static const char digits[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
    if (base64 && !base64[strspn(base64, digits)])
        fprintf(page, "<img alt='' src='data:image/png;base64,%s'>", base64);
}

static void put_verdict(FILE *page, const json_t *example) {
    const char *label = weir_json_text_at(example, "label");
    if (label) {
        weir_html_element(page, "span", "is %s", label);
        weir_html_element(page, "b", "taken for %s, %.1f%%",
                          weir_report_text(example, "prediction"),
                          100 * weir_json_number_at(example, "confidence"));
    } else if (json_object_get(example, "label")) {
        weir_html_element(page, "span", "%s is %s", weir_report_text(example, "target"),
                          weir_html_number(weir_json_number_at(example, "label")).text);
        weir_html_element(page, "b", "predicted %s",
                          weir_html_number(weir_json_number_at(example, "prediction")).text);
    } else if (json_object_get(example, "wrong_share")) {
        weir_html_element(page, "b", "%.1f%% of the pixels are wrong",
                          100 * weir_json_number_at(example, "wrong_share"));
    } else {
        weir_html_element(
            page, "b", "error %s",
            weir_html_number(weir_json_number_at(example, "reconstruction_error")).text);
    }
}

static void put_example(FILE *page, const json_t *example) {
    const json_t *pictures = json_object_get(example, "pictures");
    fputs("<figure><div>", page);
    for (size_t i = 0; i < json_array_size(pictures); i++)
        put_picture(page, json_string_value(json_array_get(pictures, i)));
    fputs("</div><figcaption>", page);
    put_verdict(page, example);
    if (weir_json_text_at(example, "file"))
        weir_html_element(page, "small", "%s", weir_json_text_at(example, "file"));
    else
        weir_html_element(page, "small", "row %.0f", weir_json_number_at(example, "row"));
    fputs("</figcaption></figure>\n", page);
}

static void put_legend(FILE *page, const weir_schema *schema) {
    json_t *classes = weir_column_sorted_names(schema->targets);
    fputs("<p>The true mask is on the left, and the predicted one on the right.</p><p>", page);
    for (size_t i = 1; i < WEIR_MIN(json_array_size(classes), MOST_NAMED_CLASSES); i++) {
        fprintf(page, "<i style='color:#%06x'>&#9632;</i>", weir_mask_tint((int)i));
        weir_html_element(page, "span", "%s", json_string_value(json_array_get(classes, i)));
    }
    fputs("</p>", page);
    json_decref(classes);
}

static void put_examples(FILE *page, const weir_run *run, const json_t *all) {
    const weir_schema *schema = &run->schema;
    const bool has_masks = weir_schema_has_masks(schema);
    fputs("<section class=wide>", page);
    weir_html_element(page, "h2", "%s, %s",
                      has_masks                         ? "The worst masks"
                      : weir_schema_has_choices(schema) ? "The most confident mistakes"
                                                        : "The largest errors",
                      run->next ? "out of fold" : "on the validation rows");
    fprintf(page, "<div class='pictures%s'>\n", has_masks ? " pairs" : "");
    for (size_t i = 0; i < json_array_size(all); i++) put_example(page, json_array_get(all, i));
    fputs(json_array_size(all) > 0 ? "</div>" : "</div><p>There are none.</p>", page);
    if (has_masks) put_legend(page, schema);
    fputs("</section>\n", page);
}

weir_status weir_report_examples(FILE *page, const weir_run *run, weir_error *err) {
    json_t *all = json_array();
    bool has_any = false;
    const weir_status status = all ? collect(run, all, &has_any, err) : weir_fail_memory(err);
    if (status == WEIR_OK && has_any) put_examples(page, run, all);
    json_decref(all);
    return status;
}
