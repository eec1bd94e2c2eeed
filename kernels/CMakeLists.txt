add_library(weir_op STATIC op.c)
target_link_libraries(weir_op PUBLIC weir_base)

add_subdirectory(cpu)

add_library(weir_cuda_needs STATIC cuda/needs.c)
target_link_libraries(weir_cuda_needs PUBLIC weir_op)

add_library(weir_kernels STATIC cuda/loader.c ranks/ranks.c)
target_compile_definitions(weir_kernels PRIVATE WEIR_RELEASE="${PROJECT_VERSION}")
target_link_libraries(weir_kernels PUBLIC weir_cpu weir_cuda_needs weir_base ${CMAKE_DL_LIBS})

add_subdirectory(cuda)
add_subdirectory(ranks)
