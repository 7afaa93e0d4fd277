#pragma once

// Compiles for the platform's baseline, AVX2 and AVX-512 on x86, and NEON on Arm. The other targets add build
// time with no speedup, or have sizeless vector types, which cannot be struct members.
#define HWY_DISABLED_TARGETS                                                                         \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_NEON_BF16 | \
   HWY_ALL_SVE | HWY_RVV)
