#include "ingest/budget.h"

#include "base/arena.h"
#include "base/text.h"

enum {
    INCIDENTAL_BYTES = 3 << 20, /* Code not yet paged in, zlib, iconv and the stack. */
    ADVICE_MARGIN_BYTES = 2 << 20,
};

weir_budget weir_budget_of(const weir_context *context) {
    size_t held_bytes = context->owns_process ? weir_host_resident_bytes() : 0;
    return (weir_budget){weir_host_budget(context), held_bytes + INCIDENTAL_BYTES};
}

bool weir_budget_admits(const weir_budget *budget, size_t bytes) {
    return weir_size_add(budget->planned_bytes, bytes) <= budget->limit.bytes;
}

weir_status weir_budget_refuse(const weir_budget *budget, weir_error *err) {
    return weir_fail(err, WEIR_ERR_BUDGET,
                     "%s needs %s in all, but %s allows %s; give it --mem %s or more",
                     budget->refused, weir_size_text(budget->peak_bytes).text, budget->limit.origin,
                     weir_size_text(budget->limit.bytes).text,
                     weir_size_flag(weir_size_add(budget->peak_bytes, ADVICE_MARGIN_BYTES)).text);
}

weir_status weir_budget_take(weir_budget *budget, size_t bytes, const char *purpose,
                             weir_error *err) {
    size_t total_bytes = weir_size_add(budget->planned_bytes, bytes);
    budget->peak_bytes = WEIR_MAX(budget->peak_bytes, total_bytes);
    if (total_bytes > budget->limit.bytes) {
        snprintf(budget->refused, sizeof budget->refused, "%s", purpose);
        return weir_budget_refuse(budget, err);
    }
    budget->planned_bytes = total_bytes;
    return WEIR_OK;
}
