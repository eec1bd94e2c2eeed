file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(weir_pipeline STATIC ${sources})
target_link_libraries(weir_pipeline PUBLIC weir_store weir_kernels weir_base)
