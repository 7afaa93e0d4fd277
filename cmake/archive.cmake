# The CPack archive: the installed package plus the component `bundle`, which adds the binary's runtime
# dependencies and LibTorch's headers, so that the archive requires only a compiler.

set(bundle COMPONENT bundle EXCLUDE_FROM_ALL)

configure_file(cmake/bundle.cmake.in package/bundle.cmake @ONLY)
install(CODE "set(built_binary \"$<TARGET_FILE:dgm_cli>\")" ${bundle})
install(SCRIPT ${PROJECT_BINARY_DIR}/package/bundle.cmake ${bundle})

foreach(directory ATen c10 caffe2 torch)
  install(DIRECTORY ${TORCH_INSTALL_PREFIX}/include/${directory} TYPE INCLUDE ${bundle})
endforeach()

set(torch_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Torch)
configure_package_config_file(cmake/TorchConfig.cmake.in package/TorchConfig.cmake
                              INSTALL_DESTINATION ${torch_package_dir} PATH_VARS bundled_dir CMAKE_INSTALL_INCLUDEDIR
                              NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(package/TorchConfigVersion.cmake VERSION ${Torch_VERSION} COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/TorchConfig.cmake ${PROJECT_BINARY_DIR}/package/TorchConfigVersion.cmake
        DESTINATION ${torch_package_dir} ${bundle})

string(TOLOWER dgm-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR} CPACK_PACKAGE_FILE_NAME)
set(CPACK_GENERATOR TGZ)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} dgm ALL / ${PROJECT_BINARY_DIR} dgm bundle /)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
