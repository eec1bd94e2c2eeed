#include "pipeline/study/command.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/shell.h"
#include "pipeline/options.h"
#include "pipeline/study/trial.h"

/* What the settings would be with no flags but those on which other defaults depend. */
static weir_status plain_settings(const weir_sizing *sizing, const weir_settings *own,
                                  json_t **json, weir_error *err) {
    weir_train_options options = {.header.size_bytes = sizeof options};
    weir_option_table_preset(&weir_train_table, &options.header);
    options.model = "dense";
    options.optimizer = own->options.optimizer;
    options.seed = own->options.seed;
    options.val = own->options.val == 0 ? 0 : options.val;
    weir_settings plain;
    weir_status status = weir_settings_init(&plain, &options, sizing->data, NULL, err);
    if (status == WEIR_OK) *json = weir_settings_to_json(&plain, sizing->data);
    weir_settings_free(&plain);
    return status;
}

static bool is_always_shown(const char *flag) {
    static const char *const flags[] = {"model", "optimizer", "lr", "epochs", "seed"};
    for (int i = 0; i < WEIR_COUNT(flags); i++)
        if (strcmp(flags[i], flag) == 0) return true;
    return false;
}

static void put_command(FILE *stream, const weir_sizing *sizing, const weir_settings *settings,
                        json_t *own, const json_t *plain) {
    const char *dataset = sizing->data->path, *flag = NULL;
    const json_t *value = NULL;
    fputs("weir train", stream);
    weir_shell_put(stream, weir_path_of(*dataset == '-' ? "./%s" : "%s", dataset).text);
    json_object_foreach(own, flag, value) {
        if (json_is_null(value)) continue;
        if (!is_always_shown(flag) && json_equal(value, json_object_get(plain, flag))) continue;
        weir_phrase room;
        fprintf(stream, " --%s", flag);
        if (strcmp(flag, "init") == 0)
            weir_shell_put(stream, settings->options.init);
        else if (!json_is_true(value))
            weir_shell_put(stream, weir_setting_text(value, &room));
    }
    if (settings->options.val_data) {
        fputs(" --val-data", stream);
        weir_shell_put(stream, settings->options.val_data);
    }
    if (!sizing->fuses) fprintf(stream, " --device cpu --threads %d", sizing->threads);
    if (sizing->fuses && sizing->context->precision == WEIR_PRECISION_TF32)
        fputs(" --precision tf32", stream);
    fputs(" -o best-run", stream);
}

weir_status weir_command_for(const weir_sizing *sizing, int trial, int member, json_t **command,
                             weir_error *err) {
    weir_settings settings;
    json_t *own = NULL, *plain = NULL;
    char *text = NULL;
    size_t bytes = 0;
    weir_status status = weir_trial_settings(sizing->space, trial, member, &settings, err);
    if (status == WEIR_OK) status = plain_settings(sizing, &settings, &plain, err);
    if (status == WEIR_OK) own = weir_settings_to_json(&settings, sizing->data);
    errno = 0;
    FILE *stream = own && plain ? open_memstream(&text, &bytes) : NULL;
    if (stream) put_command(stream, sizing, &settings, own, plain);
    *command = stream && fclose(stream) == 0 && text && !weir_errno_shows_no_memory()
                   ? weir_json_text(text)
                   : NULL;
    free(text);
    json_decref(own);
    json_decref(plain);
    weir_settings_free(&settings);
    return status != WEIR_OK || *command ? status : weir_fail_memory(err);
}
