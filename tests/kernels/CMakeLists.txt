# The cases that every back end must pass; see cases.h.
add_library(weir_kernel_cases STATIC
  cases.c
  cases_arithmetic.c
  cases_attention.c
  cases_large.c
  cases_layers.c
  cases_networks.c
  cases_recurrent.c
  cases_shapes.c
  cases_step.c
  cases_windows.c
  network.c
  reference.c
  reference_recurrent.c
  reference_attention.c
  rig.c
  windows.c)
target_link_libraries(weir_kernel_cases PUBLIC weir_pipeline PkgConfig::cmocka)

# Sanitizers would make the reference, and drawing and comparing values, most of the tests' time.
set_source_files_properties(reference.c reference_attention.c reference_recurrent.c rig.c
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")

add_executable(test_cpu_cases test_cpu_cases.c)
target_link_libraries(test_cpu_cases PRIVATE weir_kernel_cases weir_cpu)
# One thread reaches oneDNN, and three cut the large tasks unevenly.
foreach(isa portable avx2 avx512)
  foreach(threads 1 3)
    add_test(NAME cpu_${isa}_${threads} COMMAND test_cpu_cases ${isa} ${threads})
    set_tests_properties(cpu_${isa}_${threads} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
  endforeach()
endforeach()

weir_add_test(cpu SOURCES test_cpu.c LIBRARIES weir_kernel_cases weir_cpu)
