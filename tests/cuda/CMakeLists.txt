# The double stays out of lib/, where it could be taken for the real thing.
set(double_folder "${PROJECT_BINARY_DIR}/double")

# It stands for the driver, the runtime, cuBLAS and cuDNN, under the name that the loader probes.
add_library(cuda_double SHARED
  double/cublas.cpp
  double/cudnn.cpp
  double/machine.cpp
  double/memory.cpp
  double/streams.cpp
  double/threads.cpp)
# Sanitizers would make its convolutions most of the tests' time, and it checks their ranges itself.
set_source_files_properties(double/cudnn.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")
target_include_directories(cuda_double PUBLIC double PRIVATE "${PROJECT_SOURCE_DIR}")
set_target_properties(cuda_double PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY "${double_folder}")

# The real modules' sources, kernels included, built against it.
file(GLOB kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu")
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
add_library(weir_cuda_on_double MODULE mutants.c)
target_link_libraries(weir_cuda_on_double PRIVATE weir_cuda_sources cuda_double)
foreach(function cudaStreamCreateWithFlags cudaStreamWaitEvent cudaEventSynchronize cudaMalloc
        cudaFree cublasSgemm cublasSgeam)
  target_link_options(weir_cuda_on_double PRIVATE "LINKER:--wrap=${function}")
endforeach()
set_target_properties(weir_cuda_on_double PROPERTIES
  OUTPUT_NAME weir_cuda PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${double_folder}")
add_library(weir_cudnn_on_double MODULE)
target_link_libraries(weir_cudnn_on_double PRIVATE weir_cudnn_sources cuda_double)
set_target_properties(weir_cudnn_on_double PROPERTIES
  OUTPUT_NAME weir_cudnn PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${double_folder}")
add_dependencies(weir_cuda_on_double weir_cudnn_on_double)

if(TARGET weir_mpi)
  find_package(MPI REQUIRED COMPONENTS C)
  add_library(weir_nccl_on_double MODULE double/nccl.c)
  target_link_libraries(weir_nccl_on_double PRIVATE weir_nccl_sources cuda_double MPI::MPI_C)
  set_target_properties(weir_nccl_on_double PROPERTIES
    OUTPUT_NAME weir_nccl PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${double_folder}")
endif()

weir_add_test(device_cases SOURCES test_device_cases.c LIBRARIES weir_kernel_cases)
add_dependencies(test_device_cases weir_cuda_on_double)
set_tests_properties(device_cases PROPERTIES ENVIRONMENT
  "LD_LIBRARY_PATH=${double_folder}:$ENV{LD_LIBRARY_PATH};WEIR_CUDA_MODULE=${double_folder}/weir_cuda.so;WEIR_TEST_DEVICE=cuda:1")

# NCCL's one-rank case needs no MPI, so it can go to a GPU host that has none.
add_executable(one_rank one_rank.c)
target_link_libraries(one_rank PRIVATE weir_pipeline)

add_executable(repeat repeat.c)
target_link_libraries(repeat PRIVATE weir)

if(TARGET weir_cudnn)
  weir_add_test(descriptors SOURCES test_descriptors.c
    LIBRARIES weir_cudnn_sources weir_kernel_cases CUDA::cudnn)
  add_subdirectory("${PROJECT_SOURCE_DIR}/tools/gpu" archive)
endif()
