find_package(GTest REQUIRED)
find_package(Boost CONFIG REQUIRED COMPONENTS context)

add_executable(dgm_tests)
# Link libstdc++ before LibTorch, because the PyTorch wheel exports a std::filesystem::remove_all that crashes.
target_link_libraries(dgm_tests PRIVATE stdc++)
dgm_add_directories(dgm_tests support contract core bijections flows distributions factorized columns montecarlo latent queries train io)
target_include_directories(dgm_tests PRIVATE .)
set(DGM_TESTS_SOURCE_DIR ${PROJECT_SOURCE_DIR} CACHE STRING "Source directory that the tests read at run time")
target_compile_definitions(dgm_tests PRIVATE DGM_SOURCE_DIR="${DGM_TESTS_SOURCE_DIR}")
target_link_libraries(dgm_tests PRIVATE dgm::dgm hwy::hwy Boost::context GTest::gtest GTest::gtest_main)

# A wheel's binary runs only once it is installed.
if(DGM_BUILD_CLI AND NOT SKBUILD)
  dgm_add_directories(dgm_tests tables api cli fuzz)
  add_dependencies(dgm_tests dgm_cli)
  target_compile_definitions(dgm_tests PRIVATE DGM_BINARY="$<TARGET_FILE:dgm_cli>")
  target_link_libraries(dgm_tests PRIVATE dgm::tables Arrow::arrow_shared Parquet::parquet_shared PNG::PNG)
endif()

if(NOT TARGET torch_cuda AND NOT DGM_FUZZ)
  add_library(dgm_fake_gpu MODULE)
  dgm_add_directories(dgm_fake_gpu fake_gpu)
  add_dependencies(dgm_tests dgm_fake_gpu)
  target_compile_definitions(dgm_tests PRIVATE DGM_FAKE_GPU="$<TARGET_FILE:dgm_fake_gpu>")
endif()

if(TARGET dgm_mpi)
  target_compile_definitions(dgm_tests PRIVATE DGM_MPIEXEC="${MPIEXEC_EXECUTABLE}")
endif()

if(DGM_FUZZ)
  add_executable(dgm_fuzz fuzz/parsers.cpp fuzz/entry/entry.cpp)
  dgm_use_torch(dgm_fuzz)
  target_include_directories(dgm_fuzz PRIVATE .)
  target_link_libraries(dgm_fuzz PRIVATE dgm::tables)
  target_link_options(dgm_fuzz PRIVATE -fsanitize=fuzzer)
endif()

if(DGM_INSTALL)
  dgm_add_directories(dgm_tests examples)
  include(examples/settings.cmake)
endif()

add_test(NAME dgm_tests COMMAND dgm_tests)
