#include "api/report/charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "api/report/plot.h"
#include "core/tensors.h"

namespace dgm::report {
namespace {

using torch::Tensor;

constexpr int64_t kMaxScatterPoints = 1500;

/// Returns the relative frequency of each of `column.values` among the non-missing `cells`.
Tensor compute_value_frequencies(const Column& column, const Tensor& cells) {
  const Tensor values = torch::tensor(column.values, torch::kDouble);
  const Tensor observed = drop_nans(cells).contiguous();
  const Tensor codes = at::searchsorted(values, observed).clamp_max(values.size(0) - 1);
  return codes.index({values.take(codes) == observed}).bincount({}, values.size(0)).to(torch::kDouble) /
         std::max<int64_t>(1, observed.size(0));
}

/// Renders a data bar and a sample bar for each of the most frequent `column.values`.
std::string render_value_bars(const Column& column, const Tensor& data, const Tensor& samples) {
  constexpr int64_t kMaxBars = 6;
  if (column.values.empty()) return "";
  const Tensor frequencies =
      at::stack({compute_value_frequencies(column, data), compute_value_frequencies(column, samples)}, 1);
  const bool is_real = column.type == ColumnType::kReal;
  const double max_frequency = is_real ? 1 : frequencies.max().item<double>();
  const Tensor most_frequent =
      std::get<1>(frequencies.select(1, 0).topk(std::min(kMaxBars, frequencies.size(0))));
  std::string html;
  for (const double index : to_vector(most_frequent)) {
    const std::vector<double> frequency = to_vector(frequencies[static_cast<int64_t>(index)]);
    html += fmt::format(
        R"(<div class="bars"><span>{}{}</span><i class="data" style="width:{:.1f}%"></i><em>{:.1f}%</em><i class="samples" style="width:{:.1f}%"></i><em>{:.1f}%</em></div>)",
        is_real ? "exactly " : "", escape_html(column.format_category(static_cast<size_t>(index))),
        100 * frequency[0] / max_frequency, 100 * frequency[0], 100 * frequency[1] / max_frequency,
        100 * frequency[1]);
  }
  return frequencies.size(0) > kMaxBars
             ? html + fmt::format("<small>and {} more</small>", frequencies.size(0) - kMaxBars)
             : html;
}

Tensor select_continuous_values(const Column& column, const Tensor& cells) {
  if (column.is_ordinal()) return drop_nans(cells);
  return cells.index({~(cells.isnan() | at::isin(cells, torch::tensor(column.values, torch::kDouble)))});
}

/// Returns histogram bin edges for `axis`. If `column` has a grid, the bin width is a multiple of its step.
Tensor compute_bin_edges(const Column& column, const Axis& axis, int64_t bin_count) {
  const auto [step, origin] = column.grid;
  if (step == 0 || axis.is_logarithmic)
    return axis.denormalize(torch::linspace(0, 1, bin_count + 1, torch::kDouble));
  const double width = step * std::ceil((axis.high - axis.low) / static_cast<double>(bin_count) / step);
  const double first = origin + step * (std::floor((axis.low - origin) / step) - 0.5);
  return first + width * torch::arange(std::ceil((axis.high - first) / width) + 1, torch::kDouble);
}

Axis make_axis(const std::vector<Column>& columns, int64_t i, const Tensor& data) {
  const Axis continuous_axis =
      Axis::from_values(columns[i], select_continuous_values(columns[i], data.select(1, i)));
  const Axis full_axis = Axis::from_values(columns[i], data.select(1, i));
  // Exclude distant point masses, such as sentinel values, which would compress the continuous values.
  return full_axis.high - full_axis.low > 3 * (continuous_axis.high - continuous_axis.low) ? continuous_axis
                                                                                           : full_axis;
}

/// Returns a Gaussian-smoothed histogram [bin_count, bin_count] of `x` and `y` in [0, 1], origin bottom left.
Tensor compute_smoothed_histogram(const Tensor& x, const Tensor& y, int64_t bin_count) {
  constexpr double kBandwidth = 0.011;
  const Tensor points = at::stack({y, x}, 1);
  const Tensor counts = std::get<0>(at::histogramdd(points.index({points.isfinite().all(1)}),
                                                    {bin_count, bin_count}, std::vector{0.0, 1.0, 0.0, 1.0}));
  const Tensor centers = torch::linspace(0, 1, bin_count, torch::kDouble);
  const Tensor kernel = (((centers - centers.unsqueeze(1)) / kBandwidth).square() / -2).softmax(1);
  return kernel.mm(counts).mm(kernel.t());
}

/// Maps `mass` [height, width] to RGB bytes by cumulative mass, so that the colours are independent of scale.
Tensor apply_colormap(const Tensor& mass) {
  const Tensor colormap = torch::tensor({{255.0, 255.0, 255.0},
                                         {254.0, 227.0, 190.0},
                                         {253.0, 172.0, 100.0},
                                         {231.0, 104.0, 38.0},
                                         {150.0, 48.0, 12.0}},
                                        torch::kDouble);
  const auto [sorted, order] = mass.nan_to_num().flatten().sort();
  const Tensor cumulative =
      at::empty_like(sorted).index_copy(0, order, sorted.cumsum(0) / sorted.sum()).nan_to_num();
  const Tensor position =
      (cumulative.pow(0.6) * (colormap.size(0) - 1)).clamp(0, static_cast<double>(colormap.size(0)) - 1.001);
  const Tensor stop = position.to(torch::kLong);
  return colormap.index({stop})
      .lerp(colormap.index({stop + 1}), position.frac().unsqueeze(1))
      .round()
      .to(torch::kByte)
      .view({mass.size(0), mass.size(1), 3})
      .flip(0);
}

}  // namespace

std::string render_learning_chart(const std::vector<LearningCurve>& curves) {
  std::vector<Tensor> tables;  // [points, 3]
  for (const LearningCurve& curve : curves) {
    std::vector<double> numbers;
    for (const auto& [epoch, loss, valid_loss] : curve.points)
      numbers.insert(numbers.end(), {epoch, -loss, -valid_loss});
    tables.push_back(torch::tensor(numbers, torch::kDouble).view({-1, 3}));
  }
  const Tensor points = tables.empty() ? torch::empty({0, 3}) : at::cat(tables);
  const Tensor scores = drop_nans(points.slice(1, 1).flatten());
  if (points.size(0) < 2 || scores.numel() < 2)
    return "<p>This model was fitted in one step, or its file contains no training history.</p>";

  // Clip the low scores of the first epochs, which would compress the y-axis.
  const auto max_score = scores.max().item<double>();
  const double span = std::max(1.5 * (max_score - scores.quantile(0.1).item<double>()), 1e-3);
  Plot plot({0, points.select(1, 0).max().item<double>(), "epoch"},
            {max_score - span, max_score + 0.05 * span, "log-density, nats per row"}, 400, 220);
  std::string legend;
  for (size_t i = 0; i < tables.size(); ++i) {
    const std::string color = fmt::format("c{}", i % 6);
    plot.add_line(tables[i].select(1, 0), tables[i].select(1, 1), color + " faint")
        .add_line(tables[i].select(1, 0), tables[i].select(1, 2), color);
    legend += fmt::format(R"(<b class="{}">{}</b>)", color, escape_html(curves[i].model));
  }
  return fmt::format(R"({}<p class="legend">{}</p>)", plot.render_svg(), legend);
}

std::string render_calibration_chart(const Tensor& data_scores, const Tensor& sample_scores) {
  const Tensor levels = torch::linspace(0, 1, 101, torch::kDouble);
  const Tensor thresholds = sample_scores.nanquantile(1 - levels);
  const Tensor rows_below =
      at::searchsorted(std::get<0>(data_scores.nan_to_num(-INFINITY).sort()), thresholds).to(torch::kDouble);
  const Tensor coverage = 100 - 100 * rows_below / data_scores.size(0);
  Plot plot({0, 100, "% of the model in its densest region"}, {0, 100, "% of the rows in that region"}, 400,
            220);
  plot.add_line(100 * levels, 100 * levels, "axis faint").add_line(100 * levels, coverage, "c0");
  return fmt::format(
      R"({}<p class="legend">The densest 50%, 90% and 99% hold {:.0f}%, {:.0f}% and {:.1f}% of the rows.</p>)",
      plot.render_svg(), coverage[50].item<double>(), coverage[90].item<double>(),
      coverage[99].item<double>());
}

std::string render_column_chart(const Column& column, const Tensor& data, const Tensor& samples,
                                int64_t row_count) {
  if (column.type != ColumnType::kReal) return render_value_bars(column, data, samples);
  const Tensor continuous_data = select_continuous_values(column, data);
  Axis axis = Axis::from_values(column, continuous_data);
  const int64_t bin_count = std::llround(2.5 * std::cbrt(std::min(continuous_data.size(0), row_count)));
  const Tensor edges = compute_bin_edges(column, axis, std::clamp<int64_t>(bin_count, 8, 48));
  const auto compute_heights = [&](const Tensor& cells) {
    return std::get<0>(at::histogram(cells, edges)) / std::max<int64_t>(1, cells.size(0));
  };
  const Tensor data_heights = compute_heights(continuous_data);
  const Tensor sample_heights = compute_heights(select_continuous_values(column, samples));
  axis.title = axis.is_logarithmic ? " " : "";
  const auto max_height = at::maximum(data_heights, sample_heights).max().item<double>();
  Plot plot(axis, {.low = 0, .high = 1.05 * max_height + 1e-9, .has_ticks = false}, 220, 96);
  plot.add_histogram(edges, data_heights, "data filled").add_histogram(edges, sample_heights, "samples");
  return plot.render_svg() + render_value_bars(column, data, samples);
}

// Dependence is measured by the mutual information of the binned ranks.
std::vector<ColumnPair> find_dependent_pairs(const std::vector<Column>& columns, const Tensor& data,
                                             size_t count) {
  constexpr size_t kMaxColumns = 200;
  const Tensor subsample = subsample_rows(data);
  const int64_t bin_count = std::clamp<int64_t>(std::llround(std::sqrt(subsample.size(0)) / 5), 2, 10);
  std::vector<int64_t> real_columns;
  std::vector<Tensor> indicators;
  for (int64_t i = 0; i < std::ssize(columns) && real_columns.size() < kMaxColumns; ++i) {
    if (columns[i].type != ColumnType::kReal && !columns[i].is_ordinal()) continue;
    const Tensor cells = subsample.select(1, i).nan_to_num();
    real_columns.push_back(i);
    indicators.push_back(at::one_hot(
        (at::searchsorted(std::get<0>(cells.sort()), cells) * bin_count).floor_divide(subsample.size(0)),
        bin_count));
  }
  if (real_columns.size() < 2) return {};
  const Tensor indicator_matrix = at::cat(indicators, 1).to(torch::kFloat);
  const Tensor joint = indicator_matrix.t().mm(indicator_matrix) / indicator_matrix.size(0);
  const Tensor mutual_information =
      at::xlogy(joint, joint / indicator_matrix.mean(0).outer(indicator_matrix.mean(0)))
          .nan_to_num()
          .view({std::ssize(real_columns), bin_count, std::ssize(real_columns), bin_count})
          .sum({1, 3});

  // Each column appears in at most two pairs, so that one correlated group does not dominate.
  std::vector<ColumnPair> pairs;
  std::vector<int> use_counts(real_columns.size());
  for (const double flat_index : to_vector(mutual_information.flatten().argsort(/*stable=*/true, 0, true))) {
    const size_t a = static_cast<size_t>(flat_index) / real_columns.size();
    const size_t b = static_cast<size_t>(flat_index) % real_columns.size();
    if (a >= b || use_counts[a] == 2 || use_counts[b] == 2 || pairs.size() == count) continue;
    ++use_counts[a];
    ++use_counts[b];
    pairs.push_back({real_columns[a], real_columns[b]});
  }
  return pairs;
}

std::string render_pair_chart(const std::vector<Column>& columns, ColumnPair pair, const Tensor& data,
                              const Tensor& samples) {
  const Tensor plotted_rows = subsample_rows(data, kMaxScatterPoints / 2);
  const auto render_scatter = [&](const Tensor& rows, std::string_view style) {
    return Plot(make_axis(columns, pair[0], data), make_axis(columns, pair[1], data), 190, 170)
        .add_scatter(rows.select(1, pair[0]), rows.select(1, pair[1]), style)
        .render_svg();
  };
  return render_scatter(plotted_rows, "data") +
         render_scatter(samples.slice(0, 0, plotted_rows.size(0)), "samples");
}

std::string render_density_map(const TableModel& model, ColumnPair pair, const Tensor& data,
                               const Tensor& samples) {
  constexpr int64_t kResolution = 240;
  const std::vector<Column>& columns = model.schema().features;
  const Axis x = make_axis(columns, pair[0], data);
  const Axis y = make_axis(columns, pair[1], data);
  Tensor mass;
  const bool has_joint_density =
      model.schema().relations.empty() && !columns[pair[0]].is_ordinal() && !columns[pair[1]].is_ordinal();
  if (has_joint_density && model.inner().features() == 2 && model.context() == 0 && model.is_exact()) {
    const Tensor edges = torch::linspace(0, 1, kResolution + 1, torch::kDouble);
    const Tensor centers = edges.slice(0, 1) - 0.5 / kResolution;
    const Tensor points = samples[0].repeat({kResolution, kResolution, 1});
    points.select(2, pair[0]).copy_(x.denormalize(centers));
    points.select(2, pair[1]).copy_(y.denormalize(centers).unsqueeze(1));
    mass = model.log_prob(points).cpu().flatten().softmax(0).view({kResolution, kResolution}) *
           y.denormalize(edges).diff().outer(x.denormalize(edges).diff());
  } else {
    // Jitter the samples within their grid step to avoid aliasing.
    const at::Generator generator = make_generator(0);
    const auto add_jitter = [&](int64_t i) {
      return samples.select(1, i) +
             columns[i].grid.step * (torch::rand({samples.size(0)}, generator, torch::kDouble) - 0.5);
    };
    mass = compute_smoothed_histogram(x.normalize(add_jitter(pair[0])), y.normalize(add_jitter(pair[1])),
                                      kResolution);
  }
  const Tensor plotted_rows = subsample_rows(data, kMaxScatterPoints / 2);
  return Plot(x, y, 860, 440)
      .add_image(apply_colormap(mass))
      .add_scatter(plotted_rows.select(1, pair[0]), plotted_rows.select(1, pair[1]), "over")
      .render_svg();
}

}  // namespace dgm::report
