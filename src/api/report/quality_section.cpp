#include "api/report/quality_section.h"

#include "api/report/layout.h"

namespace dgm::report {
namespace {

std::string render_rate_table(std::string_view heading, const std::vector<SampleQuality::Rate>& rates) {
  if (rates.empty()) return "";
  std::string html = fmt::format("<table><tr><th>{}</th><th>data</th><th>samples</th></tr>", heading);
  for (const auto& [description, data, samples] : rates)
    html += fmt::format("<tr><td>{}</td><td>{:.2f}%</td><td>{:.2f}%</td></tr>",
                        description.empty() ? "(none)" : escape_html(description), 100 * data, 100 * samples);
  return render_card(html + "</table>");
}

}  // namespace

std::string render_quality_section(const SampleQuality& quality) {
  const std::string_view realism =
      quality.detection >= 0.9   ? "A classifier can hardly tell the samples from the data."
      : quality.detection >= 0.5 ? "A classifier tells some samples from the data."
                                 : "A classifier easily tells the samples from the data.";
  const std::string_view disclosure =
      quality.may_disclose_rows()
          ? "<b>The samples are closer to the training rows than new rows would be, so do not share them.</b>"
          : "They show no sign of copying the training rows, which is not a formal guarantee of privacy.";
  const std::string baseline = quality.has_test_rows ? "test rows" : "other training rows";
  return render_section(
      "Synthetic data",
      fmt::format("{} {} These measures assume that this table is the one that the model was trained on.",
                  realism, disclosure),
      render_card_grid(
          render_statistic("detection score", fmt::format("{:.3f}", quality.detection),
                           "1 is indistinguishable; 0 is always detected") +
          render_statistic("closer to training rows", fmt::format("{:.3f}", quality.closer_to_train),
                           "0.5 is ideal; compared with " + baseline) +
          render_statistic("copies", fmt::format("{:.2f}%", 100 * quality.copies),
                           "of the samples, beyond the rate among " + baseline) +
          render_statistic("missing-value patterns", fmt::format("{:.3f}", quality.missing_pattern_distance),
                           "total variation distance; 0 is ideal")) +
          "<p></p>" +
          render_card_grid(render_rate_table("rows that break", quality.broken_relations) +
                               render_rate_table("missing columns", quality.missing_patterns),
                           "wide"));
}

std::string render_coverage_section(const std::vector<Coverage>& coverage) {
  if (coverage.empty()) return "";
  std::string html = "<table><tr><th>column</th><th>rows</th>";
  for (const double level : Coverage::kLevels) html += fmt::format("<th>{:.0f}% interval</th>", 100 * level);
  for (const auto& [column, row_count, fractions] : coverage) {
    html += fmt::format("</tr><tr><td>{}</td><td>{}</td>", escape_html(column), row_count);
    for (const auto& [level, fraction] : std::views::zip(Coverage::kLevels, fractions)) {
      const bool is_significant =
          std::abs(fraction - level) > 3 * std::sqrt(level * (1 - level) / static_cast<double>(row_count));
      html +=
          fmt::format("<td{}>{:.1f}%</td>", is_significant ? R"( class="anomalous")" : "", 100 * fraction);
    }
  }
  return render_section(
      "Coverage",
      "How often a row's value lies in the model's central interval for that row's context. Less than "
      "the interval's level means overconfidence. A highlighted figure is over three standard errors from "
      "it.",
      render_card(html + "</tr></table>"));
}

}  // namespace dgm::report
