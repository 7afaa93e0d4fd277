#include "api/report/plot.h"

#include <fmt/format.h>

#include <cmath>

#include "core/tensors.h"
#include "tables/arrays/image_grid.h"

namespace dgm::report {

using torch::Tensor;

std::string escape_html(std::string_view text) {
  std::string result;
  for (const char c : text) {
    !std::string_view("&<>\"'").contains(c) ? result += c : result += fmt::format("&#{};", int{c});
  }
  return result;
}

Axis Axis::from_values(const Column& column, const Tensor& values) {
  constexpr double kLogScaleRatio = 12;
  const Clock clock = is_calendar(column.clock) ? column.clock : Clock::kNone;
  if (column.range.periodic) return {column.range.low, column.range.high, column.name, false, clock};
  const Tensor observed = subsample_rows(drop_nans(values), 100'000);
  if (observed.numel() == 0) return {0, 1, column.name};
  const std::vector<double> quantiles =
      to_vector(observed.quantile(torch::tensor({0.002, 0.5, 0.998}, torch::kDouble)));
  if (clock == Clock::kNone && quantiles[0] > column.grid.step &&
      quantiles[2] > kLogScaleRatio * quantiles[1])
    return {quantiles[0] / 1.3, quantiles[2] * 1.3, column.name, true};
  const double margin = quantiles[2] > quantiles[0]
                            ? std::max(0.06 * (quantiles[2] - quantiles[0]), column.grid.step)
                            : std::max(1.0, std::abs(quantiles[0]) * 1e-3);
  return {quantiles[0] - margin, quantiles[2] + margin, column.name, false, clock};
}

Tensor Axis::normalize(const Tensor& values) const {
  return is_logarithmic ? (values / low).clamp_min(1e-300).log() / std::log(high / low)
                        : (values - low) / (high - low);
}

Tensor Axis::denormalize(const Tensor& fractions) const {
  return is_logarithmic ? low * (fractions * std::log(high / low)).exp() : low + fractions * (high - low);
}

std::vector<double> Axis::compute_ticks(int count) const {
  const double start = is_logarithmic ? std::log10(low) : low;
  const double end = is_logarithmic ? std::log10(high) : high;
  const bool is_integral = clock == Clock::kDate || clock == Clock::kMonth;
  const double unit = clock == Clock::kNone || is_integral ? 1
                      : end - start > 2e5                  ? kSecondsPerDay
                      : end - start > 9e3                  ? 3600
                      : end - start > 150                  ? 60
                                                           : 1;
  const double min_step = std::max((end - start) / count / unit, is_logarithmic || is_integral ? 1.0 : 0.0);
  const double power = std::pow(10, std::floor(std::log10(min_step)));
  const double step = unit * power *
                      (min_step <= power       ? 1
                       : min_step <= 2 * power ? 2
                       : min_step <= 5 * power ? 5
                                               : 10);
  std::vector<double> values;
  for (int i = 0; i <= count; ++i) {
    if (const double tick = (std::ceil(start / step) + i) * step + 0.0; tick <= end)
      values.push_back(is_logarithmic ? std::pow(10, tick) : tick);
  }
  return values;
}

std::string Axis::format_label(double value) const {
  if (clock == Clock::kNone)
    return std::abs(value) < 1e5
               ? fmt::format("{:.10g}", value)
               : fmt::format("{:.{}g}", value,
                             3 + static_cast<int>(std::log10(1 + std::abs(value) / (high - low))));
  if (clock == Clock::kMonth) return format_time(value, clock);
  const bool use_dates = clock == Clock::kDate || high - low > 2e5;
  return format_time(use_dates && clock != Clock::kDate ? value / kSecondsPerDay : value,
                     use_dates ? Clock::kDate : Clock::kTimeOfDay);
}

Plot::Plot(Axis x, Axis y, double width, double height)
    : x_(std::move(x)), y_(std::move(y)), width_(width), height_(height) {}

std::string Plot::format_path(const Tensor& x, const Tensor& y, bool is_connected) const {
  const std::vector<double> pixel_x = to_vector(x_.normalize(x) * width_);
  const std::vector<double> pixel_y = to_vector((1 - y_.normalize(y)) * height_);
  std::string text;
  for (size_t i = 0; i < pixel_x.size(); ++i) {
    if (!std::isfinite(pixel_x[i] + pixel_y[i])) continue;
    const auto clamp_coordinate = [](double value) { return std::clamp(value, -1e4, 1e4); };
    text += fmt::format("{}{:.1f} {:.1f}{}", is_connected && !text.empty() ? 'L' : 'M',
                        clamp_coordinate(pixel_x[i]), clamp_coordinate(pixel_y[i]), is_connected ? "" : "h0");
  }
  return text;
}

Plot& Plot::add_line(const Tensor& x, const Tensor& y, std::string_view style) {
  elements_ += fmt::format(R"(<path class="line {}" d="{}"/>)", style, format_path(x, y, true));
  return *this;
}

Plot& Plot::add_histogram(const Tensor& edges, const Tensor& heights, std::string_view style) {
  return add_line(edges.repeat_interleave(2), at::constant_pad_nd(heights.repeat_interleave(2), {1, 1}),
                  style);
}

Plot& Plot::add_scatter(const Tensor& x, const Tensor& y, std::string_view style) {
  elements_ += fmt::format(R"(<path class="dots {}" d="{}"/>)", style, format_path(x, y, false));
  return *this;
}

Plot& Plot::add_image(const Tensor& pixels) {
  elements_ += fmt::format(R"(<image width="{}" height="{}" preserveAspectRatio="none" href="{}"/>)", width_,
                           height_, make_png_data_url(encode_png(pixels)));
  return *this;
}

std::string Plot::render_svg() const {
  const auto normalize_value = [](const Axis& axis, double value) {
    return axis.normalize(torch::tensor(value, torch::kDouble)).item<double>();
  };
  const auto format_title = [](const Axis& axis) {
    return escape_html(fmt::format("{:.40}{}", axis.title, axis.is_logarithmic ? " (log scale)" : ""));
  };
  std::string axes;
  for (const double value :
       x_.compute_ticks(static_cast<int>(width_ / (x_.clock == Clock::kNone ? 44 : 76)))) {
    axes += fmt::format(
        R"(<path class="axis" d="M{0:.1f} {1}v4"/><text x="{0:.1f}" y="{2}" text-anchor="middle">{3}</text>)",
        normalize_value(x_, value) * width_, height_, height_ + 16, x_.format_label(value));
  }
  size_t max_label_length = 0;
  for (const double value :
       y_.has_ticks ? y_.compute_ticks(static_cast<int>(height_ / 32)) : std::vector<double>()) {
    max_label_length = std::max(max_label_length, y_.format_label(value).size());
    axes += fmt::format(
        R"(<path class="axis" d="M0 {0:.1f}h-4"/><text x="-7" y="{0:.1f}" dy="3.5" text-anchor="end">{1}</text>)",
        (1 - normalize_value(y_, value)) * height_, y_.format_label(value));
  }
  const double left_margin =
      y_.has_ticks ? 28 + 6.2 * static_cast<double>(std::max<size_t>(max_label_length, 5)) : 16;
  const double bottom_margin = x_.title.empty() ? 22 : 38;
  axes += fmt::format(R"(<path class="axis" d="M0 {}V{}H{}"/>)", y_.has_ticks ? 0 : height_, height_, width_);
  axes += fmt::format(R"(<text class="title" x="{}" y="{}">{}</text>)", width_ / 2, height_ + 33,
                      x_.title.empty() ? "" : format_title(x_));
  axes += fmt::format(R"svg(<text class="title" transform="translate({} {})rotate(-90)">{}</text>)svg",
                      12 - left_margin, height_ / 2, format_title(y_));
  return fmt::format(
      R"(<svg viewBox="{:.0f} -8 {:.0f} {:.0f}" role="img"><svg width="{}" height="{}">{}</svg>{}</svg>)",
      -left_margin, left_margin + width_ + 16, height_ + 8 + bottom_margin, width_, height_, elements_, axes);
}

}  // namespace dgm::report
