# The modules' sources, which the tests also build against their double of CUDA.
add_library(weir_cuda_sources INTERFACE)
file(GLOB kernels CONFIGURE_DEPENDS *.cu)
target_sources(weir_cuda_sources INTERFACE
  backend.c card.c convolution.c group.c module.c program.c ${kernels})
target_link_libraries(weir_cuda_sources INTERFACE weir_cuda_needs weir_base ${CMAKE_DL_LIBS})

add_library(weir_cudnn_sources INTERFACE)
target_sources(weir_cudnn_sources INTERFACE dnn.c)
target_link_libraries(weir_cudnn_sources INTERFACE weir_base)

add_library(weir_nccl_sources INTERFACE)
target_sources(weir_nccl_sources INTERFACE nccl_module.c)
target_link_libraries(weir_nccl_sources INTERFACE weir_base)

foreach(sources weir_cuda_sources weir_cudnn_sources weir_nccl_sources)
  target_compile_definitions(${sources} INTERFACE WEIR_RELEASE="${PROJECT_VERSION}")
  target_link_options(${sources} INTERFACE "LINKER:--as-needed,--exclude-libs,ALL")
endforeach()

include(Cuda)
if(NOT WEIR_HAS_CUDA)
  return()
endif()

add_library(weir_cuda MODULE)
target_link_libraries(weir_cuda PRIVATE weir_cuda_sources CUDA::cublas)
target_link_options(weir_cuda PRIVATE "LINKER:--no-undefined")
target_compile_options(weir_cuda PRIVATE
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${WEIR_WERROR}>>:-Werror=all-warnings>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-lineinfo;-Wno-deprecated-gpu-targets>")
# CMake leaves the toolkit off the run-time path, though few machines have it there already.
get_target_property(cublas_file CUDA::cublas IMPORTED_LOCATION)
get_filename_component(cublas_folder "${cublas_file}" DIRECTORY)
set_target_properties(weir_cuda PROPERTIES
  PREFIX ""
  CUDA_STANDARD 17
  CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "${cublas_folder}")
install(TARGETS weir_cuda LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT runtime)

foreach(library cudnn nccl)
  if(NOT TARGET CUDA::${library})
    continue()
  endif()
  add_library(weir_${library} MODULE)
  target_link_libraries(weir_${library} PRIVATE weir_${library}_sources CUDA::${library})
  target_link_options(weir_${library} PRIVATE "LINKER:--no-undefined")
  get_target_property(file CUDA::${library} IMPORTED_LOCATION)
  get_filename_component(folder "${file}" DIRECTORY)
  set_target_properties(weir_${library} PROPERTIES
    PREFIX "" BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${folder};${cublas_folder}")
  install(TARGETS weir_${library} LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT runtime)
endforeach()
