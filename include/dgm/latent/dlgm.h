#pragma once

#include "dgm/latent/decoder.h"
#include "dgm/latent/encoder.h"

namespace dgm {

struct DlgmOptions {
  int64_t latent = 0;                                        ///< The width of z; 0 is min(features, 50).
  NetworkOptions network = {{200, 200}, Activation::kSilu};  ///< Reversed for the decoder.
  int64_t rank = 0;  ///< The rank of the decoder covariance's low-rank term.
  Posterior posterior = Posterior::kDiagonal;
  int64_t transforms = 4;
  int64_t importance_samples = 1;  ///< Samples of z per training row; 1 gives the ELBO.
  int64_t warmup = 1000;           ///< Steps of KL annealing, capped at a tenth of the run.
  int64_t eval_samples = 256;      ///< Importance samples per row in `log_prob`.
};

/// A variational autoencoder (Kingma and Welling 2014; Rezende, Mohamed and Wierstra 2014), which models z ~
/// N(0, I) and x ~ decoder(z, context). The encoder approximates p(z | x).
///
/// `log_prob` is an importance sampling estimate with fixed noise, so it is deterministic and independent of
/// other rows. A Bernoulli feature in (0, 1) is binarized with that probability: randomly in each training
/// step, and otherwise by a hash of the row. `decode` returns Decoder::compute_point_estimate.
class Dlgm : public Model, public Lowerable, public Encodable, public DrawScorer {
 public:
  static constexpr int64_t kMaxSamples = 100'000'000;

  /// The terms [rows] of the ELBO, which is `reconstruction - kl`.
  struct Elbo {
    torch::Tensor reconstruction, kl;
  };

  explicit Dlgm(Variables variables, DlgmOptions options = {});

  const Encoder& encoder() const { return *encoder_; }
  const Decoder& decoder() const { return *decoder_; }

  /// Estimates the ELBO terms from one sample of z per row of `x` [rows, features].
  Elbo elbo(const torch::Tensor& x, const torch::Tensor& context = {},
            const Generator& generator = {}) const {
    return compute_elbo({generator}, x, context);
  }

  /// Returns the ELBO, or the importance-weighted bound (Burda, Grosse and Salakhutdinov 2016).
  torch::Tensor training_score(const torch::Tensor& x, const torch::Tensor& context,
                               const TrainingStep& step) const override;

  /// Takes a few samples per draw. Their noise differs between draws, so the errors average out.
  torch::Tensor estimate_log_prob(const torch::Tensor& x, const torch::Tensor& context) const override;

  /// Sets DlgmOptions::eval_samples to `count`, in [1, kMaxSamples].
  void set_eval_samples(int64_t count);

  ModelTraits get_traits() const override {
    return {.warmup_steps = options_.warmup, .graph_support = restrict_to_exact_type(GraphSupport::kPreview)};
  }
  bool is_exact() const override { return false; }
  int64_t noise_features() const override { return options_.latent + decoder_->noise_features(); }
  void initialize(const torch::Tensor& x, const torch::Tensor& context) override;

 private:
  /// Binarized rows, and the encoder's output for them.
  struct EncodedRows {
    torch::Tensor x, context, posterior;
  };

  /// Applies `binarize` to the Bernoulli features of `x`, and runs the encoder.
  EncodedRows encode_rows(const torch::Tensor& x, const torch::Tensor& context,
                          const std::function<torch::Tensor(const torch::Tensor&)>& binarize) const;
  EncodedRows encode_batch(const torch::Tensor& x, const torch::Tensor& context,
                           const TrainingStep& step) const;
  torch::Tensor draw_step_noise(int64_t rows, int64_t draws, const TrainingStep& step) const;
  Elbo compute_elbo(const TrainingStep& step, const torch::Tensor& x, const torch::Tensor& context) const;
  torch::Tensor log_likelihood(const EncodedRows& rows, const torch::Tensor& z) const;

  torch::Tensor do_log_prob(const torch::Tensor& x, const torch::Tensor& context) const override;
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const override;
  ir::Value lower_log_prob(const ir::Value& x, const ir::Value& context) const override;
  ir::Value lower_from_noise(const ir::Value& noise, const ir::Value& context) const override;
  int64_t get_latent_width() const override { return options_.latent; }
  torch::Tensor do_encode(const torch::Tensor& x, const torch::Tensor& context) const override;
  torch::Tensor do_decode(const torch::Tensor& z, const torch::Tensor& context) const override;
  std::shared_ptr<Module> do_rebuild() const override;

  DlgmOptions options_;
  std::shared_ptr<Decoder> decoder_;
  std::shared_ptr<Encoder> encoder_;
  torch::Tensor bernoullis_;
};

}  // namespace dgm
