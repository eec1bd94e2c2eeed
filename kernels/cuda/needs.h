/* Which operations a card fuses, and what a list of them needs of it. The module and the library
 * both hold this code, so a plan for a card that is not there is the plan that the card would get.
 * It needs no toolkit. */
#ifndef WEIR_KERNELS_CUDA_NEEDS_H
#define WEIR_KERNELS_CUDA_NEEDS_H

#include "kernels/backend.h"
#include "kernels/cuda/shapes.h"

/* All that the needs depend on, beside the list. */
typedef struct weir_cuda_costs {
    bool convolves;
    size_t cublas_bytes;             /* Its share of a workspace. */
    size_t node_device_bytes;        /* For each launch in a graph. */
    size_t host_bytes, device_bytes; /* What the driver and libraries hold after the warm-up. */
} weir_cuda_costs;

/* As before the warm-up. `major` is the capability's, and `driver` is as cudaDriverGetVersion's. */
weir_cuda_costs weir_cuda_costs_of(int major, int driver, bool convolves);
/* Estimates, for a card of which nothing is known. */
weir_cuda_costs weir_cuda_costs_assumed(bool convolves);
/* A generous estimate, for a card that can run this many threads. */
size_t weir_cuda_context_bytes(size_t threads);

weir_fusion weir_cuda_fuse(weir_backend *self, weir_op *group, int count, const weir_op *next);
weir_backend_needs weir_cuda_needs(const weir_cuda_costs *costs, const weir_op_list *list);

/* The most images that go through cuDNN at a time, in the workspace that their list needs. */
int weir_cuda_images_at_once(const weir_cuda_costs *costs, const weir_conv_args *args,
                             size_t workspace_bytes);
/* What a copy of this many floats takes of the workspace. */
size_t weir_cuda_copy_bytes(size_t floats);

#endif
