file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.c)
add_library(weir_store STATIC ${sources})
target_link_libraries(weir_store PUBLIC weir_base HDF5::HDF5 PkgConfig::libzip PRIVATE PkgConfig::zstd)

# Lets loops that step over NaN vectorise. It changes no result.
set_source_files_properties(codec.c statistics.c PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
