set(WEIR_MPI AUTO CACHE STRING "Build the MPI module: ON, OFF, or AUTO for where MPI is found")
set_property(CACHE WEIR_MPI PROPERTY STRINGS AUTO ON OFF)

if(WEIR_MPI STREQUAL "AUTO")
  find_package(MPI QUIET COMPONENTS C)
elseif(WEIR_MPI)
  find_package(MPI REQUIRED COMPONENTS C)
endif()
if(NOT MPI_C_FOUND) # The target is defined even when nothing was found.
  message(STATUS "Leaving out --distributed, which needs MPI")
  return()
endif()

add_library(weir_mpi MODULE mpi.c)
target_compile_definitions(weir_mpi PRIVATE WEIR_RELEASE="${PROJECT_VERSION}")
target_link_libraries(weir_mpi PRIVATE weir_base MPI::MPI_C)
target_link_options(weir_mpi PRIVATE "LINKER:--as-needed,--exclude-libs,ALL")
set_target_properties(weir_mpi PROPERTIES PREFIX "" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS weir_mpi LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT runtime)
