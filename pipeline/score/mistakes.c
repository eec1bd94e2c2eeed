#include "pipeline/score/mistakes.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/score/scores.h"

/* Each of these gives a size of NaN for a row that is right. */

static weir_mistake of_class(const weir_link *link, const float *logits, float truth) {
    const int chosen = weir_link_choose_class(link, logits);
    if (isnan(truth) || chosen == (int)truth) return (weir_mistake){.size = NAN};
    const double total = weir_log_sum_exp(logits, link->scaling->classes, -1);
    const double others = weir_log_sum_exp(logits, link->scaling->classes, chosen);
    return (weir_mistake){.size = logits[chosen] - others,
                          .confidence = exp(logits[chosen] - total),
                          .truth = truth,
                          .prediction = chosen};
}

static weir_mistake of_mask(const weir_mistakes *self, const float *logits, const float *truths) {
    int wrong = 0, labelled = 0;
    for (int i = 0; i < self->schema->target_steps; i++, logits += self->link->scaling->classes) {
        if (isnan(truths[i])) continue;
        labelled++;
        wrong += weir_link_choose_class(self->link, logits) != (int)truths[i];
    }
    return (weir_mistake){.size = labelled ? (double)wrong / labelled : NAN};
}

static weir_mistake of_target(const weir_link *link, int target, const float *outputs,
                              float truth) {
    const int at =
        target * weir_quantiles_width(&link->quantiles) + weir_quantiles_point(&link->quantiles);
    const double value = weir_link_value(link, at, outputs[at]);
    if (!weir_link_has_labels(link))
        return (weir_mistake){.size = fabs((double)outputs[at] - truth),
                              .target = target,
                              .truth = weir_standards_undo(&link->scaling->targets, target, truth),
                              .prediction = value};
    const bool has_it = value > weir_link_threshold(link, target);
    return (weir_mistake){.size = isnan(truth) || has_it == (truth > 0) ? NAN
                                                                        : fabs((double)outputs[at]),
                          .confidence = has_it ? value : 1 - value,
                          target,
                          truth,
                          has_it};
}

static weir_mistake measure(const weir_mistakes *self, const float *outputs, const float *targets) {
    if (weir_schema_has_masks(self->schema)) return of_mask(self, outputs, targets);
    if (self->link->scaling->classes > 0) return of_class(self->link, outputs, *targets);
    weir_mistake worst = {.size = NAN};
    for (int i = 0; i < self->schema->target_count; i++) {
        const weir_mistake own = of_target(self->link, i, outputs, targets[i]);
        if (isnan(worst.size) || own.size > worst.size) worst = own;
    }
    return worst;
}

weir_mistake *weir_mistakes_add(weir_mistakes *mistakes, int64_t row, const float *outputs,
                                const float *targets) {
    weir_mistake own = measure(mistakes, outputs, targets), *items = mistakes->items;
    int place = mistakes->count;
    while (place > 0 && own.size > items[place - 1].size) place--;
    if (isnan(own.size) || place == mistakes->capacity) return NULL;
    own.row = row;
    own.slot =
        mistakes->count < mistakes->capacity ? mistakes->count++ : items[mistakes->count - 1].slot;
    memmove(items + place + 1, items + place, (size_t)(mistakes->count - 1 - place) * sizeof own);
    items[place] = own;
    return &items[place];
}

static json_t *tag_text(const weir_schema *schema, int target, bool has_it) {
    return json_sprintf("%s%s", has_it ? "" : "no ", schema->targets[target].name);
}

static void describe(const weir_schema *schema, const json_t *classes, const weir_mistake *own,
                     json_t **json) {
    if (weir_schema_has_masks(schema)) {
        weir_json_put(json, "wrong_share", json_real(own->size));
    } else if (schema->reconstructs) {
        weir_json_put(json, "reconstruction_error", weir_json_number(own->prediction));
    } else if (!weir_schema_has_choices(schema)) {
        weir_json_put(json, "target", weir_json_text(schema->targets[own->target].name));
        weir_json_put(json, "label", weir_json_number(own->truth));
        weir_json_put(json, "prediction", weir_json_number(own->prediction));
    } else {
        const double values[] = {own->truth, own->prediction};
        for (int i = 0; i < WEIR_COUNT(values); i++)
            weir_json_put(json, i == 0 ? "label" : "prediction",
                          schema->has_labels
                              ? tag_text(schema, own->target, values[i] > 0)
                              : json_incref(json_array_get(classes, (size_t)values[i])));
        weir_json_put(json, "confidence", weir_json_number(own->confidence));
    }
}

json_t *weir_mistakes_to_json(const weir_mistakes *mistakes) {
    const weir_schema *schema = mistakes->schema;
    json_t *list = json_array();
    json_t *classes =
        weir_schema_has_row_classes(schema) ? weir_column_sorted_names(schema->targets) : NULL;
    for (const weir_mistake *at = mistakes->items; at < mistakes->items + mistakes->count; at++) {
        json_t *json = json_pack("{sI}", "row", (json_int_t)at->row + 1);
        if (*at->file) weir_json_put(&json, "file", weir_json_text(at->file));
        describe(schema, classes, at, &json);
        weir_json_push(&list, json);
    }
    json_decref(classes);
    return list;
}
