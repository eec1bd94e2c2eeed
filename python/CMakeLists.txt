# The extension module. pip installs it beside the package; a build with the tests leaves the whole
# package importable from its python/ folder.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

add_library(weir_python MODULE native/call.c native/keras.c native/loader.c native/module.c
  native/run.c native/stream.c)
target_compile_definitions(weir_python PRIVATE Py_LIMITED_API=0x030A0000)
target_include_directories(weir_python PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(weir_python PRIVATE weir weir_tools Python::Module)
set_target_properties(weir_python PROPERTIES
  OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/weir"
  INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")

if(SKBUILD)
  install(TARGETS weir_python LIBRARY DESTINATION . COMPONENT python)
  install(FILES weir_command.py DESTINATION "${SKBUILD_PLATLIB_DIR}" COMPONENT python)
  # A wheel holds no links, and would hold the library twice.
  set_property(TARGET weir PROPERTY SOVERSION)
  # pip's NVIDIA packages come first, by their layouts for CUDA 13 and 12, and then the system's.
  set(cuda_folders cu13 cublas cudnn nccl)
  list(TRANSFORM cuda_folders REPLACE ".+" "$ORIGIN/../../nvidia/\\0/lib")
  foreach(module weir_cuda weir_cudnn weir_nccl)
    if(TARGET ${module})
      get_target_property(system_folders ${module} INSTALL_RPATH)
      set_property(TARGET ${module} PROPERTY INSTALL_RPATH ${cuda_folders} ${system_folders} /usr/local/cuda/lib64)
    endif()
  endforeach()
else()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" weir/*.py)
  file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/weir/keras")
  foreach(source ${sources})
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${source}" "${CMAKE_CURRENT_BINARY_DIR}/${source}" SYMBOLIC)
  endforeach()
endif()
