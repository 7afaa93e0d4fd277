#include "queries/quadrature.h"

#include <algorithm>

namespace dgm::queries {

double AdaptiveQuadrature::Parabola::find_peak() const {
  return curvature > 0 ? std::clamp(0.5 + (last - first) / (8 * curvature), 0.0, 1.0) : last > first ? 1 : 0;
}

void AdaptiveQuadrature::add_node(double x, double log_density) {
  constexpr double kMinLogDensity = -1e12;
  const Node node{x, std::fmax(log_density, kMinLogDensity)};
  nodes_.insert(std::ranges::upper_bound(nodes_, x, {}, &Node::x), node);
  max_log_density_ = std::max(max_log_density_, node.log_density);
}

AdaptiveQuadrature::Interpolants AdaptiveQuadrature::interpolate(size_t index, double log_scale) const {
  constexpr double kMaxOvershoot = 30;  // in nats above the highest node, so that masses stay finite
  const auto compute_slope = [&](size_t i) {
    return (nodes_[i + 1].log_density - nodes_[i].log_density) / (nodes_[i + 1].x - nodes_[i].x);
  };
  const double width = nodes_[index + 1].x - nodes_[index].x;
  const auto compute_curvature = [&](size_t middle) {
    const size_t i = std::clamp<size_t>(middle, 1, nodes_.size() - 2);
    return (compute_slope(i - 1) - compute_slope(i)) / (nodes_[i + 1].x - nodes_[i - 1].x) * width * width /
           4;
  };
  const double first = nodes_[index].log_density;
  const double last = nodes_[index + 1].log_density;
  const double above_first = std::sqrt(max_log_density_ + kMaxOvershoot - first);
  const double above_last = std::sqrt(max_log_density_ + kMaxOvershoot - last);
  const double limit = (above_first + above_last) * (above_first + above_last) / 4;
  const double left = std::min(compute_curvature(index), limit);
  const double right = std::min(compute_curvature(index + 1), limit);
  // The harmonic mean does not overshoot beside a jump.
  return {{first - log_scale, last - log_scale, left * right > 0 ? 2 * left * right / (left + right) : 0},
          std::min(left, right),
          std::max(left, right)};
}

std::vector<double> AdaptiveQuadrature::select_nodes(const Interval& domain) const {
  constexpr size_t kMaxNodes = 64;
  constexpr double kMinWidth = 1e-6;
  constexpr double kTolerance = 0.03;  // of an interval's mass times the disagreement of its parabolas
  constexpr double kMaxIntervalMass = 0.45;
  constexpr double kMaxTailMass = 3e-4;
  if (nodes_.size() >= kMaxNodes) return {};
  struct Candidate {
    double x, mass, error;
  };
  std::vector<Candidate> candidates;
  double total = 0;
  for (size_t i = 0; i + 1 < nodes_.size(); ++i) {
    const double width = nodes_[i + 1].x - nodes_[i].x;
    const auto [estimate, min_curvature, max_curvature] = interpolate(i, max_log_density_);
    const double mass =
        width * (std::exp(estimate.first) + 4 * std::exp(estimate.evaluate(0.5)) + std::exp(estimate.last)) /
        6;
    const Parabola upper{estimate.first, estimate.last, max_curvature};
    const double peak = upper.find_peak();
    // An interval with a sharp peak is split at it, and any other near its middle.
    const double peak_height = upper.evaluate(peak);
    const double excess = peak_height - std::max(upper.first, upper.last);
    const double error =
        width * std::exp(peak_height) * std::min(1.0, std::max(max_curvature - min_curvature, excess / 4));
    total += mass;
    if (width > kMinWidth)
      candidates.push_back(
          {nodes_[i].x + width * (excess > 1 ? std::clamp(peak, 0.05, 0.95) : std::clamp(peak, 0.35, 0.65)),
           mass, error});
  }
  std::vector<double> points;
  for (const auto& [x, mass, error] : candidates) {
    if (error > kTolerance * total || mass > kMaxIntervalMass * total) points.push_back(x);
  }
  const auto extend_tail = [&](const Node& end, const Node& inner) {
    const double step = end.x - inner.x;
    const double decay = std::max((inner.log_density - end.log_density) / std::abs(step), 0.1);
    const double x =
        std::clamp(end.x + std::copysign(std::max(std::abs(step), 0.5), step), domain.low, domain.high);
    if (std::abs(x - end.x) > kMinWidth &&
        std::exp(end.log_density - max_log_density_) / decay > kMaxTailMass * total)
      points.push_back(x);
  };
  extend_tail(nodes_.front(), nodes_[1]);
  extend_tail(nodes_.back(), nodes_.end()[-2]);
  return points;
}

void AdaptiveQuadrature::append_segments(double log_scale, std::vector<Segment>& segments) const {
  constexpr double kNegligibleLogDensity = -14;
  constexpr int kSubdivisions = 10;
  for (size_t i = 0; i + 1 < nodes_.size(); ++i) {
    const Parabola parabola = interpolate(i, log_scale).estimate;
    if (parabola.evaluate(parabola.find_peak()) + log_scale < max_log_density_ + kNegligibleLogDensity)
      continue;
    const double width = (nodes_[i + 1].x - nodes_[i].x) / kSubdivisions;
    double low = nodes_[i].x;
    for (int k = 1; k <= kSubdivisions; ++k) {
      const double high = k < kSubdivisions ? low + width : nodes_[i + 1].x;
      segments.push_back(
          {std::exchange(low, high), high, width * std::exp(parabola.evaluate((k - 0.5) / kSubdivisions))});
    }
  }
}

}  // namespace dgm::queries
