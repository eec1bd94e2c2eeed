file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.c *.cpp)
list(FILTER sources EXCLUDE REGEX "^modules/")
add_library(weir_ingest STATIC ${sources})
target_include_directories(weir_ingest SYSTEM PRIVATE "${FAST_FLOAT_INCLUDE_DIR}")
target_link_libraries(weir_ingest PUBLIC weir_store weir_base
  PRIVATE PkgConfig::zstd ZLIB::ZLIB Iconv::Iconv PkgConfig::utf8proc)
target_link_libraries(weir_ingest
  PRIVATE JPEG::JPEG PNG::PNG TIFF::TIFF GIF::GIF PkgConfig::webp PkgConfig::exif)
target_compile_options(weir_ingest PRIVATE -fopenmp-simd)

# Libraries for rare formats stay in modules, which are loaded only when such a file is met.
file(GLOB modules CONFIGURE_DEPENDS modules/*.cmake)
foreach(module ${modules})
  include("${module}")
endforeach()
