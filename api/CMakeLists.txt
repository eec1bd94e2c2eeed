add_library(weir SHARED
  dataset.c
  destination.c
  ingest.c
  keras.c
  options.c
  predict.c
  run.c
  summary.c
  train.c)
target_compile_definitions(weir PRIVATE WEIR_VERSION="${PROJECT_VERSION}")
target_include_directories(weir PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(weir PRIVATE weir_ingest weir_pipeline)
# Raise SOVERSION in a release that changes a size, an offset or a value in weir.h.
set_target_properties(weir PROPERTIES
  SOVERSION 1 PUBLIC_HEADER "${PROJECT_SOURCE_DIR}/include/weir.h"
  INSTALL_RPATH_USE_LINK_PATH ON LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/weir.map")
target_link_options(weir PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/weir.map")
add_library(weir::weir ALIAS weir)
get_property(modules GLOBAL PROPERTY weir_modules)
if(modules)
  add_dependencies(weir ${modules})
endif()

install(TARGETS weir EXPORT weir
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
  PUBLIC_HEADER COMPONENT development)
