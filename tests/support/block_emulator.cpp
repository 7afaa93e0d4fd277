#include "support/block_emulator.h"

#include <gtest/gtest.h>

#include <bit>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <numeric>
#include <random>
#include <ranges>

#include "backends/cuda/kernels/intrinsics.h"

namespace dgm::test {
namespace {

using device::kWarpSize;

struct Barrier {
  int arrived = 0;
  int64_t generation = 0;
};

class EmulatedBlock {
 public:
  EmulatedBlock(const device::BlockLaunch& launch, int64_t index)
      : thread_count(launch.thread_count),
        block_index(index),
        shared(launch.shared_floats + kGuardSize, NAN),
        threads_(thread_count),
        warps_(thread_count / kWarpSize) {}

  /// One warp runs as far as it can before the next starts, which exposes a missing barrier between warps.
  void run(const std::function<void()>& kernel, std::mt19937& engine) {
    thread_local boost::context::pooled_fixedsize_stack stacks(1 << 16);
    for (Thread& thread : threads_) {
      thread.fiber = {std::allocator_arg, stacks, [&](boost::context::fiber&& scheduler) {
                        thread.scheduler = std::move(scheduler);
                        kernel();
                        return std::move(thread.scheduler);
                      }};
    }
    const std::vector<int> warp_order = shuffle_indices(thread_count / kWarpSize, engine);
    const std::vector<int> lane_order = shuffle_indices(kWarpSize, engine);
    for (bool has_progress = true; std::exchange(has_progress, false);) {
      for (const int warp : warp_order) {
        while (resume_threads(warp, lane_order)) has_progress = true;
      }
    }
    EXPECT_TRUE(std::ranges::none_of(threads_, [](const Thread& thread) { return bool(thread.fiber); }))
        << "some threads wait at a barrier that the others never reach";
    EXPECT_TRUE(std::all_of(shared.end() - kGuardSize, shared.end(), [](float x) { return std::isnan(x); }));
  }

  void synchronize() { wait_at(barrier_, thread_count); }

  /// Implements mma.m16n8k8, with the fragment layout of the PTX manual. The last thread to arrive computes
  /// it.
  void multiply_add(device::Fragment& c, const device::Fragment& a, float b0, float b1) {
    Warp& warp = warps_[thread_index / kWarpSize];
    const int group = thread_index % kWarpSize / 4;
    const int column = thread_index % 4;
    for (int i = 0; i < 4; ++i)
      warp.a[group + i % 2 * 8][column + i / 2 * 4] = device::truncate_to_tf32(a[i]);
    warp.b[group][column] = device::truncate_to_tf32(b0);
    warp.b[group][column + 4] = device::truncate_to_tf32(b1);
    warp.results[thread_index % kWarpSize] = &c;
    for (int i = 0; warp.barrier.arrived + 1 == kWarpSize && i < 4 * kWarpSize; ++i) {
      const auto& row = warp.a[i / 16 + i % 4 / 2 * 8];
      float& result = (*warp.results[i / 4])[i % 4];
      result = std::inner_product(row.begin(), row.end(), warp.b[i / 4 % 4 * 2 + i % 2].begin(), result);
    }
    wait_at(warp.barrier, kWarpSize);
  }

  int thread_index = 0, thread_count;
  int64_t block_index;
  std::vector<float> shared;

 private:
  static constexpr int kGuardSize = 4096;

  struct Thread {
    boost::context::fiber fiber, scheduler;
    const Barrier* barrier = nullptr;
    int64_t generation = 0;
  };
  struct Warp {
    Barrier barrier;
    std::array<std::array<float, 8>, 16> a;
    std::array<std::array<float, 8>, 8> b;  // transposed
    std::array<device::Fragment*, kWarpSize> results;
  };

  static std::vector<int> shuffle_indices(int count, std::mt19937& engine) {
    std::vector<int> indices(std::from_range, std::views::iota(0, count));
    std::ranges::shuffle(indices, engine);
    return indices;
  }

  /// Resumes each thread of `warp` that is not blocked, and returns whether there was one.
  bool resume_threads(int warp, const std::vector<int>& lane_order) {
    bool has_resumed = false;
    for (const int lane : lane_order) {
      Thread& thread = threads_[thread_index = warp * kWarpSize + lane];
      if (!thread.fiber || (thread.barrier != nullptr && thread.barrier->generation == thread.generation))
        continue;
      thread.fiber = std::move(thread.fiber).resume();
      has_resumed = true;
    }
    return has_resumed;
  }

  void wait_at(Barrier& barrier, int count) {
    Thread& thread = threads_[thread_index];
    thread.barrier = &barrier;
    thread.generation = barrier.generation;
    if (++barrier.arrived == count) barrier = {0, barrier.generation + 1};
    thread.scheduler = std::move(thread.scheduler).resume();
  }

  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  Barrier barrier_;
};

thread_local EmulatedBlock* current_block = nullptr;

}  // namespace

void emulate_blocks(const device::BlockLaunch& launch, const std::function<void()>& kernel) {
  ASSERT_TRUE(launch.block_count > 0 && launch.thread_count % kWarpSize == 0 &&
              launch.thread_count <= device::kMaxBlockThreads);
  thread_local std::mt19937 engine(1);  // NOLINT(bugprone-random-generator-seed)
  for (int64_t index = launch.block_count - 1; index >= 0; --index) {
    EmulatedBlock block(launch, index);
    current_block = &block;
    block.run(kernel, engine);
    current_block = nullptr;
  }
}

}  // namespace dgm::test

namespace dgm::device {

int get_thread_index() { return test::current_block->thread_index; }
int get_thread_count() { return test::current_block->thread_count; }
int64_t get_block_index() { return test::current_block->block_index; }
void synchronize_block() { test::current_block->synchronize(); }
float* get_shared_memory() { return test::current_block->shared.data(); }
float truncate_to_tf32(float x) { return std::bit_cast<float>(std::bit_cast<uint32_t>(x) & 0xffffe000U); }
void multiply_add(Fragment& c, const Fragment& a, float b0, float b1) {
  test::current_block->multiply_add(c, a, b0, b1);
}

}  // namespace dgm::device
