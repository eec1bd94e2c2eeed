#include <string.h>

#include "api/api.h"
#include "base/context.h"
#include "ingest/ingest.h"
#include "pipeline/options.h"

/* NULL for a struct that was never initialised, or that a binding declares wrongly. */
static const weir_option_table *table_of(const weir_options *options) {
    static const weir_option_table *const tables[] = {
        [WEIR_OPTIONS_CONTEXT] = &weir_context_table, [WEIR_OPTIONS_SOURCE] = &weir_source_table,
        [WEIR_OPTIONS_INGEST] = &weir_ingest_table,   [WEIR_OPTIONS_TRAIN] = &weir_train_table,
        [WEIR_OPTIONS_PREDICT] = &weir_predict_table, [WEIR_OPTIONS_SWEEP] = &weir_sweep_table,
        [WEIR_OPTIONS_LOADER] = &weir_loader_table,
    };
    if (options->kind >= (uint32_t)WEIR_COUNT(tables)) return NULL;
    const weir_option_table *table = tables[options->kind];
    return options->size_bytes == table->struct_bytes ? table : NULL;
}

static weir_status refuse_struct(weir_error *err) {
    return weir_fail(err, WEIR_ERR_USAGE,
                     "options must start from their weir_*_defaults(), in the weir.h of libweir %s",
                     weir_version());
}

void weir_options_init(weir_options *options, weir_options_kind kind, size_t size_bytes) {
    memset(options, 0, size_bytes);
    *options = (weir_options){.kind = kind, .size_bytes = (uint32_t)size_bytes};
    const weir_option_table *table = table_of(options);
    if (table) weir_option_table_preset(table, options);
}

weir_status weir_options_set(weir_options *options, const char *name, const char *value,
                             weir_error *err) {
    const weir_option_table *table = table_of(options);
    return table ? weir_option_table_set(table, options, name, value, err) : refuse_struct(err);
}

const weir_option_info *weir_options_at(const weir_options *options, int index) {
    const weir_option_table *table = table_of(options);
    return table && index >= 0 && index < table->count ? &table->rows[index].info : NULL;
}

weir_status weir_options_copy(weir_options *defaults, const void *given, weir_error *err) {
    if (!given) return WEIR_OK;
    const weir_option_table *table = table_of(defaults);
    if (table_of(given) != table) return refuse_struct(err);
    memcpy(defaults, given, table->struct_bytes);
    return weir_option_table_check(table, defaults, err);
}
