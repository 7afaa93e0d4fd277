# A project of its own, built against an installed dgm. docs/embedding.md gives the commands.
cmake_minimum_required(VERSION 4.4)
project(dgm_examples LANGUAGES CXX)

find_package(dgm REQUIRED OPTIONAL_COMPONENTS tables)

# Optional: LibTorch's headers take most of the compile time, so they are compiled once for all.
file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
add_library(precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(precompiled PRIVATE dgm::dgm)
target_precompile_headers(precompiled PRIVATE <torch/nn/module.h>)

# Each example checks its own result. The tests run in this order, in the build folder.
enable_testing()
function(add_example name library)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE ${library})
  target_compile_features(${name} PRIVATE cxx_std_23) # dgm::dgm asks for it, and `torch` alone does not
  target_precompile_headers(${name} REUSE_FROM precompiled)
  add_test(NAME ${name} COMMAND ${name} ${ARGN})
endfunction()

add_example(score dgm::dgm)
add_example(head dgm::dgm)
add_example(funnel dgm::dgm)
add_example(compose dgm::dgm)
add_example(ring dgm::dgm)
add_example(events dgm::dgm)
add_example(export dgm::dgm)
add_example(load_export torch)
if(TARGET dgm::tables)
  add_example(fit dgm::tables)
endif()

set(TORCH_PYTHON "$ENV{TORCH_PYTHON}" CACHE FILEPATH "A Python that has torch, to run load_export.py")
if(TORCH_PYTHON)
  add_test(NAME load_export.py COMMAND ${TORCH_PYTHON} ${PROJECT_SOURCE_DIR}/load_export.py)
endif()
