add_library(weir_cpu STATIC cpu.c onednn.c team.c)
target_link_libraries(weir_cpu PUBLIC weir_op PRIVATE dnnl OpenMP::OpenMP_C)

file(GLOB vector_sources CONFIGURE_DEPENDS vector/*.c)

# Compiles vector/ for one instruction set. No other object gets these flags.
function(weir_add_vector_code isa)
  add_library(weir_cpu_${isa} OBJECT ${vector_sources})
  string(TOUPPER "${isa}" name)
  target_compile_definitions(weir_cpu_${isa} PRIVATE WEIR_VECTOR_${name})
  target_compile_options(weir_cpu_${isa} PRIVATE -ffp-contract=fast -fno-math-errno ${ARGN})
  if(WEIR_SANITIZE AND NOT WEIR_SANITIZE_AVX AND isa MATCHES "^avx")
    target_compile_options(weir_cpu_${isa} PRIVATE -O2 -g0 -fno-sanitize=all)
  endif()
  target_link_libraries(weir_cpu_${isa} PRIVATE weir_base)
  target_sources(weir_cpu PRIVATE $<TARGET_OBJECTS:weir_cpu_${isa}>)
endfunction()

weir_add_vector_code(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  weir_add_vector_code(avx2 -mavx2 -mfma)
  weir_add_vector_code(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
endif()

# clang takes minutes to instrument these unrolled loops.
if(WEIR_SANITIZE MATCHES "fuzzer")
  set_source_files_properties(vector/tile.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()
