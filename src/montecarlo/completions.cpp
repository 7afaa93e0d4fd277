#include "montecarlo/completions.h"

#include "core/tensors.h"
#include "distributions/formulas.h"
#include "montecarlo/noise.h"

namespace dgm::montecarlo {

torch::Tensor Completions::select_draws(const torch::Tensor& noise) const {
  const torch::Tensor logits = weights.clamp_min(1e-300).log().t();
  return x.take_along_dim(formulas::sample_categorical(logits, noise).view({-1, 1, 1}), 1).squeeze(1);
}

torch::Tensor draw_completions(const Model& model, const torch::Tensor& x, const torch::Tensor& context,
                               const DrawLimits& limits, const Generator& generator,
                               const std::function<void(const Completions&)>& visit) {
  constexpr double kLowest = std::numeric_limits<double>::lowest();
  torch::Tensor sizes = torch::zeros({x.size(0)}, x.options().dtype(torch::kDouble));
  // The effective sample size grows about in proportion to the draws. A small one is often overestimated.
  constexpr double kSafetyFactor = 1.25;
  constexpr int64_t kMaxGrowth = 8;
  const torch::Tensor required_draws = at::full_like(sizes, limits.min_draws);
  for (int64_t count = limits.min_draws; count <= limits.max_draws; count *= 2) {
    const torch::Tensor pending =
        ((required_draws > count / 2) & (required_draws <= count)).nonzero().squeeze(1);
    if (pending.numel() == 0) continue;
    const torch::Tensor shared_noise =
        generator ? torch::Tensor() : NoiseSampler::sample_sobol_points(model, count, make_generator(0));
    const int64_t block_rows = std::max<int64_t>(1, (1 << 19) / (count * model.noise_features()));
    for (const torch::Tensor& rows : pending.split(block_rows)) {
      const std::array shape = {rows.size(0), count, model.noise_features()};
      const WeightedDraws draws = model.complete(
          gather_rows(x, rows),
          generator ? sample_noise(shape, model.tensor_options(), generator) : shared_noise.expand(shape),
          gather_rows(context, rows));
      const torch::Tensor log_weight =
          draws.log_weight.to(torch::kDouble).nan_to_num(-HUGE_VAL, -HUGE_VAL, -HUGE_VAL);
      const torch::Tensor weights = log_weight.clamp_min(kLowest).softmax(1);
      sizes.index_copy_(0, rows, log_weight.isfinite().any(1) / weights.square().sum(1));
      visit({rows, draws.x, log_weight, weights});
    }
    const torch::Tensor shortfall = limits.min_effective_draws / sizes.take(pending);
    const torch::Tensor growth = (kSafetyFactor * shortfall).clamp_max(kMaxGrowth) * (shortfall > 1);
    required_draws.index_copy_(0, pending, (growth * count).clamp_max(limits.max_draws));
  }
  return sizes;
}

}  // namespace dgm::montecarlo
