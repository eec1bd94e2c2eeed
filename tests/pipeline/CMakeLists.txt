weir_add_test(feed SOURCES test_feed.c LIBRARIES weir_pipeline)
weir_add_test(buffers SOURCES test_buffers.c LIBRARIES weir_pipeline)
weir_add_test(lowering SOURCES test_lowering.c LIBRARIES weir_kernel_cases)
weir_add_test(roc SOURCES test_roc.c LIBRARIES weir_pipeline)
weir_add_test(library SOURCES test_library.c LIBRARIES weir)
weir_add_test(keras_calls SOURCES test_keras_calls.c LIBRARIES weir m)

add_executable(print_timeline print_timeline.c)
target_link_libraries(print_timeline PRIVATE weir_pipeline weir_ingest)
