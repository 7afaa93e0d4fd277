// What the threads of a block share. Without nvcc these are only declared, and the tests define them on
// fibers.
#pragma once

#include "backends/cuda/kernels/block_jobs.h"

#ifdef __CUDACC__
#define DGM_DEVICE __device__ __forceinline__
#define DGM_UNROLL(count) DGM_PRAGMA(unroll count)
#define DGM_PRAGMA(text) _Pragma(#text)
#else
#define DGM_DEVICE inline
#define DGM_UNROLL(count)
#endif

namespace dgm::device {

/// A thread's part of a 16 × 8 matrix. Thread 4g + c of a warp has, of a left operand, the entries (g, c), (g
/// + 8, c), (g, c + 4) and (g + 8, c + 4), and of a product (g, 2c), (g, 2c + 1), (g + 8, 2c) and (g + 8, 2c
/// + 1).
using Fragment = std::array<float, 4>;

#ifdef __CUDACC__
DGM_DEVICE int get_thread_index() { return static_cast<int>(threadIdx.x); }
DGM_DEVICE int get_thread_count() { return static_cast<int>(blockDim.x); }
DGM_DEVICE int64_t get_block_index() { return blockIdx.x; }
DGM_DEVICE void synchronize_block() { __syncthreads(); }

DGM_DEVICE float* get_shared_memory() {
  extern __shared__ float shared[];
  return shared;
}

DGM_DEVICE float truncate_to_tf32(float x) { return __uint_as_float(__float_as_uint(x) & 0xffffe000U); }

DGM_DEVICE void multiply_add(Fragment& c, const Fragment& a, float b0, float b1) {
#if __CUDA_ARCH__ >= 800  // on earlier GPUs, DeviceBackend launches no kernel that calls this
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
        "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b0)), "r"(__float_as_uint(b1)));
#endif
}
#else
int get_thread_index();
int get_thread_count();
int64_t get_block_index();
void synchronize_block();
float* get_shared_memory();
/// Clears the bits that a tensor core ignores.
float truncate_to_tf32(float x);
/// Adds a b to `c` in TF32, with all threads of a warp. Thread 4g + c has the entries (c, g) and (c + 4, g)
/// of the 8 × 8 matrix b.
void multiply_add(Fragment& c, const Fragment& a, float b0, float b1);
#endif

/// A 16 × 8 block of a product. Two first-order corrections of the TF32 product restore the accuracy of
/// float32. They have their own sum, which shortens the chain of dependencies.
struct Accumulator {
  Fragment sum = {}, correction = {};

  DGM_DEVICE void add_product(const Fragment& a, float b0, float b1) {
    const auto get_residual = [](float x) { return x - truncate_to_tf32(x); };
    multiply_add(sum, a, b0, b1);
    multiply_add(correction, {get_residual(a[0]), get_residual(a[1]), get_residual(a[2]), get_residual(a[3])},
                 b0, b1);
    multiply_add(correction, a, get_residual(b0), get_residual(b1));
  }
  DGM_DEVICE float get_entry(int index) const { return sum[index] + correction[index]; }
};

}  // namespace dgm::device
