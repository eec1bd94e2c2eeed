cmake_minimum_required(VERSION 3.21)
project(weir VERSION 0.1.0 DESCRIPTION "A training pipeline whose memory stays level"
        LANGUAGES C CXX)

option(WEIR_TESTS "Build the tests" OFF)
option(WEIR_WERROR "Treat warnings as errors" OFF)
set(WEIR_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(WEIR_SANITIZE_AVX "Also sanitize the AVX builds of the vector code, not only the portable one" ON)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(GNUInstallDirs)
include(Compiler)
include(Dependencies)

add_subdirectory(base)
add_subdirectory(store)
add_subdirectory(ingest)
add_subdirectory(kernels)
add_subdirectory(pipeline)
add_subdirectory(api)
add_subdirectory(tools)
include(Package)

# A sanitized library cannot be loaded into a Python that is not.
if(SKBUILD OR (WEIR_TESTS AND NOT WEIR_SANITIZE))
  add_subdirectory(python)
endif()

if(WEIR_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
