/* The CPU back end. It runs each call before returning, which the asynchronous contract allows. */
#ifndef WEIR_KERNELS_CPU_CPU_H
#define WEIR_KERNELS_CPU_CPU_H

#include "kernels/backend.h"

typedef enum weir_isa { WEIR_ISA_PORTABLE, WEIR_ISA_AVX2, WEIR_ISA_AVX512 } weir_isa;

weir_isa weir_isa_widest(void);
/* The widest that this CPU has, or a narrower one if the environment variable WEIR_ISA names it. */
weir_status weir_cpu_choose_isa(weir_isa *isa, weir_error *err);

weir_status weir_cpu_open(weir_backend **backend, weir_isa isa, int threads, weir_error *err);

#endif
