# Compiles the SIMD back end once per number type. Highway instantiates it for each instruction set.
foreach(real float double)
  add_library(dgm_simd_${real} OBJECT src/backends/cpu/simd/dispatch.cpp)
  dgm_set_compile_options(dgm_simd_${real})
  set_target_properties(dgm_simd_${real} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  # Optimise even if a parent project sets no build type.
  target_compile_options(dgm_simd_${real} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)
  # These passes take 20% of the compile time and do not speed up explicitly vectorised code.
  target_compile_options(dgm_simd_${real} PRIVATE
                         $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns2 -fno-split-loops -fno-tree-slp-vectorize -fno-ipa-cp-clone>)
  # Lets the compiler hoist the terms of a formula that are the same for every row.
  target_compile_options(dgm_simd_${real} PRIVATE -fno-trapping-math)
  target_compile_definitions(dgm_simd_${real} PRIVATE DGM_REAL=${real})
  target_link_libraries(dgm_simd_${real} PRIVATE hwy::hwy)
  target_sources(dgm PRIVATE $<TARGET_OBJECTS:dgm_simd_${real}>)
endforeach()
