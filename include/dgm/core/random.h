#pragma once

#include <torch/types.h>

#include <cstdint>
#include <optional>

namespace dgm {

/// A random number generator. If empty, LibTorch's global generator is used.
using Generator = std::optional<at::Generator>;

/// Returns a new generator on `device`, seeded with `seed`.
at::Generator make_generator(uint64_t seed, torch::Device device = torch::kCPU);

/// Draws a seed from `generator`.
uint64_t draw_seed(const Generator& generator);

/// Derives from `seed` an independent seed for `stream`, such as an epoch index.
uint64_t derive_seed(uint64_t seed, int64_t stream);

/// Returns standard normal noise of `shape`. It is drawn on the device of `generator`, so the values do not
/// depend on the device in `options`.
torch::Tensor sample_noise(torch::IntArrayRef shape, const torch::TensorOptions& options,
                           const Generator& generator);

/// A scope in which this thread initializes weights from `seed` instead of LibTorch's global generator, and
/// may allocate at most `max_weights` of them.
class InitScope {
 public:
  static constexpr int64_t kMaxWeights = 1'000'000'000;

  explicit InitScope(uint64_t seed, int64_t max_weights = kMaxWeights);
  ~InitScope();
  InitScope(const InitScope&) = delete;
  InitScope& operator=(const InitScope&) = delete;

  /// Returns the innermost scope's generator, if any.
  static Generator get_generator();

  /// Throws if `count` more weights would exceed the innermost scope's limit.
  static void check_weight_limit(int64_t count);

  /// Returns weights of `shape`, uniform on [-1, 1]. Throws if they exceed the innermost scope's limit.
  static torch::Tensor sample_weights(torch::IntArrayRef shape);

 private:
  at::Generator generator_;
  int64_t max_weights_;
  int64_t weight_count_ = 0;
  InitScope* outer_;
};

}  // namespace dgm
