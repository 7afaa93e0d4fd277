#include "api/report/report_json.h"

#include <nlohmann/json.hpp>

namespace dgm::api {
namespace {

nlohmann::ordered_json quality_to_json(const std::optional<SampleQuality>& quality) {
  if (!quality) return {{"detection", nullptr}, {"closer_to_train", nullptr}, {"copies", nullptr}};
  const auto rates_to_json = [](const std::vector<SampleQuality::Rate>& rates, const char* key) {
    nlohmann::ordered_json list = nlohmann::ordered_json::array();
    for (const auto& [description, data, samples] : rates)
      list.push_back({{key, description}, {"data", data}, {"samples", samples}});
    return list;
  };
  return {{"detection", quality->detection},
          {"closer_to_train", quality->closer_to_train},
          {"copies", quality->copies},
          {"has_test_rows", quality->has_test_rows},
          {"may_disclose_rows", quality->may_disclose_rows()},
          {"broken_relations", rates_to_json(quality->broken_relations, "relation")},
          {"missing_pattern_distance", quality->missing_pattern_distance},
          {"missing_patterns", rates_to_json(quality->missing_patterns, "columns")}};
}

}  // namespace

std::string format_report_json(const Report& report) {
  nlohmann::ordered_json json = quality_to_json(report.quality);
  for (const Coverage& coverage : report.coverage) {
    for (const auto& [level, fraction] : std::views::zip(Coverage::kLevels, coverage.fractions))
      json["coverage"][coverage.column][fmt::to_string(level)] = fraction;
  }
  return json.dump();
}

}  // namespace dgm::api
