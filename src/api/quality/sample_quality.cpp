#include "dgm/api/sample_quality.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "api/quality/detection.h"
#include "api/quality/disclosure.h"
#include "columns/relation_map.h"
#include "core/checks.h"
#include "core/tensors.h"
#include "dgm/columns/inference.h"

namespace dgm {
namespace {

std::vector<SampleQuality::Rate> measure_broken_relations(Schema schema, const torch::Tensor& data,
                                                          const torch::Tensor& samples) {
  schema.relations.clear();
  std::vector<SampleQuality::Rate> rates;
  for (const Relation& relation : infer_relations(schema, data, {.categories = true})) {
    schema.relations = {relation};
    const RelationMap map(schema);
    const auto compute_rate = [&](const torch::Tensor& rows) {
      return (map.remove_derived(rows).log_det.select(1, relation.target) < 0)
          .to(torch::kDouble)
          .mean()
          .item<double>();
    };
    rates.push_back({relation.get_description(schema.features), compute_rate(data), compute_rate(samples)});
  }
  return rates;
}

void add_missing_patterns(const Schema& schema, const Dataset& data, const Dataset& samples,
                          SampleQuality& quality) {
  constexpr size_t kMaxPatterns = 8;
  if (!contains_nan(data.x) && !contains_nan(samples.x)) return;
  std::map<std::vector<std::string_view>, SampleQuality::Rate> patterns;
  const auto add_rows = [&](const Dataset& rows, double SampleQuality::Rate::* rate) {
    const auto cells = rows.x.accessor<double, 2>();
    for (int64_t row = 0; const double weight : to_vector(normalize_weights(rows.x, rows.weight))) {
      std::vector<std::string_view> names;
      for (const auto& [i, column] : std::views::enumerate(schema.features)) {
        if (std::isnan(cells[row][i])) names.emplace_back(column.name);
      }
      patterns[names].*rate += weight;
      ++row;
    }
  };
  add_rows(data, &SampleQuality::Rate::data);
  add_rows(samples, &SampleQuality::Rate::samples);
  for (auto& [names, rate] : patterns) {
    quality.missing_pattern_distance += std::abs(rate.data - rate.samples) / 2;
    quality.missing_patterns.push_back({fmt::to_string(fmt::join(names, ", ")), rate.data, rate.samples});
  }
  std::ranges::stable_sort(quality.missing_patterns, std::greater(),
                           [](const SampleQuality::Rate& rate) { return rate.data + rate.samples; });
  quality.missing_patterns.resize(std::min(kMaxPatterns, patterns.size()));
}

}  // namespace

SampleQuality assess_samples(const Schema& schema, const Dataset& data, const Dataset& samples,
                             const torch::Tensor& test) {
  const auto convert_rows = [&](std::string_view name, const Dataset& rows, bool has_context) {
    check_at_least(fmt::format("the row count of {}", name), rows.rows(), 1);
    check_shape(name, rows.x, {rows.rows(), std::ssize(schema.features)});
    if (has_context)
      check_shape(fmt::format("the context of {}", name), rows.context,
                  {rows.rows(), std::ssize(schema.context)});
    return rows.map_tensors(
        [](const torch::Tensor& part) { return part.detach().to(torch::kCPU, torch::kDouble); });
  };
  const Dataset real = convert_rows("data", data, !schema.context.empty());
  const Dataset synthetic = convert_rows("samples", samples, !schema.context.empty());
  const torch::Tensor held_out = test.defined() ? convert_rows("test", {test}, false).x : test;
  SampleQuality quality{
      .detection = quality::measure_detection(schema, real, synthetic),
      .closer_to_train = quality::measure_closeness(schema.features, real.x, held_out, synthetic.x),
      .copies = quality::measure_copies(real.x, held_out, synthetic.x),
      .has_test_rows = test.defined(),
      .broken_relations = measure_broken_relations(schema, real.x, synthetic.x),
      .row_count = std::min({real.rows(), synthetic.rows(), (test.defined() ? held_out : real.x).size(0)})};
  add_missing_patterns(schema, real, synthetic, quality);
  return quality;
}

}  // namespace dgm
