#include "kernels/cuda/imagined.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "kernels/cuda/needs.h"

typedef struct imagined_card {
    weir_backend base;
    weir_cuda_costs costs;
} imagined_card;

static weir_backend_needs needs(weir_backend *self, const weir_op_list *list) {
    return weir_cuda_needs(&((imagined_card *)self)->costs, list);
}

/* Having this call is what gives a back end memory of its own in a plan. */
static weir_status allocate(weir_backend *self, size_t bytes, void **base, weir_error *err) {
    *base = NULL;
    return weir_fail(err, WEIR_ERR_DEVICE, "cannot take %s of %s, which is only imagined",
                     weir_size_text(bytes).text, self->name);
}

static void close_card(weir_backend *self) { free(self); }

weir_status weir_cuda_imagine(weir_backend **backend, int index, size_t memory_bytes,
                              bool convolves, weir_error *err) {
    static const weir_backend_ops ops = {
        .fuse = weir_cuda_fuse, .needs = needs, .allocate = allocate, .close = close_card};
    imagined_card *card = malloc(sizeof *card);
    if (!card) return weir_fail_memory(err);
    *card = (imagined_card){{&ops, .description = "an imagined card", .device_bytes = memory_bytes},
                            weir_cuda_costs_assumed(convolves)};
    snprintf(card->base.name, sizeof card->base.name, "cuda:%d", index);
    *backend = &card->base;
    return WEIR_OK;
}
