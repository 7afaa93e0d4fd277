#pragma once

// SVG plotting primitives.

#include "dgm/columns/schema.h"

namespace dgm::report {

/// Returns `text` with HTML special characters escaped.
std::string escape_html(std::string_view text);

struct Axis {
  double low, high;
  std::string title = {};
  bool is_logarithmic = false;
  Clock clock = Clock::kNone;
  bool has_ticks = true;

  /// Returns an axis that covers the central 99.6% of `values`, logarithmic if they span orders of magnitude.
  static Axis from_values(const Column& column, const torch::Tensor& values);

  /// Maps `values` from [`low`, `high`] to [0, 1]. `denormalize` is the inverse.
  torch::Tensor normalize(const torch::Tensor& values) const;
  torch::Tensor denormalize(const torch::Tensor& fractions) const;
  /// Returns up to `count` evenly spaced, rounded tick values.
  std::vector<double> compute_ticks(int count) const;
  std::string format_label(double value) const;
};

/// An SVG plot. Each `style` is a CSS class name, and coordinates are vectors in axis units.
class Plot {
 public:
  Plot(Axis x, Axis y, double width, double height);

  Plot& add_line(const torch::Tensor& x, const torch::Tensor& y, std::string_view style);
  /// Adds a histogram outline with `edges` [n + 1] and `heights` [n].
  Plot& add_histogram(const torch::Tensor& edges, const torch::Tensor& heights, std::string_view style);
  Plot& add_scatter(const torch::Tensor& x, const torch::Tensor& y, std::string_view style);
  /// Fills the plot area with `pixels`, RGB bytes [height, width, 3].
  Plot& add_image(const torch::Tensor& pixels);

  std::string render_svg() const;

 private:
  std::string format_path(const torch::Tensor& x, const torch::Tensor& y, bool is_connected) const;

  Axis x_, y_;
  double width_, height_;  // size of the plot area
  std::string elements_;
};

}  // namespace dgm::report
