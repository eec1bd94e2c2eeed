pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# weir_add_test(NAME SOURCES file... LIBRARIES target...): one cmocka program, test_NAME.
function(weir_add_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(test_${name} ${ARG_SOURCES})
  target_link_libraries(test_${name} PRIVATE ${ARG_LIBRARIES} weir_base PkgConfig::cmocka)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

add_subdirectory(base)
add_subdirectory(store)
add_subdirectory(ingest)
add_subdirectory(kernels)
add_subdirectory(pipeline)
add_subdirectory(faults)
add_subdirectory(cuda)
add_subdirectory(fuzz)
