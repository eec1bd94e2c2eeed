#include "store/selection.h"

#include <stdlib.h>
#include <string.h>

#include "base/name_index.h"

typedef struct chooser {
    weir_selection *selection;
    const char *flag;
    const weir_column_names *among;
    weir_name_index index;
    bool *taken; /* (among->count) */
} chooser;

static int column_numbered(const weir_column_names *among, const char *text) {
    long number = text[strspn(text, "0123456789")] ? 0 : strtol(text, NULL, 10);
    return number >= 1 && number <= among->count ? (int)number - 1 : -1;
}

weir_status weir_column_refuse(const weir_column_names *among, const char *name, weir_error *err) {
    char known[512] = "";
    size_t used = 0;
    for (int i = 0; i < among->count && used < sizeof known; i++)
        used += snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", among->names[i]);
    return weir_fail(err, WEIR_ERR_INPUT, "%s has no column '%s'; it has %s%s%s", among->owner,
                     name, among->count ? known : "none", used < sizeof known ? "" : "...",
                     among->hint ? among->hint : "");
}

static weir_status add(chooser *self, const char *name, weir_error *err) {
    int column = weir_name_index_find(&self->index, name);
    if (column < 0) column = column_numbered(self->among, name);
    if (column < 0) {
        weir_status status = weir_column_refuse(self->among, name, err);
        weir_error_prefix(err, "--%s: ", self->flag);
        return status;
    }
    if (!self->taken[column]) self->selection->columns[self->selection->count++] = column;
    self->taken[column] = true;
    return WEIR_OK;
}

/* Copies up to the next bare comma into `name`. Returns what follows the comma, or NULL. */
static const char *take_name(const char *value, char *name) {
    for (; *value && *value != ','; value++) {
        if (value[0] == '\\' && (value[1] == ',' || value[1] == ':')) value++;
        *name++ = *value;
    }
    *name = '\0';
    return *value ? value + 1 : NULL;
}

static weir_status add_all(chooser *self, const char *value, weir_error *err) {
    if (weir_name_index_find(&self->index, value) >= 0) return add(self, value, err);
    char *name = strdup(value);
    weir_status status = name ? WEIR_OK : weir_fail_memory(err);
    while (status == WEIR_OK && value) {
        value = take_name(value, name);
        status = add(self, name, err);
    }
    free(name);
    return status;
}

weir_status weir_selection_parse(weir_selection *selection, const weir_list *values,
                                 const char *flag, const weir_column_names *among,
                                 weir_error *err) {
    *selection = (weir_selection){.columns = calloc((size_t)among->count + 1, sizeof(int))};
    if (!selection->columns) return weir_fail_memory(err);
    if (!values || values->count == 0) return WEIR_OK;
    chooser self = {selection, flag, among,
                    .taken = calloc((size_t)among->count + 1, sizeof(bool))};
    weir_status status = self.taken ? weir_name_index_init(&self.index, among->names, among->count,
                                                           sizeof *among->names, err)
                                    : weir_fail_memory(err);
    for (int i = 0; status == WEIR_OK && i < values->count; i++)
        status = add_all(&self, values->items[i], err);
    weir_name_index_free(&self.index);
    free(self.taken);
    return status;
}
