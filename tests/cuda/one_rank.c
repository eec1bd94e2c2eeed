/* Sums over a group of one card through NCCL, which must only apply the factor. */
#include <stdlib.h>

#include "pipeline/device/devices.h"

enum { COUNT = 100003 };

static weir_status sum_alone(weir_backend *card, float *values, weir_error *err) {
    const weir_backend_ops *ops = card->ops;
    weir_invitation invitation;
    void *block = NULL;
    WEIR_TRY(ops->prepare(card, &invitation, err));
    WEIR_TRY(ops->join(card, &invitation, (weir_part){0, 1}, err));
    WEIR_TRY(ops->allocate(card, COUNT * sizeof *values, &block, err));
    WEIR_TRY(ops->write(card, block, values, COUNT * sizeof *values, err));
    WEIR_TRY(ops->sum(card, block, COUNT, 1, err));
    WEIR_TRY(ops->sum(card, block, COUNT, 0.25F, err));
    return ops->read(card, values, block, COUNT * sizeof *values, err);
}

int main(void) {
    static float values[COUNT];
    for (int i = 0; i < COUNT; i++) values[i] = (float)(4 * i);
    weir_error err;
    weir_backend *card = NULL;
    weir_status status = weir_backend_open(&card, &(weir_context){.device = "cuda"}, false, &err);
    if (status == WEIR_OK) status = sum_alone(card, values, &err);
    weir_backend_close(card);
    for (int i = 0; status == WEIR_OK && i < COUNT; i++)
        if (values[i] != (float)i)
            status = weir_fail(&err, WEIR_ERR_DEVICE, "value %d became %g", i, values[i]);
    puts(status == WEIR_OK ? "all values are right" : err.message);
    return status == WEIR_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
