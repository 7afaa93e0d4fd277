#pragma once

#include <span>
#include <vector>

#include "dgm/columns/schema.h"

namespace dgm::queries {

/// Mass that is uniform from `low` to `high`, or a point mass if they are equal.
struct Segment {
  double low, high, mass;

  auto operator<=>(const Segment&) const = default;
};

/// The distribution of one cell, in its column's units.
class CellDistribution {
 public:
  /// Normalizes `segments`, which may overlap only in point masses. Their total mass is multiplied by
  /// exp(`log_scale`).
  explicit CellDistribution(std::vector<Segment> segments, double log_scale = 0);

  /// Returns the log of the total mass before normalization.
  double get_log_mass() const { return log_mass_; }
  /// Returns the point mass at `value`.
  double get_probability(double value) const;
  /// Returns the value with the largest point mass.
  double find_mode() const;

  /// Returns the probability of the values below `value`.
  double compute_cdf(double value) const;
  /// Returns the smallest value whose cumulative probability reaches `level`.
  double compute_quantile(double level) const;
  double compute_mean() const;
  double compute_stddev() const;

  /// Returns this distribution given that the cell is none of `values`, or unchanged if that is impossible.
  CellDistribution exclude_values(std::span<const double> values) const;

  /// Returns this distribution of the periodic `range`, unrolled so that its circular mean is in the middle.
  CellDistribution center_on_circle(const Range& range) const;

 private:
  std::vector<Segment> segments_;  // in ascending order, without overlap
  double log_mass_;
};

/// Returns the mean, the standard deviation and the quantiles at `levels` of the `distribution` of a numeric
/// `column`. The quantiles are values that the column can take. For a periodic column they are centered on
/// the circular mean, so an interval may wrap around. `spread` multiplies the deviation and the levels'
/// normal scores.
std::vector<double> summarize_numbers(const Column& column, const CellDistribution& distribution,
                                      std::span<const double> levels, double spread = 1);

}  // namespace dgm::queries
