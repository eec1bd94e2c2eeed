/* What `weir devices` lists. */
#ifndef WEIR_KERNELS_INVENTORY_H
#define WEIR_KERNELS_INVENTORY_H

#include "base/json.h"

/* The CPU, each card, and why CUDA is unavailable if it is. NULL if memory runs out. */
json_t *weir_devices_describe(void);

#endif
