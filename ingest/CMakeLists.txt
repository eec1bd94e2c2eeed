add_library(weir_ingest STATIC
  append.c
  archive.c
  budget.c
  ingest.c
  input.c
  options.c
  provenance.c
  sink.c
  source.c
  spelling.c
  array/array.c
  array/element.c
  array/idx.c
  array/labels.c
  array/npy.c
  array/npz.c
  array/range.c
  array/reorder.c
  array/rows.c
  array/store.c
  array/units.c
  image/album.c
  image/codec/bmp.c
  image/codec/exif.c
  image/codec/gif.c
  image/codec/jpeg.c
  image/codec/png.c
  image/codec/tiff.c
  image/codec/webp.c
  image/columns.c
  image/finder.c
  image/folders.c
  image/frame.c
  image/labels.c
  image/listing.c
  image/picture.c
  image/report.c
  image/resize.c
  image/rows.c
  image/store.c
  image/stream.c
  image/survey.c
  image/table.c
  table/absorb.c
  table/block.c
  table/cursor.c
  table/date.c
  table/float.cpp
  table/form.c
  table/identifiers.c
  table/layout.c
  table/number.c
  table/reader.c
  table/report.c
  table/rows.c
  table/scan.c
  table/store.c
  table/table.c
  table/typing.c)
target_include_directories(weir_ingest SYSTEM PRIVATE "${FAST_FLOAT_INCLUDE_DIR}")
target_link_libraries(weir_ingest PUBLIC weir_store weir_base
  PRIVATE PkgConfig::libzip ZLIB::ZLIB Iconv::Iconv PkgConfig::utf8proc)
target_link_libraries(weir_ingest
  PRIVATE JPEG::JPEG PNG::PNG TIFF::TIFF GIF::GIF PkgConfig::webp PkgConfig::exif)
target_compile_options(weir_ingest PRIVATE -fopenmp-simd)
