#include "montecarlo/smc.h"

namespace dgm::montecarlo {
namespace {

using torch::Tensor;

/// Returns the largest step [groups, 1] up to `max_step` that keeps half of the effective sample size.
Tensor choose_temperature_step(const Tensor& log_ratios, const Tensor& max_step) {
  constexpr int kBisectionSteps = 12;
  const auto is_acceptable = [&](const Tensor& step) {
    return (step * log_ratios).softmax(1).square().sum(1, true) <=
           2 / static_cast<double>(log_ratios.size(1));
  };
  Tensor low = at::zeros_like(max_step);
  Tensor high = max_step;
  for (int i = 0; i < kBisectionSteps; ++i) {
    const Tensor middle = (low + high) / 2;
    const Tensor accepts = is_acceptable(middle);
    low = at::where(accepts, middle, low);
    high = at::where(accepts, high, middle);
  }
  return at::where(is_acceptable(max_step), max_step, high);
}

class ParticleSystem {
 public:
  ParticleSystem(const TemperedPath& path, at::Generator generator)
      : path_(&path),
        generator_(std::move(generator)),
        x_(path.sample_initial()),
        scores_(score_particles(x_)) {}

  const Tensor& x() const { return x_; }
  Tensor get_log_ratios() const { return scores_.select(2, 1); }

  /// Resamples each group systematically by `log_weights`, and shuffles it.
  void resample_particles(const Tensor& log_weights) {
    const int64_t count = x_.size(1);
    const Tensor levels = (draw_uniform(count).argsort(/*stable=*/true, 1, false) + draw_uniform(1)) / count;
    const Tensor indices =
        at::searchsorted(log_weights.softmax(1).cumsum(1), levels).clamp_max(count - 1).unsqueeze(2);
    x_ = x_.take_along_dim(indices, 1);
    scores_ = scores_.take_along_dim(indices, 1);
  }

  /// Runs a Metropolis-Hastings step that proposes new initial draws, and so moves between modes.
  void move_independently(const Tensor& temperature) {
    accept_or_reject(path_->sample_initial(), 0, temperature);
  }

  /// Runs a step of differential evolution (ter Braak 2006). Its proposals are differences of other
  /// particles, at scales from 1/20 to 1, so they fit the shape of the whole group or of one mode.
  void move_locally(const Tensor& temperature) {
    const int64_t count = x_.size(1);
    const auto draw_particles = [&] {
      return x_.take_along_dim((draw_uniform(count) * count).to(torch::kLong).unsqueeze(2), 1);
    };
    const Tensor scales = (draw_uniform(count) * -3).exp().to(x_.dtype()).unsqueeze(2);
    const Tensor first = draw_particles();
    const Tensor difference = first - draw_particles();
    accept_or_reject(x_ + scales * (difference + 1e-3 * sample_noise(x_.sizes(), x_.options(), generator_)),
                     1, temperature);
  }

 private:
  Tensor score_particles(const Tensor& x) const { return path_->score(x).nan_to_num(-1e30, -1e30, -1e30); }

  Tensor draw_uniform(int64_t count) const {
    return torch::rand({x_.size(0), count}, generator_, torch::kDouble).to(x_.device());
  }

  /// `initial_exponent` is that of q in the acceptance ratio.
  void accept_or_reject(const Tensor& proposal, double initial_exponent, const Tensor& temperature) {
    const Tensor scores = score_particles(proposal);
    const Tensor gains = scores - scores_;
    const Tensor accepts = (draw_uniform(x_.size(1)).log() <
                            initial_exponent * gains.select(2, 0) + temperature * gains.select(2, 1))
                               .unsqueeze(2);
    x_ = at::where(accepts, proposal, x_);
    scores_ = at::where(accepts, scores, scores_);
  }

  const TemperedPath* path_;
  at::Generator generator_;
  Tensor x_, scores_;
};

}  // namespace

Tensor run_smc(const TemperedPath& path, const at::Generator& generator) {
  constexpr int kMaxStages = 20;
  constexpr int kStageMoves = 4;
  constexpr int kFinalMoves = 24;  // separates the copies that resampling makes
  ParticleSystem particles(path, generator);
  Tensor temperature = at::zeros_like(particles.get_log_ratios().slice(1, 0, 1));
  for (int stage = 1, move_count = 0; move_count != kFinalMoves; ++stage) {
    const Tensor log_ratios = particles.get_log_ratios();
    const Tensor step =
        stage < kMaxStages ? choose_temperature_step(log_ratios, 1 - temperature) : 1 - temperature;
    temperature = temperature + step;
    particles.resample_particles(step * log_ratios);
    move_count = temperature.min().item<double>() > 1 - 1e-9 ? kFinalMoves : kStageMoves;
    for (int move = 0; move < move_count; ++move)
      move % 4 == 0 ? particles.move_independently(temperature) : particles.move_locally(temperature);
  }
  return particles.x();
}

}  // namespace dgm::montecarlo
