#include "dgm/train/target.h"

#include <torch/csrc/autograd/autograd.h>

#include <cmath>

#include "core/autocast.h"
#include "core/checks.h"
#include "dgm/flows/normal.h"
#include "train/gradient_descent.h"

namespace dgm {
namespace {

class TargetProblem : public DescentProblem {
 public:
  TargetProblem(const Model& model, const montecarlo::Function& log_p, const Model& start,
                const TargetOptions& options, at::Generator generator)
      : model_(&model),
        start_(&start),
        log_p_(&log_p),
        options_(&options),
        generator_(std::move(generator)) {}

  void take_step(Optimizer& optimizer, const Progress& progress) override {
    constexpr double kInitialBeta = 1e-3;
    const double remaining_fraction =
        progress.fraction() < options_->annealing ? 1 - progress.fraction() / options_->annealing : 0;
    const double beta = std::pow(kInitialBeta, remaining_fraction);
    optimizer.step(options_->divergence == Divergence::kForward ? compute_forward_loss(beta)
                                                                : compute_reverse_loss(beta));
  }

 private:
  /// Returns log p_β(x), up to a constant.
  torch::Tensor compute_annealed_log_p(const torch::Tensor& x, double beta) const {
    const torch::Tensor log_p = (*log_p_)(x);
    check_shape("the result of log_p", log_p, {x.size(0)});
    if (x.requires_grad() && !log_p.requires_grad())
      fail<UsageError>("log_p has no gradient, which the reverse divergence needs; use Divergence::kForward");
    return beta < 1 ? beta * log_p.to(x.options()) + (1 - beta) * start_->log_prob(x) : log_p.to(x.options());
  }

  /// Differentiates only through the samples. The score term has mean 0 and would only add variance.
  torch::Tensor compute_reverse_loss(double beta) const {
    const torch::Tensor x = model_->from_noise(
        sample_noise({options_->batch_size, model_->noise_features()}, model_->tensor_options(), generator_));
    if (!x.requires_grad())
      fail<UsageError>("the model's samples have no gradient; use Divergence::kForward");
    const torch::Tensor point = x.detach().requires_grad_();
    const torch::Tensor log_q = model_->log_prob(point);
    const torch::Tensor log_weights = compute_annealed_log_p(point, beta) - log_q;
    const torch::Tensor divergence = -log_weights.mean();
    const torch::Tensor gradient =
        torch::autograd::grad({divergence}, {point}, {}, /*retain_graph=*/true).front();
    const torch::Tensor loss = divergence.detach() + (gradient * (x - x.detach())).sum();
    return options_->divergence == Divergence::kBoth ? loss + compute_forward_surrogate(log_q, log_weights)
                                                     : loss;
  }

  torch::Tensor compute_forward_loss(double beta) const {
    const torch::Tensor x = model_->sample(options_->batch_size, {}, generator_);
    const torch::Tensor log_q = model_->log_prob(x);
    const torch::Tensor log_weights = (compute_annealed_log_p(x, beta) - log_q).detach();
    return compute_forward_surrogate(log_q, log_weights) - log_weights.softmax(0).dot(log_q.detach());
  }

  /// Returns a zero whose gradient is that of the forward divergence. The unweighted mean of ∇ log q has
  /// expectation 0, and is subtracted as a control variate.
  static torch::Tensor compute_forward_surrogate(const torch::Tensor& log_q,
                                                 const torch::Tensor& log_weights) {
    const torch::Tensor delta = log_q - log_q.detach();
    return delta.mean() - log_weights.detach().softmax(0).dot(delta);
  }

  const Model* model_;
  const Model* start_;
  const montecarlo::Function* log_p_;
  const TargetOptions* options_;
  at::Generator generator_;
};

}  // namespace

Progress train_to_target(Model& model, const montecarlo::Function& log_p, const TargetOptions& options) {
  constexpr int64_t kCheckInterval = 100;
  constexpr int64_t kInitializationRows = 4096;
  const TrainOptions train_options{.batch_size = options.batch_size,
                                   .learning_rate = options.learning_rate,
                                   .max_seconds = options.max_seconds,
                                   .callbacks = options.callbacks};
  train_options.check();
  check_positive("steps", options.steps);
  check_between("annealing", options.annealing, 0, 1);
  check_positive("spread", options.spread);
  if (model.context() > 0)
    fail<UsageError>("train_to_target needs a model with context 0, got {}", model.context());
  if (options.center.defined()) check_shape("center", options.center, {model.features()});

  const NoAutocastGuard no_autocast;
  const at::Generator generator = make_generator(options.seed);
  const torch::Tensor center = options.center.defined()
                                   ? options.center.to(model.value_options())
                                   : torch::zeros({model.features()}, model.value_options());
  const InitScope init_scope(options.seed);
  const DiagonalNormal start(center, torch::full_like(center, options.spread));
  model.initialize(start.sample(kInitializationRows, {}, generator), {});
  TargetProblem problem(model, log_p, start, options, generator);
  return GradientDescent(model, problem, {options.steps, kCheckInterval, kCheckInterval, options.steps},
                         train_options)
      .run();
}

}  // namespace dgm
