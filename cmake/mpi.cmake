# Builds the MPI plugin, which the binary loads at run time.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
if(NOT MPI_FOUND)
  return()
endif()

add_library(dgm_mpi MODULE src/mpi/plugin.cpp)
dgm_set_compile_options(dgm_mpi)
target_link_libraries(dgm_mpi PRIVATE MPI::MPI_CXX)
add_dependencies(dgm_cli dgm_mpi)
set_property(TARGET dgm_cli APPEND PROPERTY BUILD_RPATH $ORIGIN)
