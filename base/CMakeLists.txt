add_library(weir_base STATIC
  arena.c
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
  name_index.c
  option.c
  output.c
  output_files.c
  pool.c
  random.c
  resample.c
  sketch.c
  text.c)
target_include_directories(weir_base PUBLIC "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(weir_base PUBLIC Threads::Threads PkgConfig::jansson PkgConfig::xxhash m)

# GCC and clang have no macro in common for this.
if(WEIR_SANITIZE MATCHES "address")
  set_source_files_properties(arena.c PROPERTIES COMPILE_DEFINITIONS WEIR_ADDRESS_SANITIZER)
endif()
