# The tests install this build, and configure other projects against it with the same toolchain and warnings.
list(JOIN dgm_warnings " " warnings)
if(DGM_BUILD_CLI AND NOT TARGET torch_cuda) # the CUDA libraries are too large to bundle
  set(DGM_TEST_ARCHIVE ON)
endif()
file(CONFIGURE OUTPUT examples/build.h @ONLY CONTENT [[
#pragma once

#cmakedefine DGM_TEST_ARCHIVE
#define DGM_BUILD_DIR "@PROJECT_BINARY_DIR@"
#define DGM_CMAKE "'@CMAKE_COMMAND@'"
#define DGM_CTEST "'@CMAKE_CTEST_COMMAND@'"
#define DGM_PREFIX_PATH "@CMAKE_PREFIX_PATH@"
#define DGM_TOOLCHAIN_FLAGS "-G '@CMAKE_GENERATOR@' -DCMAKE_MAKE_PROGRAM='@CMAKE_MAKE_PROGRAM@' " \
  "-DCMAKE_CXX_COMPILER='@CMAKE_CXX_COMPILER@' -DCMAKE_CXX_FLAGS='@CMAKE_CXX_FLAGS@ @warnings@'"
]])
target_include_directories(dgm_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# This target is never built. It adds the examples to compile_commands.json, for clang-tidy and editors.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.cpp)
add_library(dgm_examples OBJECT EXCLUDE_FROM_ALL ${examples})
target_link_libraries(dgm_examples PRIVATE dgm::dgm)
