#include "api/extrapolation.h"

#include "core/text.h"

namespace dgm::api {

ExtrapolationCheck::ExtrapolationCheck(const TableModel& model)
    : views_(model), columns_(model.schema().columns()) {}

void ExtrapolationCheck::add_values(int64_t column, const torch::Tensor& values) {
  constexpr double kMargin = 0.25;  // of the range
  const Column& spec = columns_[column];
  if (spec.type != ColumnType::kReal || spec.range.periodic) return;
  const ColumnSummary& summary = views_.get_calibration().columns[column];
  if (summary.stddev == 0) return;
  const double margin = kMargin * (summary.high - summary.low);
  const torch::Tensor outliers =
      values.index({((values < summary.low - margin) | (values > summary.high + margin)) &
                    ~at::isin(values, to_tensor(spec.values))});
  far_values_.add(outliers.numel(), [&] {
    return fmt::format("{} = {} is far outside the training range of about {} to {}", spec.name,
                       spec.format_value(outliers[0].item<double>()), spec.format_value(summary.low),
                       spec.format_value(summary.high));
  });
}

void ExtrapolationCheck::add_values(const std::map<int64_t, double>& values) {
  for (const auto& [column, value] : values) add_values(column, torch::full({1}, value, torch::kDouble));
}

void ExtrapolationCheck::add_rows(const torch::Tensor& x, const torch::Tensor& context) {
  for (const auto& [column, values] : std::views::enumerate(concat_columns(x, context).unbind(1)))
    add_values(column, values);
}

void ExtrapolationCheck::add_range(int64_t column, const Interval& range) {
  const ColumnSummary& summary = views_.get_calibration().columns[column];
  if (summary.stddev == 0 ||
      std::ranges::any_of(columns_[column].values, std::bind_front(&Interval::contains, range)))
    return;
  // The rounding removes the last bit, by which a strict bound differs from the one that was typed.
  const double nearest = std::clamp(summary.mean, range.low, range.high);
  add_values({{column, std::isnormal(nearest) ? parse_real("--given", fmt::format("{:.15g}", nearest)) : 0}});
}

void ExtrapolationCheck::log_warning(const Logger& logger) const {
  if (far_values_.count == 0) return;
  logger.warn(
      fmt::format("{}{}, so the result is an extrapolation", far_values_.first_location,
                  far_values_.count > 1
                      ? fmt::format(" (with {})", format_count(far_values_.count - 1, "more such value"))
                      : ""));
}

}  // namespace dgm::api
