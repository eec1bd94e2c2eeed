# The command's own objects, with another main round theirs and with calls that can be made to fail.
add_executable(weir_faulty calls.c fault.c server.c $<TARGET_OBJECTS:weir_command>)
target_include_directories(weir_faulty PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(weir_faulty PRIVATE $<TARGET_PROPERTY:weir_command,LINK_LIBRARIES>)
target_link_options(weir_faulty PRIVATE -Wl,--wrap=main)
set_target_properties(weir_faulty PROPERTIES ENABLE_EXPORTS ON C_VISIBILITY_PRESET default)

# A sanitizer allocates before it is ready to check anything.
target_compile_options(weir_faulty PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
if(WEIR_SANITIZE MATCHES "address")
  target_compile_definitions(weir_faulty PRIVATE SANITIZER_ALLOCATES)
endif()
