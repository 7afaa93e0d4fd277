// Function qualifiers for code that is compiled for both the CPU and the GPU.
#pragma once

#ifdef __CUDACC__
#define DGM_HOST_DEVICE __host__ __device__
#define DGM_INLINE __host__ __device__ __forceinline__
#else
#define DGM_HOST_DEVICE
#define DGM_INLINE [[gnu::always_inline]] inline
#endif
