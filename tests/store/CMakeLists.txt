add_library(store_sample STATIC sample.c)
target_link_libraries(store_sample PUBLIC weir_store PkgConfig::cmocka)

foreach(part codec damage dataset flusher mapping)
  weir_add_test(store_${part} SOURCES test_${part}.c LIBRARIES store_sample)
endforeach()

add_executable(store_write_images write_images.c)
target_link_libraries(store_write_images PRIVATE store_sample)
