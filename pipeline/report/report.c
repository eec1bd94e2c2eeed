#include "pipeline/report/report.h"

#include <ctype.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/report/sections.h"
#include "pipeline/run/best.h"

static void put_tiles(FILE *page, const weir_run *run) {
    const json_t *result = run->result;
    bool validated = json_is_object(run->validation);
    weir_phrase ranked = validated ? weir_report_ranked_key(run->settings) : (weir_phrase){"loss"},
                epochs;
    const char *other = weir_report_other_key(run->settings);
    fputs("<div class=tiles>\n", page);
    weir_html_tile(
        page, ranked.text, weir_html_number(weir_json_number_at(result, ranked.text)).text, "%s %s",
        validated ? other : "with no",
        validated ? weir_html_number(weir_json_number_at(result, other)).text : "validation");
    snprintf(epochs.text, sizeof epochs, "%.0f of %.0f", weir_json_number_at(result, "best_epoch"),
             weir_json_number_at(result, "epochs"));
    weir_html_tile(page, "Epoch kept", epochs.text, "%.0f steps on %s",
                   weir_json_number_at(result, "steps"), weir_report_text(result, "device"));
    weir_report_memory_tile(page, weir_json_number_at(result, "peak_rss_bytes"),
                            json_object_get(result, "plan"));
    weir_report_wait_tile(page, weir_json_number_at(result, "data_wait_seconds"),
                          weir_json_number_at(result, "train_seconds"));
    fputs("</div>\n", page);
}

/* `training` is the column to draw beside the validation's, or NULL. */
static weir_status put_curves(FILE *page, const weir_run *run, const char *history,
                              const char *validation, const char *training, weir_error *err) {
    weir_curve held, trained = {.count = 0};
    WEIR_TRY(weir_curve_read(&held, history, validation, err));
    if (training) WEIR_TRY(weir_curve_read(&trained, history, training, err));
    if (held.count + trained.count == 0) return WEIR_OK;
    weir_chart chart = {page, weir_chart_axis_of("epoch"),
                        weir_chart_axis_of(training ? training : validation)};
    chart.x.whole = true;
    chart.y.may_be_logarithmic = training;
    weir_point kept = {weir_json_number_at(run->result, "best_epoch"),
                       weir_json_number_at(run->result, validation)};
    weir_curve_cover(&held, &chart);
    weir_curve_cover(&trained, &chart);
    weir_chart_axis_cover(&chart.y, kept.y);
    weir_chart_begin(&chart, "%s by epoch", training ? "Loss" : validation);
    weir_chart_line(&chart, "rest", trained.points, trained.count, "training");
    weir_chart_line(&chart, "main", held.points, held.count, "validation");
    if (held.count > 0) weir_chart_dot(&chart, "second", kept, weir_html_number(kept.y).text);
    weir_chart_end(&chart, (weir_legend[]){{"rest", trained.count ? "training" : NULL},
                                           {"main", held.count ? "validation" : NULL},
                                           {"second", held.count ? "the epoch kept" : NULL},
                                           {0}});
    return WEIR_OK;
}

static void put_layers(FILE *page, const json_t *result) {
    const json_t *layers = json_object_get(result, "layers");
    fprintf(page, "<section><h2>The model: %.0f parameters</h2><table>\n",
            weir_json_number_at(result, "parameters"));
    fputs("<tr><th class=left>layer<th>outputs<th>parameters</tr>\n", page);
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i), *shape = json_object_get(layer, "shape");
        fputs("<tr>", page);
        weir_html_element(page, "td class=left", "%s", weir_report_text(layer, "layer"));
        for (size_t axis = 0; axis < json_array_size(shape); axis++)
            fprintf(page, axis ? "x%.0f" : "<td class=number>%.0f",
                    json_number_value(json_array_get(shape, axis)));
        double parameters = weir_json_number_at(layer, "parameters");
        fprintf(page, "<td class=number>%s</tr>\n",
                parameters > 0 ? weir_html_number(parameters).text : "");
    }
    fputs("</table>", page);
    const json_t *fed = json_object_get(result, "fed");
    for (size_t i = 0; i < json_array_size(fed); i++) {
        const char *text = json_string_value(json_array_get(fed, i));
        if (text && *text)
            weir_html_element(page, "p", "%c%s.", toupper((unsigned char)*text), text + 1);
    }
    fputs("</section>\n", page);
}

static weir_status put_run(FILE *page, const weir_run *run, const char *folder, weir_error *err) {
    weir_path history = weir_path_of("%s/" WEIR_HISTORY_FILE, folder);
    weir_phrase ranked = weir_report_ranked_key(run->settings);
    const char *score =
        weir_schema_has_masks(&run->schema) && strcmp(ranked.text, "val_loss") == 0 ? "val_iou"
        : strcmp(ranked.text, "val_loss") == 0 ? weir_report_other_key(run->settings)
                                               : ranked.text;
    put_tiles(page, run);
    fputs("<main>\n", page);
    WEIR_TRY(put_curves(page, run, history.text, "val_loss", "loss", err));
    WEIR_TRY(put_curves(page, run, history.text, score, NULL, err));
    WEIR_TRY(weir_report_predictions(page, run, err));
    WEIR_TRY(weir_report_explanation(page, folder, err));
    put_layers(page, run->result);
    weir_report_plan(page, json_object_get(run->result, "plan"));
    weir_report_settings(page, run->settings, NULL);
    fputs("</main>\n", page);
    return WEIR_OK;
}

static weir_status report_run(FILE *page, const char *folder, weir_error *err) {
    weir_run *run = NULL;
    WEIR_TRY(weir_run_open_one(&run, folder, err));
    weir_status status = put_run(page, run, folder, err);
    weir_run_close(run);
    return status;
}

weir_status weir_report_check(const char *folder, weir_error *err) {
    if (weir_study_exists(folder)) return WEIR_OK;
    if (weir_path_exists(weir_path_of("%s/" WEIR_OUT_OF_FOLD_FILE, folder).text))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s holds several runs; name the study, or one such as %s/fold-0", folder,
                         folder);
    if (!weir_run_exists(folder) && weir_best_exists(folder))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s holds an ensemble; name its study, or one of its trial-N folders",
                         folder);
    weir_run *run = NULL;
    weir_status status = weir_run_open_one(&run, folder, err);
    weir_run_close(run);
    return status;
}

/* A page is passed around, so it shows the folder's name and not where it lies. */
static weir_status write_page(FILE *page, const char *folder, weir_error *err) {
    char whole[PATH_MAX];
    if (!realpath(folder, whole)) return weir_fail_errno(err, "cannot read %s", folder);
    weir_html_begin(page, weir_study_exists(folder) ? "study" : "run", basename(whole));
    WEIR_TRY((weir_study_exists(folder) ? weir_report_study : report_run)(page, folder, err));
    weir_html_end(page);
    return WEIR_OK;
}

weir_status weir_report_write(FILE *page, const char *folder, weir_error *err) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* SVG has no decimal comma. */
    if (!plain) return weir_fail_memory(err);
    locale_t callers = uselocale(plain);
    weir_status status = write_page(page, folder, err);
    uselocale(callers);
    freelocale(plain);
    return status;
}
