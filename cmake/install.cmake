# The installed package: headers, libraries, the binary, and the config files for find_package(dgm).

set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Library installation directory")
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/dgm)
# Third-party libraries go in a private directory, so that they do not shadow system libraries.
set(bundled_dir ${CMAKE_INSTALL_LIBDIR}/dgm)

# Before 1.0, every minor version may change the interface.
set(interface_version ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set(library_rpath $ORIGIN $ORIGIN/dgm)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(binary_rpath $ORIGIN/${bin_to_lib} $ORIGIN/${bin_to_lib}/dgm)

# CMake pads an RPATH that it will rewrite at installation with empty entries, which the loader takes for the working
# directory. So `target` is linked with its final RPATH: the arguments, then the build tree's layout and the dependencies.
function(dgm_set_rpath target)
  set(rpath ${ARGN} $ORIGIN)
  # INSTALL_RPATH_USE_LINK_PATH omits dependencies that are inside the source tree.
  foreach(prefix IN LISTS TORCH_INSTALL_PREFIX CMAKE_PREFIX_PATH)
    if(IS_ABSOLUTE ${prefix} AND IS_DIRECTORY ${prefix}/lib)
      list(APPEND rpath ${prefix}/lib)
    endif()
  endforeach()
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${rpath}" INSTALL_RPATH_USE_LINK_PATH ON
                        BUILD_WITH_INSTALL_RPATH ON)
endfunction()

# Installs `target` as dgm::`component`. For a static build, sets `component`_packages and
# `component`_libraries to its link dependencies.
function(dgm_install_component component target)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${component} VERSION ${PROJECT_VERSION} SOVERSION ${interface_version})
  dgm_set_rpath(${target} ${library_rpath})
  install(TARGETS ${target} EXPORT ${target} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${target} NAMESPACE dgm:: FILE ${component}-targets.cmake DESTINATION ${package_dir})
  if(NOT BUILD_SHARED_LIBS)
    get_target_property(${component}_packages ${target} DGM_PACKAGES)
    get_target_property(${component}_libraries ${target} DGM_LIBRARIES)
    return(PROPAGATE ${component}_packages ${component}_libraries)
  endif()
endfunction()

dgm_install_component(dgm dgm)
install(DIRECTORY include/dgm TYPE INCLUDE PATTERN tables EXCLUDE PATTERN api EXCLUDE)

# Highway's library only detects the CPU. It is small, so bundling it removes a dependency.
get_target_property(hwy_type hwy::hwy TYPE)
if(hwy_type STREQUAL "SHARED_LIBRARY")
  install(IMPORTED_RUNTIME_ARTIFACTS hwy::hwy LIBRARY DESTINATION ${bundled_dir})
else()
  install(FILES $<TARGET_FILE:hwy::hwy> DESTINATION ${bundled_dir})
endif()

if(TARGET dgm_tables)
  dgm_install_component(tables dgm_tables)
  install(DIRECTORY include/dgm/tables include/dgm/api DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/dgm)
endif()

if(TARGET dgm_cli)
  dgm_set_rpath(dgm_cli ${binary_rpath})
  install(TARGETS dgm_cli)
endif()

if(TARGET dgm_mpi)
  dgm_set_rpath(dgm_mpi)
  install(TARGETS dgm_mpi DESTINATION ${bundled_dir})
endif()

configure_file(cmake/dgmConfig.cmake.in package/dgmConfig.cmake @ONLY)
write_basic_package_version_file(package/dgmConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/dgmConfig.cmake ${PROJECT_BINARY_DIR}/package/dgmConfigVersion.cmake
        DESTINATION ${package_dir})
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)
