# Builds the examples against an installed libgputopo:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.13)
project(gputopo-examples C CXX)

find_package(gputopo 0.1 REQUIRED)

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

find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  add_executable(halo halo/halo.c)
  target_link_libraries(halo PRIVATE gputopo::gputopo MPI::MPI_C)
endif()

include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
  add_executable(field fortran/field.f90 "${gputopo_FORTRAN_SOURCE}")
  target_link_libraries(field PRIVATE gputopo::gputopo)
endif()
