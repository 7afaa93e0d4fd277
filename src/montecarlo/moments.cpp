#include "dgm/montecarlo/moments.h"

#include "core/checks.h"

namespace dgm::montecarlo {

Moments::Moments(const torch::Tensor& values) {
  if (values.dim() != 1 && values.dim() != 2)
    fail<UsageError>("values must have shape [n] or [n, width], but have shape {}", values.sizes());
  const torch::Tensor cpu_values = values.detach().to(torch::kCPU, torch::kDouble);
  const torch::Tensor series = cpu_values.dim() == 1 ? cpu_values.unsqueeze(0) : cpu_values.t();
  count_ = series.size(1);
  mean_ = series.mean(1);
  const torch::Tensor centered = series - mean_.unsqueeze(1);
  scatter_ = centered.mm(centered.t());
}

void Moments::merge(const Moments& other) {
  if (other.count_ == 0) return;
  if (count_ == 0) {
    *this = other;
    return;
  }
  check_shape("each value", other.mean_, mean_.sizes());
  const double fraction = static_cast<double>(other.count_) / static_cast<double>(count_ + other.count_);
  const torch::Tensor delta = other.mean_ - mean_;
  scatter_ = scatter_ + other.scatter_ + delta.outer(delta) * (fraction * static_cast<double>(count_));
  mean_ = mean_ + fraction * delta;
  count_ += other.count_;
}

void Moments::scale(double factor) {
  if (count_ == 0) return;
  mean_ = mean_ * factor;
  scatter_ = scatter_ * (factor * factor);
}

torch::Tensor Moments::mean() const {
  check_positive("the number of values", count_);
  return mean_.clone();
}

torch::Tensor Moments::covariance() const {
  check_positive("the number of values", count_);
  return scatter_ / (count_ - 1);
}

}  // namespace dgm::montecarlo
