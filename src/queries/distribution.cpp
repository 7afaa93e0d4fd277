#include "queries/distribution.h"

#include <ATen/native/Math.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <ranges>

#include "columns/real_codec.h"

namespace dgm::queries {

CellDistribution::CellDistribution(std::vector<Segment> segments, double log_scale) {
  double total = 0;
  for (const Segment& segment : segments) total += segment.mass;
  log_mass_ = std::log(total) + log_scale;
  if (!std::ranges::is_sorted(segments)) std::ranges::sort(segments);
  segments_.reserve(segments.size());
  for (const auto& copies : std::views::chunk_by(
           segments, [](const Segment& a, const Segment& b) { return a.low == b.low && a.high == b.high; })) {
    Segment next{copies.front().low, copies.front().high, 0};
    for (const Segment& copy : copies) next.mass += copy.mass / total;
    if (segments_.empty() || segments_.back().high <= next.high) {
      segments_.push_back(next);
    } else {
      Segment& last = segments_.back();
      // A point mass splits the segment around it.
      const Segment rest{next.high, last.high, last.mass * (last.high - next.high) / (last.high - last.low)};
      last = {last.low, next.low, last.mass - rest.mass};
      segments_.insert(segments_.end(), {next, rest});
    }
  }
}

double CellDistribution::get_probability(double value) const {
  const auto found = std::ranges::lower_bound(segments_, value, {}, &Segment::low);
  return found != segments_.end() && found->high == value ? found->mass : 0;
}

double CellDistribution::find_mode() const { return std::ranges::max(segments_, {}, &Segment::mass).low; }

double CellDistribution::compute_cdf(double value) const {
  double level = 0;
  for (const auto& [low, high, mass] : segments_) {
    if (low < value) level += high <= value ? mass : mass * (value - low) / (high - low);
  }
  return level;
}

double CellDistribution::compute_quantile(double level) const {
  for (const auto& [low, high, mass] : segments_) {
    if (mass > 0 && level <= mass) return std::lerp(low, high, level / mass);
    level -= mass;
  }
  return segments_.back().high;
}

double CellDistribution::compute_mean() const {
  double mean = 0;
  for (const auto& [low, high, mass] : segments_) mean += mass * (low + high) / 2;
  return mean;
}

double CellDistribution::compute_stddev() const {
  const double mean = compute_mean();
  double variance = 0;
  for (const auto& [low, high, mass] : segments_) {
    const double offset = (low + high) / 2 - mean;
    variance += mass * (offset * offset + (high - low) * (high - low) / 12);
  }
  return std::sqrt(variance);
}

CellDistribution CellDistribution::exclude_values(std::span<const double> values) const {
  std::vector<Segment> segments = segments_;
  std::erase_if(segments, [&](const Segment& segment) {
    return segment.mass == 0 || (segment.low == segment.high && std::ranges::contains(values, segment.low));
  });
  return segments.empty() ? *this : CellDistribution(std::move(segments), log_mass_);
}

CellDistribution CellDistribution::center_on_circle(const Range& range) const {
  const double period = range.high - range.low;
  const double frequency = 2 * std::numbers::pi / period;
  std::complex<double> resultant;
  for (const auto& [low, high, mass] : segments_)
    resultant += std::polar(mass, frequency * ((low + high) / 2 - range.low));
  const double angle = std::arg(resultant);
  const double center = range.low + angle / frequency + (angle < 0 ? period : 0);
  std::vector<Segment> segments = segments_;
  for (auto& [low, high, mass] : segments) {
    const double shift = period * std::round((center - (low + high) / 2) / period);
    low += shift;
    high += shift;
  }
  return CellDistribution(std::move(segments), log_mass_);
}

std::vector<double> summarize_numbers(const Column& column, const CellDistribution& distribution,
                                      std::span<const double> levels, double spread) {
  const Range& range = column.range;
  const std::optional<CellDistribution> centered =
      range.periodic ? std::optional(distribution.center_on_circle(range)) : std::nullopt;
  const CellDistribution& unrolled = centered ? *centered : distribution;
  const auto wrap = [&](double value) {
    const double period = range.high - range.low;
    return range.periodic ? value - period * std::floor((value - range.low) / period) : value;
  };
  std::vector<double> results = {wrap(unrolled.compute_mean()), spread * unrolled.compute_stddev()};
  for (const double level : levels) {
    const double value = unrolled.compute_quantile(
        spread == 1 ? level : std::erfc(-spread * calc_ndtri(level) / std::numbers::sqrt2) / 2);
    results.push_back(wrap(
        std::ranges::binary_search(column.values, value) ? value : round_value(column.grid, value) + 0.0));
  }
  return results;
}

}  // namespace dgm::queries
