#include <string.h>

#include "api/api.h"
#include "base/context.h"
#include "ingest/ingest.h"
#include "pipeline/options.h"

/* A kind from a later header has no options here. */
static const weir_option_table *table_of(const weir_options *options) {
    static const weir_option_table none = {0};
    static const weir_option_table *const tables[] = {
        [WEIR_OPTIONS_CONTEXT] = &weir_context_table, [WEIR_OPTIONS_SOURCE] = &weir_source_table,
        [WEIR_OPTIONS_INGEST] = &weir_ingest_table,   [WEIR_OPTIONS_TRAIN] = &weir_train_table,
        [WEIR_OPTIONS_PREDICT] = &weir_predict_table, [WEIR_OPTIONS_SWEEP] = &weir_sweep_table,
        [WEIR_OPTIONS_LOADER] = &weir_loader_table,
    };
    return options->kind < (uint32_t)WEIR_COUNT(tables) ? tables[options->kind] : &none;
}

void weir_options_init(weir_options *options, weir_options_kind kind, size_t size_bytes) {
    memset(options, 0, size_bytes);
    *options = (weir_options){.kind = kind, .size_bytes = (uint32_t)size_bytes};
    weir_option_table_preset(table_of(options), options);
}

weir_status weir_options_set(weir_options *options, const char *name, const char *value,
                             weir_error *err) {
    return weir_option_table_set(table_of(options), options, name, value, err);
}

const weir_option_info *weir_options_at(const weir_options *options, int index) {
    const weir_option_table *table = table_of(options);
    for (int i = 0; i < table->count; i++)
        if (table->rows[i].at < options->size_bytes && index-- == 0) return &table->rows[i].info;
    return NULL;
}

weir_status weir_options_adopt(weir_options *defaults, const void *given, weir_error *err) {
    if (!given) return WEIR_OK;
    const weir_options *header = given;
    if (header->kind != defaults->kind || header->size_bytes < sizeof *header)
        return weir_fail(err, WEIR_ERR_USAGE, "options must start from their weir_*_defaults()");
    if (header->size_bytes > defaults->size_bytes)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "this program was built for a later libweir than %s; upgrade the library",
                         weir_version());
    memcpy(defaults + 1, header + 1, header->size_bytes - sizeof *header);
    return weir_option_table_check(table_of(defaults), defaults, err);
}
