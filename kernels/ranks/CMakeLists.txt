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

weir_add_module(weir_mpi mpi.c)
target_link_libraries(weir_mpi PRIVATE MPI::MPI_C)
