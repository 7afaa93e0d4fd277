#include "dgm/latent/encoder.h"

#include "backends/aten/tensor_formulas.h"
#include "core/checks.h"
#include "dgm/bijections/amortized.h"
#include "dgm/bijections/chain.h"
#include "dgm/bijections/conditioned.h"
#include "dgm/bijections/permutation.h"
#include "dgm/bijections/stacked.h"
#include "ir/lowering.h"

namespace dgm {
namespace {

using torch::Tensor;

BijectionPtr make_posterior_flow(Posterior posterior, int64_t latent, int64_t transforms) {
  constexpr int64_t kContextWidth = 64;
  check_positive("transforms", transforms);
  if (posterior == Posterior::kPlanar)
    return stacked(maps::Planar{static_cast<int>(transforms)}, {latent, kContextWidth, {.hidden = {}}});
  std::vector<BijectionPtr> layers;
  for (int64_t i = 0; i < transforms; ++i) {
    layers.push_back(autoregressive(
        maps::Affine{}, {latent, kContextWidth, {{std::max(kContextWidth, 4 * latent)}, Activation::kElu}}));
    layers.push_back(reversal(latent));
  }
  return chain(std::move(layers));
}

}  // namespace

Encoder::Encoder(int64_t inputs, int64_t latent, const NetworkOptions& options, Posterior posterior,
                 int64_t transforms)
    : latent_(latent), center_(register_buffer("center", torch::zeros({inputs}))) {
  if (posterior != Posterior::kDiagonal)
    flow_ = add_child("flow", make_posterior_flow(posterior, latent, transforms));
  if (!flow_) diagonal_ = add_child("diagonal", amortized(maps::Reparameterize{}, latent));
  network_ = add_child("network", std::make_shared<DenseNetwork>(
                                      inputs, 2 * latent + (flow_ ? flow_->context() : 0), options));
}

void Encoder::initialize(const Tensor& inputs) {
  if (!center_.any().item<bool>()) center_.copy_(inputs.detach().mean(0));
}

Encoder::Draws Encoder::draw_latents(const Tensor& posterior, const Tensor& noise) const {
  const std::vector<Tensor> parts =
      posterior.unsqueeze(1).split_with_sizes({latent_, latent_, posterior.size(1) - 2 * latent_}, 2);
  const Tensor log_scale = to_log_scale(parts[1]);
  Mapped z{at::addcmul(parts[0], log_scale.exp(), noise), log_scale.sum(2)};
  if (flow_) {
    const Mapped transformed = flow_->forward(z.value, parts[2]);
    z = {transformed.value, z.log_det + transformed.log_det};
  }
  return {z.value, z.log_det + (noise * noise - z.value * z.value).sum(2) / 2};
}

std::function<BasicMapped<ir::Value>(const ir::Value&)> Encoder::lower_draw(const ir::Value& inputs) const {
  const ir::Value posterior = ir::Network(network_->layout(), network_->weights()).run(inputs - center_);
  const ir::Value log_scale = to_log_scale(posterior.slice(1, latent_, 2 * latent_));
  return [this, posterior, scale = exp(log_scale), log_det = log_scale.sum(1)](const ir::Value& noise) {
    BasicMapped<ir::Value> z{posterior.slice(1, 0, latent_) + scale * noise, 0.0};
    if (flow_) z = flow_->lower_row(Direction::kForward, z.value, posterior.slice(1, 2 * latent_));
    const ir::Value norm_change = matmul(noise, noise, latent_) - matmul(z.value, z.value, latent_);
    return BasicMapped<ir::Value>{z.value, log_det + z.log_det + norm_change / 2};
  };
}

Encoder::Draws Encoder::draw_for_elbo(const Tensor& posterior, const Tensor& noise) const {
  if (flow_) return draw_latents(posterior, noise.unsqueeze(1));
  const Mapped z = diagonal_->forward(noise, posterior.unflatten(1, {2, latent_}).mT().flatten(1));
  return {z.value.unsqueeze(1), z.log_det.unsqueeze(1)};
}

}  // namespace dgm
