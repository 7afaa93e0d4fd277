# Builds the package in python/dgm of the build directory, and installs it into a wheel.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(dgm_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS)
dgm_add_directories(dgm_python native)
set_target_properties(dgm_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY dgm)
target_compile_definitions(dgm_python PRIVATE DGM_VERSION="${PROJECT_VERSION}")
target_link_libraries(dgm_python PRIVATE dgm::tables Arrow::arrow_shared)

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} dgm/*.py)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/dgm)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
endforeach()

if(SKBUILD)
  foreach(target dgm_python dgm_cli)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/lib BUILD_WITH_INSTALL_RPATH ON)
    # The host's C++ runtime may be older than the compiler's.
    target_link_options(${target} PRIVATE -static-libstdc++)
  endforeach()
  # A binary cannot hide that runtime from libtorch_cuda, which has unversioned references to it.
  target_link_options(dgm_python PRIVATE LINKER:--exclude-libs,ALL)
  target_link_options(dgm_cli PRIVATE $<$<NOT:$<BOOL:${DGM_CUDA}>>:LINKER:--exclude-libs=ALL>)
  install(TARGETS dgm_python dgm_cli DESTINATION dgm)
  install(PROGRAMS launcher.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME dgm)
endif()
