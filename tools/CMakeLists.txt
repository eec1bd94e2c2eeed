# All but main, since a pip install also runs the command inside Python.
add_library(weir_tools STATIC
  arguments.c
  describe.c
  devices.c
  eval.c
  explain.c
  export.c
  generate.c
  ingest.c
  inspect.c
  plan.c
  predict.c
  print.c
  progress.c
  report.c
  run.c
  sbatch.c
  sweep.c
  train.c)
target_include_directories(weir_tools PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(weir_tools PUBLIC weir PRIVATE PkgConfig::jansson m)

add_executable(weir_command main.c)
target_link_libraries(weir_command PRIVATE weir_tools)
file(RELATIVE_PATH library_from_program "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(weir_command PROPERTIES
  OUTPUT_NAME weir INSTALL_RPATH "$ORIGIN/${library_from_program}" INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS weir_command COMPONENT runtime)

# The command prints these from its own tables of flags.
function(weir_generate kind name destination)
  set(file "${CMAKE_CURRENT_BINARY_DIR}/${kind}/${name}")
  file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/${kind}")
  add_custom_command(OUTPUT "${file}" COMMAND weir_command generate ${kind} > "${file}"
    DEPENDS weir_command weir VERBATIM)
  add_custom_target(weir_${kind} ALL DEPENDS "${file}")
  install(FILES "${file}" DESTINATION "${destination}" COMPONENT manual)
endfunction()
weir_generate(man weir.1 "${CMAKE_INSTALL_MANDIR}/man1")
weir_generate(bash weir "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
weir_generate(zsh _weir "${CMAKE_INSTALL_DATADIR}/zsh/site-functions")
