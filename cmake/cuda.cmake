# Builds the CUDA kernels. LibTorch's package has already found the toolkit and set the architectures.
enable_language(CUDA)

add_library(dgm_cuda_kernels OBJECT src/backends/cuda/kernels/launch.cu)
target_include_directories(dgm_cuda_kernels PRIVATE include src)
target_compile_options(dgm_cuda_kernels PRIVATE --expt-relaxed-constexpr)
# nvcc 13.0 supports at most C++20, so the headers that launch.cu includes must be valid C++20.
set_target_properties(dgm_cuda_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON CUDA_ARCHITECTURES OFF
                      CUDA_STANDARD 20 CUDA_EXTENSIONS OFF)

dgm_add_directories(dgm src/backends/cuda/runtime)
# Copy the object file to drop its CUDA language, which would link every program to the libraries of nvcc's
# older GCC.
add_custom_command(OUTPUT cuda_kernels.o DEPENDS dgm_cuda_kernels $<TARGET_OBJECTS:dgm_cuda_kernels>
                   COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_OBJECTS:dgm_cuda_kernels> cuda_kernels.o)
target_sources(dgm PRIVATE ${PROJECT_BINARY_DIR}/cuda_kernels.o)
