#include "kernels/cpu/vector/kernels.h"

#define ROW(KIND, name, first) PLAN(name),

const weir_cpu_kernels PER_ISA(weir_kernels) = {{WEIR_OPS(ROW)}};
