#include "ensemble/posterior.h"

#include <torch/utils.h>

#include "core/checks.h"
#include "core/tensors.h"
#include "montecarlo/smc.h"

namespace dgm {

using torch::Tensor;

BayesFactors::BayesFactors(const std::shared_ptr<Model>& prior,
                           std::vector<std::shared_ptr<Model>> likelihoods)
    : prior_(add_child("prior", prior)),
      likelihoods_(std::move(likelihoods)),
      exponent_(register_exact("exponent", torch::ones({}, prior->tensor_options().dtype(torch::kDouble)))) {
  for (const auto& [index, likelihood] : std::views::enumerate(likelihoods_))
    add_child(fmt::format("likelihood{}", index), likelihood);
}

Tensor BayesFactors::compute_log_joint(const Tensor& x, const Tensor& context) const {
  Tensor result = prior_->log_prob(x).to(torch::kDouble);
  for (const auto& likelihood : likelihoods_)
    result = result + likelihood->log_prob(context, x) / std::ssize(likelihoods_);
  return result;
}

void BayesFactors::check_state() const { check_between("exponent", exponent_.item<double>(), 0, 1); }

Tensor Posterior::sample_particles(const Tensor& contexts, int64_t count,
                                   const at::Generator& generator) const {
  const Tensor context = repeat_rows(contexts, count);
  const std::array shape = {contexts.size(0), count};
  return montecarlo::run_smc(
      {.sample_initial =
           [&] { return direct_->sample(context.size(0), context, generator).unflatten(0, shape); },
       .score =
           [&](const Tensor& particles) {
             const Tensor x = particles.flatten(0, 1);
             const Tensor log_direct = direct_->log_prob(x, context).to(torch::kDouble);
             return at::stack({log_direct,
                               factors_->exponent() * (factors_->compute_log_joint(x, context) - log_direct)},
                              1)
                 .unflatten(0, shape);
           }},
      generator);
}

Tensor Posterior::do_from_noise(const Tensor& noise, const Tensor& context) const {
  constexpr int64_t kMinParticles = 64;
  constexpr int64_t kMaxParticles = 1024;
  constexpr int64_t kBlockParticles = 4096;
  const torch::NoGradGuard no_grad;
  Tensor x = noise.new_empty({noise.size(0), features()});
  if (noise.size(0) == 0) return x;
  const at::Generator generator =
      make_generator(std::hash<double>()(noise[0].sum(torch::kDouble).item<double>()));
  const Tensor is_group_limit =
      torch::arange(1, noise.size(0), noise.options().dtype(torch::kLong)) % kMaxParticles == 0;
  const Tensor boundaries =
      ((context.slice(0, 1) != context.slice(0, 0, -1)).any(1) | is_group_limit).nonzero().squeeze(1) + 1;
  const Tensor firsts = at::constant_pad_nd(boundaries, {1, 0});
  const Tensor counts = at::constant_pad_nd(boundaries, {0, 1}, noise.size(0)) - firsts;
  for (const int64_t count : to_indices(std::get<0>(at::_unique(counts)))) {
    const int64_t particle_count = std::max(count, kMinParticles);
    for (const Tensor& rows :
         firsts.index({counts == count}).split(std::max<int64_t>(1, kBlockParticles / particle_count)))
      x.index_copy_(0, (rows.unsqueeze(1) + torch::arange(count, rows.options())).flatten(),
                    sample_particles(context.index_select(0, rows), particle_count, generator)
                        .slice(1, 0, count)
                        .flatten(0, 1));
  }
  return x;
}

}  // namespace dgm
