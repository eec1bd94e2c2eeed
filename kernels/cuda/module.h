/* What the CUDA module offers to the library. It is loaded at run time, because linking cuBLAS
 * costs over 100 MB of resident memory and one install must run on nodes without a GPU. */
#ifndef WEIR_KERNELS_CUDA_MODULE_H
#define WEIR_KERNELS_CUDA_MODULE_H

#include "kernels/backend.h"

typedef struct weir_cuda_card {
    char name[128];
    int major, minor; /* The compute capability. */
    size_t memory_bytes;
    size_t free_bytes; /* 0 if the card is too full, or too exclusively held, to be asked. */
} weir_cuda_card;

typedef struct weir_cuda_request {
    int index;
    weir_precision precision;
    bool convolves;
    /* The process's, from before the driver was loaded: the host's overhead counts from there. */
    size_t resident_bytes, peak_resident_bytes;
    /* Takes a step on the card, in full float32, before its overhead is measured. It may spend the
     * card's one allocation. */
    weir_status (*warm_up)(weir_backend *card, void *state, weir_error *err);
    void *warm_up_state;
} weir_cuda_request;

typedef struct weir_cuda_module {
    /* These two keep their places in every release. */
    const char *release;
    size_t layout;

    weir_status (*count)(int *cards, weir_error *err); /* At least one, or a failure. */
    weir_status (*describe)(int index, weir_cuda_card *card, weir_error *err);
    weir_status (*open)(weir_backend **backend, const weir_cuda_request *request, weir_error *err);
} weir_cuda_module;

/* Tells apart two builds of one release whose shared structs differ in size. */
#define WEIR_CUDA_LAYOUT                                                                           \
    (sizeof(weir_op) | sizeof(weir_step_state) << 12 | sizeof(weir_backend_ops) << 24 |            \
     sizeof(weir_backend) << 36 | (size_t)WEIR_OP_KINDS << 48)

/* The module's one exported symbol. */
extern WEIR_API const weir_cuda_module weir_cuda;

/* In the library. The module stays loaded; a failure's message says why CUDA is unavailable. */
weir_status weir_cuda_load(const weir_cuda_module **module, weir_error *err);

#endif
