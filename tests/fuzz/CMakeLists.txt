add_library(fuzz_targets OBJECT
  columns.c keras.c keras_file.c mutate.c photos.c rig.c series.c shard.c sources.c spec.c
  weights.c)
target_link_libraries(fuzz_targets PUBLIC weir_ingest weir_pipeline PkgConfig::zstd PkgConfig::cmocka)

# These programs hold the library themselves, so they look for its modules beside them.
if(TARGET weir_libarchive)
  target_sources(fuzz_targets PRIVATE archive.c)
  target_compile_definitions(fuzz_targets PUBLIC FUZZ_ARCHIVES)
  add_dependencies(fuzz_targets weir_libarchive)
  file(MAKE_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  file(CREATE_LINK "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/weir_libarchive.so"
    "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/weir_libarchive.so" SYMBOLIC)
endif()

weir_add_test(fuzz SOURCES test_fuzz.c LIBRARIES fuzz_targets)

if(WEIR_SANITIZE MATCHES "fuzzer")
  add_executable(fuzz libfuzzer.c)
  target_link_libraries(fuzz PRIVATE fuzz_targets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
