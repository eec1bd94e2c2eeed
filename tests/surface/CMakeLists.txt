weir_add_test(interface SOURCES test_interface.c LIBRARIES weir)
