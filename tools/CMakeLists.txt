add_executable(weir_command
  arguments.c
  describe.c
  devices.c
  eval.c
  export.c
  ingest.c
  inspect.c
  main.c
  plan.c
  predict.c
  print.c
  progress.c
  report.c
  sbatch.c
  sweep.c
  train.c)
target_include_directories(weir_command PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(weir_command PRIVATE weir PkgConfig::jansson m)
file(RELATIVE_PATH library_from_program "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(weir_command PROPERTIES
  OUTPUT_NAME weir INSTALL_RPATH "$ORIGIN/${library_from_program}" INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS weir_command)
