add_executable(dgm_speed)
dgm_add_directories(dgm_speed .)
target_link_libraries(dgm_speed PRIVATE dgm::dgm hwy::hwy)
