# Provides the dependencies of the Python wheel, so that `pip install` needs only a compiler and CMake. LibTorch and
# Arrow are those of the torch and pyarrow packages. The small libraries come from conda-forge, and are bundled.

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "The wheel builds on x86-64 Linux. Elsewhere, use DGM_BUILD_PYTHON as in docs/python.md.")
endif()
include(${CMAKE_CURRENT_LIST_DIR}/conda.cmake)

# Each compiler process that includes LibTorch uses about 2 GB.
cmake_host_system_information(RESULT megabytes QUERY TOTAL_PHYSICAL_MEMORY)
math(EXPR job_count "(${megabytes} + 1000) / 2500 + 1")
set_property(GLOBAL PROPERTY JOB_POOLS compile=${job_count})
set(CMAKE_JOB_POOL_COMPILE compile)

# muparser is the last build that runs on the C++ runtime of GCC 12, as in Debian 12 and Ubuntu 22.04.
set(packages
    cxxopts-3.2.1-h74c10a1_1.conda=bda09cc89f7ca9834439fefee674176451b349d1efca40c50ff0c6b21ad0e441
    fmt-12.2.0-h76c4fd7_1.conda=022af33b6414620813d13c072251e96af68549657fa149fc41fbb4e71d99f115
    libhwy-1.4.0-h57c4cff_2.conda=06ab9eb5db305b29f0f671dced4a43eca4b0c1990351bad963d25341057f74d4
    libpng-1.6.59-h922cc85_0.conda=c7381be8ef713501f6cd2f5ad473e401f2edeaec3c46788296b8dbf0de165e15
    libutf8proc-2.11.3-hfe17d71_0.conda=ecbf4b7520296ed580498dc66a72508b8a79da5126e1d6dc650a7087171288f9
    libzlib-1.3.2-h25fd6f3_3.conda=eb8a0db0aa570124f7d2a93d7c7f596e3390df5e047818d873baad32985fc736
    muparser-2.3.4-h27087fc_0.tar.bz2=80704282f7770904d801a3853c39977c74b0145425a97d4899562b7b01cc74f6
    nlohmann_json-3.12.0-h54a6638_2.conda=8f8b554c74b032b3e63a8828fb0ecc7ae4f5c5a6bd0afcf75423d5ff79290cb0
    zlib-1.3.2-h25fd6f3_3.conda=16080a1c7724f7d25727cdc23c7658e0cec2db52448c1dc0c33467ee2c6e1c62)
set(DGM_CONDA_CHANNEL https://conda.anaconda.org/conda-forge CACHE STRING "The URL of conda-forge or of a mirror")
set(prefix ${PROJECT_BINARY_DIR}/dependencies)
foreach(package IN LISTS packages)
  string(REGEX MATCH "^(([^-]+)-.*)=(.*)$" unused ${package})
  set(name ${CMAKE_MATCH_2})
  set(directory ${PROJECT_BINARY_DIR}/packages/${CMAKE_MATCH_1})
  dgm_fetch_conda_package(${DGM_CONDA_CHANNEL}/linux-64/${CMAKE_MATCH_1} ${directory} EXPECTED_HASH SHA256=${CMAKE_MATCH_3})
  file(GLOB contents ${directory}/include ${directory}/lib ${directory}/share)
  file(COPY ${contents} DESTINATION ${prefix})
  dgm_copy_conda_licenses(${directory} ${PROJECT_BINARY_DIR}/licenses/${name})
endforeach()
list(PREPEND CMAKE_PREFIX_PATH ${prefix})

# A wheel has no symbolic links, so each library is stored under its soname.
foreach(soname libhwy.so.1 libmuparser.so.2 libpng16.so.16 libutf8proc.so.3 libz.so.1)
  file(REAL_PATH ${prefix}/lib/${soname} library)
  install(FILES ${library} DESTINATION dgm/lib RENAME ${soname})
endforeach()

find_package(Python REQUIRED COMPONENTS Interpreter)
foreach(module nanobind pyarrow torch)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('${module}').origin)"
                  OUTPUT_VARIABLE origin COMMAND_ERROR_IS_FATAL ANY)
  cmake_path(GET origin PARENT_PATH ${module}_directory)
endforeach()
file(GLOB nanobind_license ${nanobind_directory}-*.dist-info/licenses/*)
file(COPY ${nanobind_license} DESTINATION ${PROJECT_BINARY_DIR}/licenses/nanobind)
install(DIRECTORY ${PROJECT_BINARY_DIR}/licenses/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/third-party)

# Makes find_package(`package`) succeed with `target`. pyarrow has no CMake package, and torch's needs the CUDA toolkit.
function(dgm_import_package package target include_directories)
  file(GLOB libraries ${ARGN})
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE ${include_directories})
  target_link_libraries(${target} INTERFACE ${libraries})
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}Config.cmake "")
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}ConfigVersion.cmake "set(PACKAGE_VERSION_COMPATIBLE TRUE)")
endfunction()

if(DGM_CUDA)
  set(Torch_DIR ${torch_directory}/share/cmake/Torch)
else()
  set(TORCH_INSTALL_PREFIX ${torch_directory})
  dgm_import_package(Torch torch "${torch_directory}/include;${torch_directory}/include/torch/csrc/api/include"
                     ${torch_directory}/lib/libtorch_cpu.so ${torch_directory}/lib/libc10.so)
endif()
dgm_import_package(Arrow Arrow::arrow_shared ${pyarrow_directory}/include ${pyarrow_directory}/libarrow.so.*)
dgm_import_package(Parquet Parquet::parquet_shared ${pyarrow_directory}/include ${pyarrow_directory}/libparquet.so.*)
# LibTorch's own dependencies are not on the linker's path.
add_link_options(LINKER:--allow-shlib-undefined)
