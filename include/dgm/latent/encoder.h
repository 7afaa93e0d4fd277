#pragma once

#include <cstdint>

#include "dgm/bijections/bijection.h"
#include "dgm/nn/dense_network.h"

namespace dgm {

enum class Posterior : std::uint8_t { kDiagonal, kPlanar, kIaf };

/// q(z | x): a diagonal normal, optionally followed by `transforms` planar maps (Rezende and Mohamed 2015) or
/// inverse autoregressive layers (Kingma et al. 2016).
class Encoder : public Module {
 public:
  struct Draws {
    torch::Tensor z;          ///< [rows, draws, latent]
    torch::Tensor log_ratio;  ///< [rows, draws]: log N(z; 0, I) - log q(z | x)
  };

  Encoder(int64_t inputs, int64_t latent, const NetworkOptions& options, Posterior posterior,
          int64_t transforms);

  const DenseNetwork& network() const { return *network_; }

  /// Sets the input offset to the column means of `inputs`, unless it is already set.
  void initialize(const torch::Tensor& inputs);

  /// Returns each row's posterior parameters: means, unbounded log-scales and the flow's context.
  torch::Tensor compute_posterior(const torch::Tensor& inputs) const {
    return network_->forward(inputs - center_);
  }

  /// Samples z given `posterior`, from standard normal `noise` [rows, draws, latent] or [draws, latent].
  Draws draw_latents(const torch::Tensor& posterior, const torch::Tensor& noise) const;

  /// Samples one z per row of `noise` [rows, latent]. Without a flow, `log_ratio` is -KL(q ‖ N(0, I)).
  Draws draw_for_elbo(const torch::Tensor& posterior, const torch::Tensor& noise) const;

  /// Returns a function that lowers `draw_latents` for one row of `inputs`, giving z and its log-ratio.
  std::function<BasicMapped<ir::Value>(const ir::Value& noise)> lower_draw(const ir::Value& inputs) const;

 private:
  int64_t latent_;
  std::shared_ptr<DenseNetwork> network_;
  BijectionPtr flow_, diagonal_;
  torch::Tensor center_;
};

}  // namespace dgm
