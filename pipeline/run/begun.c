#include "pipeline/run/begun.h"

#include "pipeline/run/best.h"
#include "pipeline/run/checkpoint.h"

static weir_status format_of_json(const char *path, int *format, weir_error *err) {
    json_t *json = NULL;
    WEIR_TRY(weir_json_load(path, WEIR_RUN_FORMAT, &json, err));
    *format = weir_json_int_at(json, "format");
    json_decref(json);
    return WEIR_OK;
}

static weir_status format_of_checkpoint(const char *path, int *format, weir_error *err) {
    weir_checkpoint checkpoint;
    weir_status status = weir_checkpoint_open(&checkpoint, path, err);
    if (status == WEIR_OK) *format = weir_json_int_at(checkpoint.file.notes, "format");
    weir_checkpoint_close(&checkpoint);
    return status;
}

weir_status weir_begun_format(const char *output, const weir_train_options *options, int *format,
                              weir_error *err) {
    static const struct {
        const char *path;
        weir_status (*read)(const char *path, int *format, weir_error *err);
    } places[] = {{"%s/" WEIR_RUN_FILE, format_of_json},
                  {"%s/" WEIR_STUDY_FILE, format_of_json},
                  {"%s.partial/" WEIR_STUDY_FILE, format_of_json},
                  {"%s.partial/" WEIR_CHECKPOINT_FILE, format_of_checkpoint}};
    *format = WEIR_RUN_FORMAT;
    for (int i = 0; output && !options->overwrite && i < WEIR_COUNT(places); i++) {
        weir_path path = weir_path_of(places[i].path, output);
        if (weir_path_exists(path.text)) return places[i].read(path.text, format, err);
    }
    return WEIR_OK;
}
