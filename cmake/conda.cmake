# Functions for conda packages, which provide dgm's dependencies.

# Downloads the package at `url` and unpacks it into `directory`, unless that is done.
# Further arguments go to file(DOWNLOAD).
function(dgm_fetch_conda_package url directory)
  if(EXISTS ${directory}/unpacked.stamp)
    return()
  endif()
  cmake_path(GET url FILENAME name)
  message(STATUS "Downloading ${url}")
  file(DOWNLOAD ${url} ${directory}/${name} ${ARGN})
  file(ARCHIVE_EXTRACT INPUT ${directory}/${name} DESTINATION ${directory})
  file(GLOB parts ${directory}/*.tar.zst)
  foreach(part IN LISTS parts)
    file(ARCHIVE_EXTRACT INPUT ${part} DESTINATION ${directory})
  endforeach()
  file(TOUCH ${directory}/unpacked.stamp)
endfunction()

# Copies the licence texts of the unpacked package in `directory` to `destination`.
function(dgm_copy_conda_licenses directory destination)
  file(GLOB texts ${directory}/info/licenses/* ${directory}/share/licenses/*)
  file(COPY ${texts} DESTINATION ${destination})
endfunction()
