#include "backends/cpu/workspace.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>

#include <deque>
#include <mutex>

namespace dgm::tiled {
namespace {

class BufferPool {
 public:
  /// Returns the most recently released block of size `bytes`, which may be in cache, or a new one.
  c10::Storage acquire_buffer(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(blocks_, bytes, &c10::Storage::nbytes);
    if (found == blocks_.end())
      return {c10::Storage::use_byte_size_t(), static_cast<int64_t>(bytes), c10::GetCPUAllocator()};
    c10::Storage block = std::move(*found);
    blocks_.erase(found);
    total_bytes_ -= bytes;
    return block;
  }

  void release_buffer(c10::Storage block) {
    constexpr size_t kMaxBlocks = 16;
    constexpr size_t kMaxBytes = size_t{256} << 20U;
    const std::scoped_lock lock(mutex_);
    total_bytes_ += blocks_.emplace_front(std::move(block)).nbytes();
    for (; blocks_.size() > kMaxBlocks || total_bytes_ > kMaxBytes; blocks_.pop_back())
      total_bytes_ -= blocks_.back().nbytes();
  }

 private:
  std::mutex mutex_;
  std::deque<c10::Storage> blocks_;
  size_t total_bytes_ = 0;
};

/// The pool is never destroyed, since a tensor may outlive any static object.
BufferPool& get_pool() {
  static auto* const pool = new BufferPool;
  return *pool;
}

}  // namespace

torch::Tensor allocate_pooled(int64_t count, const torch::Tensor& like) {
  constexpr size_t kMinPooledBytes = size_t{128} << 10U;
  const size_t bytes = count * like.element_size();
  if (bytes < kMinPooledBytes) return at::detail::empty_cpu({count}, like.scalar_type());
  auto* block = new c10::Storage(get_pool().acquire_buffer(bytes));
  const auto release_buffer = [](void* storage) {
    get_pool().release_buffer(std::move(*std::unique_ptr<c10::Storage>(static_cast<c10::Storage*>(storage))));
  };
  return at::for_blob(block->mutable_data(), {count})
      .context(block, release_buffer)
      .options(like.options())
      .make_tensor();
}

}  // namespace dgm::tiled
