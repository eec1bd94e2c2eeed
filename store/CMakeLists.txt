add_library(weir_store STATIC
  append.c
  codec.c
  cursor.c
  dataset.c
  decoder.c
  describe.c
  encoder.c
  flusher.c
  format.c
  manifest.c
  mapping.c
  rows.c
  schema.c
  selection.c
  shard.c
  stage.c
  statistics.c
  verify.c
  writer.c)
target_link_libraries(weir_store PUBLIC weir_base PRIVATE PkgConfig::zstd HDF5::HDF5)

# Lets loops that step over NaN vectorise. It changes no result.
set_source_files_properties(codec.c statistics.c PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
