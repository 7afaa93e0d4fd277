# LibTorch's headers dominate the build time, so they are precompiled once for all targets, and each
# top-level directory is one translation unit.

set(dgm_warnings -Wall -Wextra -Wpedantic -Wshadow)
if(DGM_WERROR)
  list(APPEND dgm_warnings -Werror)
endif()

# The compiled fmt library saves a second per translation unit, but is used only if installed with LibTorch,
# as in conda. Otherwise it would be an extra dependency, and might not match the wheel's fmt headers.
cmake_path(IS_PREFIX TORCH_INSTALL_PREFIX ${fmt_DIR} NORMALIZE torch_has_fmt)
if(torch_has_fmt)
  set(dgm_fmt fmt::fmt)
else()
  set(dgm_fmt fmt::fmt-header-only)
endif()

# OpenMP::OpenMP_CXX names its library by path, and so makes CMake warn about the wheel's copy in every parent project.
if(gomp IN_LIST OpenMP_CXX_LIB_NAMES)
  set(dgm_openmp gomp)
else()
  set(dgm_openmp ${OpenMP_CXX_FLAGS})
endif()

function(dgm_set_compile_options target)
  target_compile_features(${target} PRIVATE cxx_std_23)
  target_compile_options(${target} PRIVATE ${dgm_warnings})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
endfunction()

function(dgm_use_torch target)
  dgm_set_compile_options(${target})
  # The arithmetic is in LibTorch and the SIMD kernels; -O3 here would only slow the build.
  # -fPIC is explicit because executables must match the precompiled header too.
  target_compile_options(${target} PRIVATE -fPIC $<$<NOT:$<CONFIG:Debug>>:-O1>)
  target_compile_definitions(${target} PRIVATE $<$<BOOL:${DGM_CUDA}>:DGM_CUDA>
                             $<$<BOOL:${DGM_CUDA_PREVIEW}>:DGM_CUDA_PREVIEW> $<$<NOT:$<BOOL:${DGM_TORCHSCRIPT}>>:DGM_NO_TORCHSCRIPT>)
  # Without OpenMP, at::parallel_for runs on one thread.
  target_compile_options(${target} PRIVATE SHELL:${OpenMP_CXX_FLAGS})
  target_link_libraries(${target} PRIVATE torch ${dgm_openmp})
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:${dgm_fmt}> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
endfunction()

# Finds a package and links its library privately. The installed package repeats the lookup for a static `target`.
function(dgm_link_package target package library)
  find_package(${package} REQUIRED)
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:${library}>)
  set_property(TARGET ${target} APPEND PROPERTY DGM_PACKAGES ${package})
  set_property(TARGET ${target} APPEND PROPERTY DGM_LIBRARIES ${library})
endfunction()

file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
add_library(dgm_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
dgm_use_torch(dgm_precompiled)
target_precompile_headers(dgm_precompiled PRIVATE ${PROJECT_SOURCE_DIR}/src/precompiled.h)

# Adds the .cpp files under each directory as one translation unit. Subdirectories named simd, runtime or entry need
# flags or libraries of their own, and are added separately.
function(dgm_add_directories target)
  foreach(directory IN LISTS ARGN)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/${directory} ${directory}/*.cpp)
    list(FILTER sources EXCLUDE REGEX "(^|/)(simd|runtime|entry)/")
    if(NOT DGM_TORCHSCRIPT)
      list(FILTER sources EXCLUDE REGEX "torchscript")
    endif()
    list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/${directory}/)
    string(MAKE_C_IDENTIFIER ${directory} group)
    target_sources(${target} PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  dgm_use_torch(${target})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_precompile_headers(${target} REUSE_FROM dgm_precompiled)
endfunction()
