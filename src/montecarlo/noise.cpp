#include "montecarlo/noise.h"

#include <algorithm>
#include <bit>

#include "core/checks.h"

namespace dgm::montecarlo {
namespace {

constexpr int64_t kSobolBlocks = 64;
constexpr int64_t kSobolBits = 30;  // the precision of LibTorch's Sobol engine
constexpr int64_t kMaxSobolFeatures = 21201;

}  // namespace

NoiseSampler::NoiseSampler(const Model& model, const Options& options)
    : features_(model.noise_features()),
      tensor_options_(model.tensor_options()),
      draws_(options.draws),
      generator_(options.generator),
      max_rows_(std::clamp<int64_t>(4'000'000 / features_, 256, 16384)) {
  if (draws_ == Draws::kAntithetic) group_size_ = 2;
  if (draws_ != Draws::kSobol) return;
  check_between("the number of Sobol dimensions", features_, 1, kMaxSobolFeatures);
  const int64_t rows_per_block =
      (options.tolerance ? std::min<int64_t>(options.max_samples, 65536) : options.samples) / kSobolBlocks;
  group_size_ = static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(rows_per_block, 1, max_rows_))));
}

torch::Tensor NoiseSampler::sample_sobol_points(const Model& model, int64_t count,
                                                const at::Generator& generator) {
  if (model.noise_features() > kMaxSobolFeatures)
    return sample_noise({count, model.noise_features()}, model.tensor_options(), generator);
  NoiseSampler noise(model, {.generator = generator});
  noise.group_size_ = count;
  return noise.sample_sobol_block().to(model.tensor_options());
}

int64_t NoiseSampler::get_min_rows() const {
  return group_size_ * (draws_ == Draws::kSobol ? kSobolBlocks : 2);
}

// Applies a random linear scramble and a random digital shift, so each point is marginally uniform.
torch::Tensor NoiseSampler::sample_sobol_block() const {
  const auto sample_integers = [&](int64_t upper_bound, torch::IntArrayRef shape) {
    const torch::Device device = generator_ ? generator_->device() : torch::kCPU;
    return at::randint(upper_bound, shape, generator_, torch::dtype(torch::kLong).device(device)).cpu();
  };
  torch::Tensor directions = torch::zeros({features_, kSobolBits}, torch::kLong);
  at::_sobol_engine_initialize_state_(directions, features_);
  at::_sobol_engine_scramble_(directions, sample_integers(2, {features_, kSobolBits, kSobolBits}).tril(),
                              features_);
  const torch::Tensor shift = sample_integers(1 << kSobolBits, {features_});
  // The engine omits the first point, which equals `shift`.
  constexpr double kResolution = 1.0 / (1 << kSobolBits);
  const torch::Tensor remaining_points =
      std::get<0>(at::_sobol_engine_draw(shift, group_size_ - 1, directions, features_, 0, torch::kDouble));
  return at::special_ndtri(at::cat({shift.to(torch::kDouble).unsqueeze(0) * kResolution, remaining_points}) +
                           kResolution / 2);
}

torch::Tensor NoiseSampler::sample_rows(int64_t rows) const {
  const int64_t groups = (std::min(rows, max_rows_) + group_size_ - 1) / group_size_;
  if (draws_ == Draws::kSobol) {
    std::vector<torch::Tensor> blocks(groups);
    std::ranges::generate(blocks, [&] { return sample_sobol_block(); });
    return at::cat(blocks).to(tensor_options_);
  }
  const torch::Tensor z = sample_noise({groups, features_}, tensor_options_, generator_);
  return draws_ == Draws::kAntithetic ? at::stack({z, -z}, 1).flatten(0, 1) : z;
}

}  // namespace dgm::montecarlo
