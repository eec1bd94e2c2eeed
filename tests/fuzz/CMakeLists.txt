add_library(fuzz_targets OBJECT mutate.c rig.c shard.c sources.c spec.c weights.c)
target_link_libraries(fuzz_targets PUBLIC weir_ingest weir_pipeline PkgConfig::zstd PkgConfig::cmocka)

weir_add_test(fuzz SOURCES test_fuzz.c LIBRARIES fuzz_targets)

if(WEIR_SANITIZE MATCHES "fuzzer")
  add_executable(fuzz libfuzzer.c)
  target_link_libraries(fuzz PRIVATE fuzz_targets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
