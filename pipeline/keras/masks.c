/* Keras' masks, which say what steps of a sequence are padding. See call.h. */
#include <fnmatch.h>

#include "pipeline/keras/classes.h"

typedef struct key {
    char text[16];
} key;

static key key_of(int tensor) {
    key made;
    snprintf(made.text, sizeof made.text, "%d", tensor);
    return made;
}

int weir_call_mask(const weir_call *call, int tensor) {
    const json_t *mask = json_object_get(call->importer->masks, key_of(tensor).text);
    return mask ? (int)json_integer_value(mask) : WEIR_NO_TENSOR;
}

int weir_call_set_mask(weir_call *call, int tensor, int mask) {
    const bool has_mask = weir_call_mask(call, tensor) != WEIR_NO_TENSOR;
    if (!has_mask && mask == WEIR_NO_TENSOR) return tensor;
    if (has_mask || tensor < call->first_tensor) tensor = weir_call_unary(call, tensor, "identity");
    if (tensor != WEIR_NO_TENSOR && mask != WEIR_NO_TENSOR)
        call->importer->out_of_memory |=
            json_object_set_new(call->importer->masks, key_of(tensor).text, json_integer(mask)) !=
            0;
    return tensor;
}

int weir_call_given_mask(weir_call *call) {
    return call->inputs.count > 1 ? weir_call_truth(call, call->inputs.items[1])
                                  : weir_call_mask(call, call->inputs.items[0]);
}

int weir_call_mask_beside(weir_call *call, int x, int mask) {
    const weir_shape steps = weir_call_shape(call, mask);
    if (x == WEIR_NO_TENSOR || mask == WEIR_NO_TENSOR) return WEIR_NO_TENSOR;
    if (steps.rank + 1 != weir_call_shape(call, x).rank)
        return weir_call_refuse(call, "its mask must have one axis less than its input");
    return weir_call_reshape(call, mask, weir_shape_with(steps, steps.rank, 1));
}

int weir_call_zero_masked(weir_call *call, int x, int mask) {
    return weir_call_binary(call, x, weir_call_mask_beside(call, x, mask), "mask");
}

weir_mask_rule weir_call_mask_rule(const weir_call *call) {
    const int release = call->importer->request->release;
    return release < 300 ? WEIR_MASKS_INTERSECT : release < 304 ? WEIR_MASKS_END : WEIR_MASKS_UNITE;
}

int weir_call_merge_masks(weir_call *call, const weir_tensors *masks) {
    const bool unites = weir_call_mask_rule(call) == WEIR_MASKS_UNITE;
    for (int i = 0; !unites && i < masks->count; i++)
        call->importer->result->passes_masks |= masks->items[i] != WEIR_NO_TENSOR;
    if (weir_call_mask_rule(call) == WEIR_MASKS_END) return WEIR_NO_TENSOR;
    for (int i = 0; unites && i < masks->count; i++)
        if (masks->items[i] == WEIR_NO_TENSOR) return WEIR_NO_TENSOR;
    int merged = WEIR_NO_TENSOR;
    for (int i = 0; i < masks->count; i++) {
        const int mask = masks->items[i];
        if (merged == WEIR_NO_TENSOR) merged = mask;
        if (mask == WEIR_NO_TENSOR || mask == merged) continue;
        if (weir_call_shape(call, mask).rank != weir_call_shape(call, merged).rank)
            return weir_call_refuse(
                call,
                "its inputs' masks differ in rank, so broadcasting would mix the rows of a batch");
        merged = weir_call_binary(call, merged, mask, unites ? "maximum" : "minimum");
    }
    return merged;
}

void weir_call_forget_mask(weir_call *call, int tensor) {
    json_object_del(call->importer->masks, key_of(tensor).text);
}

int weir_call_truth(weir_call *call, int x) {
    const int is_zero =
        weir_call_binary(call, x, weir_call_filled(call, (weir_shape){0}, 0), "equal");
    return weir_call_affine(call, is_zero, -1, 1);
}

/* Three classes do only from Keras 3 on. */
static bool keeps_mask_by_default(const weir_call *call) {
    return call->row->keeps_mask &&
           (call->importer->request->release >= 300 ||
            fnmatch("@(Identity|Rescaling|Normalization)", call->row->name, FNM_EXTMATCH) != 0);
}

/* A program may set a layer's `supports_masking`, which weir.keras reports as "keeps_mask". */
void weir_call_pass_masks(weir_call *call) {
    const int mask = weir_call_mask(call, call->inputs.items[0]);
    const bool by_default = keeps_mask_by_default(call),
               keeps = weir_call_flag(call, "keeps_mask", by_default);
    call->importer->result->passes_masks |=
        by_default != call->row->keeps_mask && mask != WEIR_NO_TENSOR;
    for (int i = 0; i < call->outputs.count; i++) {
        int *y = &call->outputs.items[i];
        if (!keeps && *y < call->first_tensor)
            *y = weir_call_set_mask(call, *y, WEIR_NO_TENSOR);
        else if (keeps && i == 0 && weir_call_mask(call, *y) == WEIR_NO_TENSOR)
            *y = weir_call_set_mask(call, *y, mask);
    }
}
