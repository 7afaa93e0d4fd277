#include "queries/column_integrator.h"

#include "core/tensors.h"

namespace dgm::queries {

using torch::Tensor;

ColumnIntegrator::ColumnIntegrator(Column column, const Tensor& samples, int64_t index)
    : column_(std::move(column)) {
  constexpr double kMaxNode = 12;
  if (column_.type != ColumnType::kReal) return;
  Tensor rows = samples.cpu().clone();
  const Tensor all_cells = drop_nans(rows.select(1, index)).clone();
  rows.select(1, index).masked_fill_(at::isin(rows.select(1, index), to_tensor(column_.values)),
                                     std::nan(""));
  // A column of nearly all point masses has too few samples. The middle seventh of its limits is about its
  // range.
  if (const double span = column_.limits.high - column_.limits.low;
      drop_nans(rows.select(1, index)).numel() < 8)
    rows = (std::isfinite(span)
                ? column_.limits.low + span * torch::linspace(3.0 / 7, 4.0 / 7, 9, torch::kDouble)
                : all_cells)
               .unsqueeze(1)
               .expand({-1, rows.size(1)});
  regression_.emplace(rows, index,
                      to_tensor(std::array{0.002, 0.03, 0.13, 0.3, 0.5, 0.7, 0.87, 0.97, 0.998}));
  const std::vector<double> quantiles =
      to_vector(drop_nans(rows.select(1, index)).quantile(to_tensor(std::array{0.03, 0.5, 0.97})));
  center_ = quantiles[1];
  scale_ =
      std::max({quantiles[2] - quantiles[0], 2 * column_.grid.step, 1e-9 * std::abs(center_), 1e-300}) / 2;

  // A bound may be a point mass, or have an infinite density.
  const double low = std::max({column_.range.low, column_.support.low, column_.limits.low});
  const double high = std::min({column_.range.high, column_.support.high, column_.limits.high});
  support_ = {low + 1e-6 * scale_, std::max(high - 1e-6 * scale_, low + 1e-6 * scale_)};
  domain_ = {std::max(from_value(low - 0.499 * column_.grid.step), -kMaxNode),
             std::min(from_value(high + 0.499 * column_.grid.step), kMaxNode)};
}

std::vector<double> ColumnIntegrator::select_first_nodes(std::span<const double> quantiles) const {
  std::vector<double> nodes;
  for (const double quantile : quantiles) {
    const double node = std::clamp(from_value(quantile), domain_.low, domain_.high);
    if (nodes.empty() || node > nodes.back() + 1e-3) nodes.push_back(node);
  }
  if (nodes.size() >= 3) return nodes;
  const double first = std::max(domain_.low, nodes.front() - 1);
  const double last = std::max(std::min(domain_.high, nodes.back() + 1), first + 1e-3);
  return {first, std::lerp(first, last, 0.4), last};
}

std::vector<AdaptiveQuadrature> ColumnIntegrator::run_quadratures(const CellDensity& density) const {
  const int64_t row_count = density.get_rows().size(0);
  const torch::TensorOptions options = density.get_rows().options();
  const std::vector<double> quantiles = to_vector(regression_->predict_quantiles(density.get_rows()));
  const auto row_quantiles = std::views::chunk(quantiles, std::ssize(quantiles) / row_count);
  std::vector<AdaptiveQuadrature> quadratures(row_count);
  std::vector<int64_t> rows(std::from_range, std::views::iota(int64_t{0}, row_count));
  for (bool is_first_round = true;; is_first_round = false) {
    std::vector<double> nodes, values;
    std::vector<int64_t> node_rows;
    for (const int64_t row : rows) {
      nodes.append_range(is_first_round ? select_first_nodes(row_quantiles[row])
                                        : quadratures[row].select_nodes(domain_));
      node_rows.resize(nodes.size(), row);
    }
    if (nodes.empty()) return quadratures;
    for (const double node : nodes) {
      // The offset keeps a node off a point mass.
      const double value = std::clamp(to_value(node), support_.low, support_.high);
      values.push_back(std::ranges::binary_search(column_.values, value) ? value + 1e-7 * scale_ : value);
    }
    const std::vector<double> scores = to_vector(
        density.score_values(torch::tensor(node_rows).to(options.device()), to_tensor(values).to(options)));
    for (const auto& [row, node, score] : std::views::zip(node_rows, nodes, scores))
      quadratures[row].add_node(node, score + std::log(scale_ * std::cosh(node)));
    rows.clear();
    std::ranges::unique_copy(node_rows, std::back_inserter(rows));
  }
}

std::vector<CellDistribution> ColumnIntegrator::integrate(const CellDensity& density) const {
  const int64_t row_count = density.get_rows().size(0);
  const torch::TensorOptions options = density.get_rows().options();
  const int64_t value_count = std::ssize(column_.values);
  const std::vector<double> point_scores =
      value_count == 0
          ? std::vector<double>()
          : to_vector(density.score_values(
                torch::arange(row_count * value_count, options.dtype(torch::kLong)).floor_divide(value_count),
                to_tensor(column_.values).to(options).repeat(row_count)));
  const std::vector<AdaptiveQuadrature> quadratures =
      column_.type == ColumnType::kReal ? run_quadratures(density) : std::vector<AdaptiveQuadrature>();

  std::vector<CellDistribution> distributions;
  distributions.reserve(row_count);
  for (int64_t row = 0; row < row_count; ++row) {
    const std::span scores = std::span(point_scores).subspan(row * value_count, value_count);
    double log_scale = quadratures.empty() ? -HUGE_VAL : quadratures[row].get_max_log_density();
    for (const double score : scores) log_scale = std::fmax(log_scale, score);
    std::vector<Segment> segments;
    if (!quadratures.empty()) quadratures[row].append_segments(log_scale, segments);
    double last_node = std::nan("");
    double last_value = 0;
    for (auto& [low, high, mass] : segments) {
      low = low == last_node ? last_value : to_value(low);
      last_node = high;
      high = last_value = to_value(high);
    }
    const auto first_point = std::ssize(segments);
    for (const auto& [value, score] : std::views::zip(column_.values, scores))
      segments.push_back({value, value, std::exp(score - log_scale)});
    std::ranges::inplace_merge(segments, segments.begin() + first_point);
    distributions.emplace_back(std::move(segments), log_scale);
  }
  return distributions;
}

}  // namespace dgm::queries
