/* The calls on a finished run or study that need no input. */
#include "pipeline/run/run.h"

#include <string.h>

#include "api/api.h"
#include "base/random.h"
#include "pipeline/run/best.h"
#include "pipeline/run/history.h"

weir_status weir_run_open(weir_run **run, const char *path, weir_error *err) {
    return weir_best_open(run, path, err);
}

weir_status weir_run_describe(const weir_run *run, weir_summary **summary, weir_error *err) {
    uint64_t digest = run->weights.checksum;
    for (const weir_run *fold = run->next; fold; fold = fold->next)
        digest = weir_random_at(digest, fold->weights.checksum);
    json_t *json = json_pack("{sO sO so}", "settings", run->settings, "result", run->result,
                             "digest", weir_json_checksum(digest));
    weir_schema_put_names(&run->schema, &json);
    weir_json_put(&json, "target_type", json_string(weir_model_output_type(&run->schema)));
    return weir_summary_make(summary, json, err);
}

static weir_phrase next_cell(const char **text) {
    weir_phrase cell;
    int length = (int)strcspn(*text, ",\n");
    snprintf(cell.text, sizeof cell.text, "%.*s", length, *text);
    *text += length + ((*text)[length] != '\0');
    return cell;
}

/* The last cell, which no comma follows, is the checksum. */
static void add_epoch(void *user, const char *heading, const char *line) {
    json_t **columns = user;
    while (*columns && strchr(heading, ',')) {
        weir_phrase name = next_cell(&heading);
        double value = NAN;
        weir_number_parse(next_cell(&line).text, &value);
        json_t *earlier = json_object_get(*columns, name.text);
        json_t *column = earlier ? json_incref(earlier) : json_array();
        bool counts = strcmp(name.text, "epoch") == 0 && isfinite(value);
        weir_json_push(&column, counts ? json_integer(llround(value)) : weir_json_number(value));
        weir_json_put(columns, name.text, column);
    }
}

weir_status weir_run_history(const char *path, weir_summary **summary, weir_error *err) {
    weir_run *run = NULL;
    WEIR_TRY(weir_run_open_one(&run, path, err));
    int epochs = weir_json_int_at(run->result, "epochs");
    weir_run_close(run);
    json_t *columns = json_object();
    weir_status status = weir_history_visit(weir_path_of("%s/" WEIR_HISTORY_FILE, path).text,
                                            epochs, add_epoch, &columns, err);
    if (status == WEIR_OK) return weir_summary_make(summary, columns, err);
    json_decref(columns);
    return status;
}

weir_status weir_run_copy(const char *path, const char *output, bool overwrite, weir_error *err) {
    return weir_best_copy(path, output, overwrite, err);
}
