add_subdirectory(cpu)

add_library(weir_probe STATIC probe.c)
target_link_libraries(weir_probe PUBLIC weir_base)

add_library(weir_cuda_needs STATIC cuda/needs.c)
target_link_libraries(weir_cuda_needs PUBLIC weir_base)

add_library(weir_kernels STATIC devices.c inventory.c cuda/imagined.c cuda/loader.c ranks/ranks.c)
target_compile_definitions(weir_kernels PRIVATE WEIR_RELEASE="${PROJECT_VERSION}")
target_link_libraries(weir_kernels PUBLIC weir_cpu weir_cuda_needs weir_probe weir_base ${CMAKE_DL_LIBS})

add_subdirectory(cuda)
add_subdirectory(ranks)
