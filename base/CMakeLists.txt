add_library(weir_base STATIC
  arena.c
  calendar.c
  cgroup.c
  context.c
  csv.c
  detour.c
  dictionary.c
  error.c
  file.c
  fork.c
  host.c
  json.c
  lease.c
  module.c
  name_index.c
  option.c
  output.c
  output_files.c
  pool.c
  random.c
  resample.c
  sketch.c
  sorter.c
  spill.c
  text.c)
target_include_directories(weir_base PUBLIC "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(weir_base PUBLIC Threads::Threads PkgConfig::jansson PkgConfig::xxhash m ${CMAKE_DL_LIBS})
set_source_files_properties(module.c PROPERTIES COMPILE_DEFINITIONS WEIR_RELEASE="${PROJECT_VERSION}")

# GCC and clang have no macro in common for this.
if(WEIR_SANITIZE MATCHES "address")
  set_source_files_properties(arena.c PROPERTIES COMPILE_DEFINITIONS WEIR_ADDRESS_SANITIZER)
endif()

# A module that weir_module_load finds, from the sources that follow its name.
function(weir_add_module name)
  add_library(${name} MODULE ${ARGN})
  target_compile_definitions(${name} PRIVATE WEIR_RELEASE="${PROJECT_VERSION}")
  target_link_libraries(${name} PRIVATE weir_base)
  target_link_options(${name} PRIVATE "LINKER:--as-needed,--exclude-libs,ALL")
  set_target_properties(${name} PROPERTIES PREFIX "" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${name} LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT runtime)
  set_property(GLOBAL APPEND PROPERTY weir_modules ${name})
endfunction()
