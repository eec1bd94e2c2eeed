/* A card among those of a distributed training. */
#include "base/arena.h"
#include "base/host.h"
#include "base/module.h"
#include "kernels/cuda/card.h"

/* An estimate, for the connections that NCCL makes when a sum of another size first needs them. */
enum { LATER_BYTES = 128 << 20, WARM_UP_FLOATS = 1 << 20 };

static weir_status load(weir_card *card, weir_error *err) {
    card->nccl = weir_module_load("weir_nccl", RTLD_LOCAL, "training on several GPUs needs NCCL",
                                  WEIR_ERR_DEVICE, err);
    return card->nccl ? weir_card_select(card, err) : WEIR_ERR_DEVICE;
}

weir_status weir_card_prepare(weir_backend *self, weir_invitation *invitation, weir_error *err) {
    weir_card *card = (weir_card *)self;
    size_t resident_bytes = weir_host_resident_bytes();
    WEIR_TRY(load(card, err));
    if (invitation) WEIR_TRY(card->nccl->invite(invitation, err));
    card->costs.host_bytes += weir_size_subtract(weir_host_resident_bytes(), resident_bytes);
    return WEIR_OK;
}

weir_status weir_card_sum(weir_backend *self, float *values, int64_t count, float factor,
                          weir_error *err) {
    const weir_card *card = (weir_card *)self;
    WEIR_TRY(weir_card_select(card, err));
    return card->nccl->sum(card->group, values, count, factor, card->streams[WEIR_QUEUE_COMPUTE],
                           err);
}

/* Ranks connect at their first sum, and not before. */
static weir_status warm_up(weir_card *card, weir_error *err) {
    void *values = NULL;
    weir_status status =
        card->base.ops->allocate(&card->base, WARM_UP_FLOATS * sizeof(float), &values, err);
    if (status == WEIR_OK) status = weir_card_sum(&card->base, values, WARM_UP_FLOATS, 1, err);
    weir_card_empty(card);
    return status;
}

weir_status weir_card_join(weir_backend *self, const weir_invitation *invitation, weir_part rank,
                           weir_error *err) {
    weir_card *card = (weir_card *)self;
    size_t resident_bytes = weir_host_resident_bytes(), free_before = 0, free_after = 0;
    WEIR_TRY(weir_card_free_bytes(card, &free_before, err));
    WEIR_TRY(card->nccl->join(&card->group, invitation, rank, err));
    WEIR_TRY(warm_up(card, err));
    WEIR_TRY(weir_card_free_bytes(card, &free_after, err));
    card->costs.device_bytes += weir_size_subtract(free_before, free_after) + LATER_BYTES;
    card->costs.host_bytes +=
        weir_size_subtract(weir_host_resident_bytes(), resident_bytes) + LATER_BYTES;
    return WEIR_OK;
}
