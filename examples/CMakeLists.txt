# Builds the examples against an installed libgputopo:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(gputopo-examples C CXX)

find_package(gputopo 0.3 REQUIRED)

add_executable(kmeans kmeans/input.c kmeans/kmeans.c kmeans/launch.c)
target_link_libraries(kmeans PRIVATE gputopo::gputopo ${CMAKE_DL_LIBS})
# A fused multiply-add on one side only would round differently.
target_compile_options(kmeans PRIVATE -ffp-contract=off)
# The assembler embeds the kernels, from this folder.
set(kernels "${CMAKE_CURRENT_SOURCE_DIR}/kmeans/")
target_compile_definitions(kmeans PRIVATE KERNELS="${kernels}")
set_source_files_properties(kmeans/launch.c PROPERTIES
  OBJECT_DEPENDS "${kernels}kernel.ptx;${kernels}kernel.cl")

add_executable(pinned-vector cxx/pinned-vector.cc)
target_compile_features(pinned-vector PRIVATE cxx_std_17)
target_link_libraries(pinned-vector PRIVATE gputopo::gputopo)

# Without CUDA's toolkit, multiply and stencil are built for the CPU alone.
find_package(CUDAToolkit QUIET)

add_executable(multiply multiply/baseline.c multiply/gemm.c multiply/multiply.c multiply/operands.c
  multiply/product.c)
target_link_libraries(multiply PRIVATE gputopo::gputopo m)
if(TARGET CUDA::cublas)
  target_compile_definitions(multiply PRIVATE WITH_CUBLAS)
  target_link_libraries(multiply PRIVATE CUDA::cublas CUDA::cudart)
endif()
# It only makes and checks the matrices.
find_package(OpenMP COMPONENTS C)
if(OpenMP_C_FOUND)
  target_link_libraries(multiply PRIVATE OpenMP::OpenMP_C)
endif()

find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  add_executable(halo halo/halo.c)
  target_link_libraries(halo PRIVATE gputopo::gputopo MPI::MPI_C)

  if(CUDAToolkit_NVCC_EXECUTABLE)
    set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}" CACHE FILEPATH "")
    enable_language(CUDA)
  endif()
  add_executable(stencil stencil/field.c stencil/restart.c stencil/stencil.c)
  target_link_libraries(stencil PRIVATE gputopo::gputopo MPI::MPI_C m)
  if(CUDAToolkit_NVCC_EXECUTABLE)
    target_sources(stencil PRIVATE stencil/kernel.cu)
    target_compile_definitions(stencil PRIVATE WITH_CUDA)
  endif()
endif()

include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
  add_executable(field fortran/field.f90 "${gputopo_FORTRAN_SOURCE}")
  target_link_libraries(field PRIVATE gputopo::gputopo)
endif()
