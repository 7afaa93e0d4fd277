#pragma once

#include "dgm/core/model.h"
#include "queries/distribution.h"

namespace dgm::queries {

/// Integrates an unnormalized density of one variable from few evaluations. It interpolates the log-density
/// by parabolas, so a Gaussian is exact, and asks for more nodes where neighboring parabolas disagree. The
/// variable should have about unit scale.
class AdaptiveQuadrature {
 public:
  void add_node(double x, double log_density);

  /// Returns the points in `domain` to evaluate next, or none if the integral has converged. Requires three
  /// nodes.
  std::vector<double> select_nodes(const Interval& domain) const;

  double get_max_log_density() const { return max_log_density_; }

  /// Appends the density divided by exp(`log_scale`) to `segments`, in ascending order.
  void append_segments(double log_scale, std::vector<Segment>& segments) const;

 private:
  struct Node {
    double x, log_density;
  };

  /// The log-density between two nodes, as a function of the fraction of the way between them.
  struct Parabola {
    double first, last;
    double curvature;  // as the height above the chord at the midpoint

    double evaluate(double t) const { return first + t * (last - first + 4 * curvature * (1 - t)); }
    double find_peak() const;
  };

  /// The parabolas through the nodes `index` and `index + 1` that also meet the node before and the node
  /// after.
  struct Interpolants {
    Parabola estimate;
    double min_curvature, max_curvature;
  };
  Interpolants interpolate(size_t index, double log_scale) const;

  std::vector<Node> nodes_;  // in ascending order
  double max_log_density_ = -HUGE_VAL;
};

}  // namespace dgm::queries
