#include "dgm/core/random.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/util/hash.h>

#include "core/checks.h"

namespace dgm {
namespace {

thread_local InitScope* innermost_scope = nullptr;

}  // namespace

uint64_t draw_seed(const Generator& generator) {
  return static_cast<uint64_t>(torch::randint(INT64_MAX, {}, generator, torch::kLong).item<int64_t>());
}

uint64_t derive_seed(uint64_t seed, int64_t stream) {
  return c10::twang_mix64(c10::twang_mix64(seed) + static_cast<uint64_t>(stream));
}

at::Generator make_generator(uint64_t seed, torch::Device device) {
  if (device.is_cuda()) {
    at::Generator generator = at::detail::getCUDAHooks().getNewGenerator(device.index());
    generator.set_current_seed(seed);
    return generator;
  }
  // The CPU generator reads only a seed's low 32 bits.
  return at::detail::createCPUGenerator(seed ^ ((seed >> 32U) * 0x9E3779B1U));
}

torch::Tensor sample_noise(torch::IntArrayRef shape, const torch::TensorOptions& options,
                           const Generator& generator) {
  if (!generator) return torch::randn(shape, options);
  return torch::randn(shape, generator, options.device(generator->device())).to(options.device());
}

InitScope::InitScope(uint64_t seed, int64_t max_weights)
    : generator_(make_generator(seed)),
      max_weights_(max_weights),
      outer_(std::exchange(innermost_scope, this)) {}

InitScope::~InitScope() { innermost_scope = outer_; }

Generator InitScope::get_generator() {
  return innermost_scope != nullptr ? Generator(innermost_scope->generator_) : std::nullopt;
}

void InitScope::check_weight_limit(int64_t count) {
  const InitScope* scope = innermost_scope;
  if (scope != nullptr && count > scope->max_weights_ - scope->weight_count_)
    fail<UsageError>("the model options require more than {} weights", scope->max_weights_);
}

torch::Tensor InitScope::sample_weights(torch::IntArrayRef shape) {
  const int64_t count = c10::multiply_integers(shape);
  check_weight_limit(count);
  if (innermost_scope != nullptr) innermost_scope->weight_count_ += count;
  return torch::empty(shape).uniform_(-1, 1, get_generator());
}

}  // namespace dgm
