#include "ingest/provenance.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/file.h"
#include "ingest/content.h"
#include "ingest/image/image.h"
#include "ingest/table/columnar.h"
#include "store/format.h"

static json_t *list_json(const weir_list *list) {
    return weir_json_texts(list->items, list->count);
}

static json_t *value_json(const weir_option *row, const weir_options *options) {
    const void *field = (const char *)options + row->at;
    switch (row->type) {
    case WEIR_OPTION_SWITCH: return json_boolean(*(const bool *)field);
    case WEIR_OPTION_TEXT: return weir_json_text(*(const char *const *)field);
    case WEIR_OPTION_LIST: return list_json(field);
    case WEIR_OPTION_CHOICE:
    case WEIR_OPTION_INT: return json_integer(*(const int *)field);
    case WEIR_OPTION_REAL: return weir_json_text(weir_double_text(*(const double *)field).text);
    default: return json_integer(*(const int64_t *)field);
    }
}

static void put_given(json_t **settings, const weir_option_table *table,
                      const weir_options *options, weir_options *defaults) {
    weir_option_table_preset(table, defaults);
    for (const weir_option *row = table->rows; row < table->rows + table->count; row++) {
        json_t *value = value_json(row, options), *preset = value_json(row, defaults);
        if (!json_equal(value, preset))
            weir_json_put(settings, row->info.name, preset ? json_incref(value) : NULL);
        json_decref(value);
        json_decref(preset);
    }
}

static json_t *schema_checksum(const weir_schema *schema) {
    json_t *json = weir_schema_to_json(schema);
    char *text = json ? weir_json_dump(json, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    json_t *checksum = text ? weir_json_checksum(XXH3_64bits(text, strlen(text))) : NULL;
    free(text);
    json_decref(json);
    return checksum;
}

static json_t *settings_of(const weir_ingest_job *job) {
    weir_source_options reading_defaults = {0};
    weir_ingest_options ingest_defaults = {0};
    json_t *settings = json_object();
    put_given(&settings, &weir_source_table, &job->reading->header, &reading_defaults.header);
    put_given(&settings, &weir_ingest_table, &job->options->header, &ingest_defaults.header);
    json_object_del(settings, "overwrite");
    json_object_del(settings, "append");
    /* What these name matters, and not what it is called. */
    if (job->reading->labels) weir_json_put(&settings, "labels", json_true());
    if (job->reading->masks) weir_json_put(&settings, "masks", json_true());
    if (job->like && !job->options->append)
        weir_json_put(&settings, "like", schema_checksum(job->like));
    return settings;
}

json_t *weir_provenance_of(const weir_ingest_job *job, const weir_input *inputs, int input_count) {
    json_t *sources = json_array();
    for (int i = 0; i < input_count; i++) {
        json_t *source = json_object();
        weir_json_put(&source, "path", weir_json_text(inputs[i].path));
        weir_json_put(&source, "bytes", json_integer(inputs[i].size_bytes));
        weir_json_put(&source, "checksum", weir_json_checksum(inputs[i].checksum));
        if (i == 0) weir_json_put(&source, "settings", settings_of(job));
        weir_json_push(&sources, source);
    }
    return sources;
}

/* A key of `some` whose value `others` does not share, or NULL. */
static const char *first_difference(json_t *some, const json_t *others) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (some, key, value) {
        if (!json_equal(value, json_object_get(others, key))) return key;
    }
    return NULL;
}

static weir_status check_settings(const weir_ingest_job *job, json_t *then, weir_error *err) {
    json_t *now = settings_of(job);
    if (!now) return weir_fail_memory(err);
    const char *flag = first_difference(now, then);
    if (!flag) flag = first_difference(then, now);
    weir_status status =
        flag ? weir_fail(err, WEIR_ERR_EXISTS, "it was made with another --%s", flag) : WEIR_OK;
    json_decref(now);
    return status;
}

static weir_status drain(weir_input *input, const weir_context *context, weir_error *err) {
    if (input->is_columnar) return weir_columns_drain(input, err);
    if (weir_image_recognise(input)) return weir_image_fingerprint(input, context, err);
    return weir_input_drain(input, err);
}

/* Some of a manifest's sources, to look inputs up in. */
typedef struct catalogue {
    weir_dictionary sizes, checksums; /* Each in hexadecimal. */
} catalogue;

static weir_phrase key_of(uint64_t number) { return weir_phrase_of("%" PRIx64, number); }

static weir_status enter(weir_dictionary *numbers, uint64_t number, weir_error *err) {
    weir_phrase key = key_of(number);
    return weir_dictionary_add(numbers, key.text, strlen(key.text), NULL, err);
}

static bool has(const weir_dictionary *numbers, uint64_t number) {
    weir_phrase key = key_of(number);
    return weir_dictionary_find(numbers, key.text, strlen(key.text)) >= 0;
}

/* Of entries [first, end) of `sources`. Free it even after a failure. */
static weir_status catalogue_init(catalogue *known, const json_t *sources, size_t first, size_t end,
                                  weir_error *err) {
    *known = (catalogue){0};
    for (size_t i = first; i < end; i++) {
        const json_t *source = json_array_get(sources, i);
        uint64_t checksum = 0;
        weir_json_checksum_value(json_object_get(source, "checksum"), &checksum);
        WEIR_TRY(enter(&known->checksums, checksum, err));
        WEIR_TRY(enter(&known->sizes, json_integer_value(json_object_get(source, "bytes")), err));
    }
    return WEIR_OK;
}

static void catalogue_free(catalogue *known) {
    weir_dictionary_free(&known->sizes);
    weir_dictionary_free(&known->checksums);
}

/* An input is read only if its size is known, or cannot be told before. */
static weir_status find_source(weir_input *input, const catalogue *known,
                               const weir_context *context, bool *found, weir_error *err) {
    WEIR_TRY(weir_input_start(input, err));
    *found = input->is_columnar || input->size_bytes == 0 || has(&known->sizes, input->size_bytes);
    if (*found) WEIR_TRY(drain(input, context, err));
    *found = *found && has(&known->checksums, input->checksum);
    weir_input_rest(input);
    return WEIR_OK;
}

static weir_status check_sources(const weir_ingest_job *job, weir_input *inputs, int input_count,
                                 const json_t *then, weir_error *err) {
    WEIR_TRY(check_settings(job, json_object_get(json_array_get(then, 0), "settings"), err));
    if (json_array_size(then) != (size_t)input_count)
        return weir_fail(err, WEIR_ERR_EXISTS, "it was made from other sources");
    for (int i = 0; i < input_count; i++) {
        bool same = false;
        catalogue known;
        weir_status status = catalogue_init(&known, then, i, i + 1, err);
        if (status == WEIR_OK) status = find_source(&inputs[i], &known, job->context, &same, err);
        catalogue_free(&known);
        WEIR_TRY(status);
        if (!same)
            return weir_fail(err, WEIR_ERR_EXISTS, "%s is not what it was made from",
                             inputs[i].name);
    }
    return WEIR_OK;
}

weir_status weir_provenance_check(const weir_ingest_job *job, weir_input *inputs, int input_count,
                                  weir_error *err) {
    weir_path path = weir_path_of("%s/%s", job->output, WEIR_MANIFEST_FILE);
    json_t *manifest = NULL;
    WEIR_TRY(weir_json_load(path.text, WEIR_DATASET_FORMAT, &manifest, err));
    weir_status status =
        check_sources(job, inputs, input_count, json_object_get(manifest, "sources"), err);
    json_decref(manifest);
    if (status != WEIR_ERR_EXISTS) return status;
    weir_error cause = *err;
    return weir_fail(err, WEIR_ERR_EXISTS,
                     "%s already holds a dataset, and %s; add --overwrite to replace it or "
                     "--append to add to it, or choose another -o",
                     job->output, cause.message);
}

weir_status weir_provenance_find(const weir_ingest_job *job, weir_input *inputs, int input_count,
                                 const json_t *sources, bool *repeated, weir_error *err) {
    const char *old = NULL, *fresh = NULL;
    catalogue known;
    weir_status status = catalogue_init(&known, sources, 0, json_array_size(sources), err);
    /* New rows may well have the labels of old ones, so those count only after an old source. */
    for (int i = 0; status == WEIR_OK && i < input_count && (i < job->source_count || old); i++) {
        bool found = false;
        status = find_source(&inputs[i], &known, job->context, &found, err);
        if (found && !old) old = inputs[i].name;
        if (!found && !fresh) fresh = inputs[i].name;
    }
    catalogue_free(&known);
    WEIR_TRY(status);
    *repeated = !fresh;
    if (!old || !fresh) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_EXISTS,
                     "%s already holds the rows of %s, though not %s; append only what is new, or "
                     "ingest everything again with --overwrite",
                     job->output, old, fresh);
}
