#include "api/report/report.h"

#include <fmt/ranges.h>
#include <torch/utils.h>

#include "api/report/charts.h"
#include "api/report/layout.h"
#include "api/report/plot.h"
#include "api/report/quality_section.h"
#include "api/report/style.h"
#include "core/rows.h"
#include "core/tensors.h"
#include "core/text.h"
#include "dgm/core/error.h"
#include "dgm/ensemble/ensemble.h"
#include "montecarlo/weighted_mean.h"
#include "tables/arrays/image_grid.h"

namespace dgm::report {
namespace {

constexpr std::string_view kLegendHtml =
    R"(the <b class="data">data</b> against the model's <b class="samples">samples</b>)";

/// Returns `input` with its weighted rows replaced by unweighted rows, using systematic resampling.
ReportInput resample_by_weight(ReportInput input) {
  constexpr int64_t kMinRowCount = 20'000;
  if (!input.data.weight.defined()) return input;
  const int64_t count =
      std::max(input.data.rows(), std::min(kMinRowCount, 3'000'000 / input.model.features()));
  const torch::Tensor positions = (torch::arange(count, torch::kDouble) + 0.5) / count;
  const torch::Tensor rows =
      at::searchsorted(normalize_weights(input.data.x, input.data.weight).cumsum(0), positions)
          .clamp_max(input.data.rows() - 1)
          .index_select(0, torch::randperm(count, input.generator, torch::kLong));
  input.data.weight = torch::Tensor();
  input.data = input.data.select(rows);
  input.log_prob = input.log_prob.index_select(0, rows);
  return input;
}

/// Samples the model, conditioned on the contexts of random data rows. Drops samples that contain NaN.
Dataset draw_samples(const ReportInput& input) {
  const int64_t count = std::clamp<int64_t>(3'000'000 / input.model.features(), 1000, 200'000);
  torch::Tensor context = input.data.context;
  if (context.defined())
    context =
        context.index_select(0, torch::randint(context.size(0), {count}, input.generator, torch::kLong));
  const Dataset samples{input.model.sample(count, context, input.generator).cpu(), context};
  return samples.select((~samples.x.isnan().any(1)).nonzero().squeeze(1));
}

std::string render_summary(const ReportInput& input) {
  const Model& inner = input.model.inner();
  const auto* ensemble = inner.as<Ensemble>();
  int64_t parameter_count = 0;
  for (const torch::Tensor& parameter : inner.parameters()) parameter_count += parameter.numel();
  const torch::Tensor finite_rows = input.log_prob.isfinite().nonzero().squeeze(1);
  const int64_t impossible_count = input.log_prob.size(0) - finite_rows.size(0);
  const torch::Tensor averaged_rows = finite_rows.numel() > 0 ? finite_rows : torch::arange(impossible_count);
  montecarlo::WeightedMean scores;
  scores.add(gather_rows(input.log_prob, averaged_rows), gather_rows(input.data.weight, averaged_rows));

  return render_card_grid(
      render_statistic(
          "model", inner.recipe().value().model,
          ensemble != nullptr ? ensemble->get_summary() : format_count(parameter_count, "parameter")) +
      render_statistic(
          "mean log-density", fmt::format("{:.3f} ± {:.3f}", scores.get_mean(), scores.get_std_error()),
          fmt::format(
              "nats per row{}{}{}", input.data.weight.defined() ? ", weighted by " + input.weight_name : "",
              inner.is_exact() ? "" : ", estimated",
              impossible_count > 0 ? ", without " + format_count(impossible_count, "impossible row") : "")) +
      render_statistic("rows", fmt::to_string(input.data.rows()),
                       input.skipped_row_count > 0
                           ? fmt::format("and {} skipped for missing values", input.skipped_row_count)
                           : "none skipped") +
      render_statistic(
          "columns", fmt::to_string(input.model.features()),
          input.model.context() > 0
              ? fmt::format("given {}", fmt::join(get_column_names(input.model.schema().context), ", "))
              : "modelled jointly"));
}

std::string render_fit_section(const ReportInput& input, const Dataset& samples) {
  const Dataset scored_samples = samples.slice(0, input.model.is_exact() ? 20'000 : 2000);
  return render_section(
      "Fit", "Training is dashed, and validation solid. A calibrated model follows the diagonal.",
      render_card_grid(
          render_card("<h3>Learning curve</h3>" + render_learning_chart(input.model.history)) +
              render_card(
                  "<h3>Calibration</h3>" +
                  render_calibration_chart(
                      input.log_prob, input.model.log_prob(scored_samples.x, scored_samples.context).cpu())),
          "wide"));
}

/// Renders the column, pair and density map sections. `row_count` is the row count before resampling.
std::string render_column_sections(const ReportInput& input, const torch::Tensor& samples,
                                   int64_t row_count) {
  constexpr int64_t kMaxColumns = 120;
  const std::vector<Column>& columns = input.model.schema().features;
  const torch::Tensor& data = input.data.x;
  std::string charts;
  for (int64_t i = 0; i < std::min(std::ssize(columns), kMaxColumns); ++i) {
    const Column& column = columns[i];
    const std::string type(column.type == ColumnType::kReal ? column.get_description()
                                                            : get_type_name(column.type));
    charts += render_card(
        fmt::format("<h3>{}</h3><small>{}</small>{}", escape_html(column.name), escape_html(type),
                    render_column_chart(column, data.select(1, i), samples.select(1, i), row_count)));
  }
  const std::string caption_prefix =
      std::ssize(columns) > kMaxColumns ? fmt::format("The first {} columns", kMaxColumns) : "Each column";
  std::string html = render_section("Columns", fmt::format("{}: {}.", caption_prefix, kLegendHtml),
                                    render_card_grid(charts, "flowing"));

  const std::vector<ColumnPair> pairs = find_dependent_pairs(columns, data, 6);
  if (pairs.empty()) return html;
  charts.clear();
  for (const ColumnPair& pair : pairs)
    charts += render_card(render_pair_chart(columns, pair, data, samples), "pair");
  return html +
         render_section("Pairs", fmt::format("The columns that depend most on each other: {}.", kLegendHtml),
                        render_card_grid(charts, "wide")) +
         render_section("Density map",
                        "The model's density over two columns, darker where it is higher. The dots are rows "
                        "of the data.",
                        render_card(render_density_map(
                            input.model, input.density_map_columns.value_or(pairs.front()), data, samples)));
}

torch::Tensor find_least_likely_rows(const ReportInput& input, int64_t count) {
  return std::get<1>(input.log_prob.nan_to_num(-INFINITY).topk(std::min(count, input.log_prob.size(0)), 0,
                                                               /*largest=*/false));
}

std::string render_least_likely_rows(const ReportInput& input, const torch::Tensor& samples) {
  constexpr int64_t kMaxColumns = 40;
  constexpr double kTailThreshold = 0.002;
  const std::vector<Column> columns = input.model.schema().columns();
  const int64_t shown_count = std::min(std::ssize(columns), kMaxColumns);
  const torch::Tensor cells = concat_columns(input.data.x, input.data.context);
  std::string html = "<table><tr><th></th><th>log-density</th>";
  for (int64_t i = 0; i < shown_count; ++i) html += fmt::format("<th>{}</th>", escape_html(columns[i].name));
  for (const double row_index : to_vector(find_least_likely_rows(input, 10))) {
    const auto row = static_cast<int64_t>(row_index);
    const torch::Tensor x = cells[row];
    const std::vector<double> tail_fractions =
        to_vector(at::minimum((samples <= x).sum(0), (samples >= x).sum(0)) / samples.size(0));
    html += fmt::format("</tr><tr><td>{}</td><td>{:.2f}</td>", escape_html(input.format_row_location(row)),
                        input.log_prob[row].item<double>());
    for (int64_t i = 0; i < shown_count; ++i) {
      const auto value = x[i].item<double>();
      const bool is_long_number = columns[i].type == ColumnType::kReal &&
                                  columns[i].format_value(value).size() > 12 &&
                                  !is_calendar(columns[i].clock);
      html +=
          fmt::format("<td{}>{}</td>",
                      tail_fractions[i] < kTailThreshold && !std::isnan(value) ? R"( class="anomalous")" : "",
                      !columns[i].labels.empty() && value < 0 ? "(unseen)"
                      : is_long_number                        ? fmt::format("{:.8g}", value)
                                                              : escape_html(columns[i].format_value(value)));
    }
  }
  return render_section("Least likely rows",
                        "A highlighted value is in a tail with under 0.2% of the samples. Other rows are "
                        "unlikely combinations.",
                        render_card(html + "</tr></table>"));
}

std::string render_image_section(const ReportInput& input, const Image& image, const torch::Tensor& samples) {
  constexpr int64_t kImageCount = 64;
  const auto render_image_grid = [&](std::string_view heading, const torch::Tensor& rows) {
    return render_card(fmt::format(R"(<h3>{0}</h3><img alt="{0}" src="{1}">)", heading,
                                   make_png_data_url(encode_png_grid(image, rows.slice(0, 0, kImageCount)))));
  };
  return render_section(
      "Images", "",
      render_card_grid(
          render_image_grid("Data", input.data.x) + render_image_grid("Samples", samples) +
              render_image_grid("Least likely rows",
                                input.data.x.index_select(0, find_least_likely_rows(input, kImageCount))),
          "wide"));
}

}  // namespace

std::string render_page(const ReportInput& input) {
  const torch::NoGradGuard no_grad;
  const ReportInput resampled = resample_by_weight(input);
  const Dataset samples = draw_samples(resampled);
  if (samples.rows() == 0)
    throw Error("cannot sample for the report: the context of every row has zero probability");
  const std::optional<Image>& image = input.model.schema().image;
  const std::string title = escape_html(fmt::format("{} on {}", input.model_name, input.data_name));
  return fmt::format(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{0}</title><style>{1}</style></head>
<body><h1>{0}</h1><p>A report by dgm. Results on training rows are optimistic; evaluate on held-out rows.</p>
{2}{3}{4}{5}</body></html>
)",
      title, kStyleSheet, render_summary(input),
      render_coverage_section(input.coverage) + (input.quality ? render_quality_section(*input.quality) : ""),
      render_fit_section(resampled, samples),
      image ? render_image_section(input, *image, samples.x)
            : render_column_sections(resampled, samples.x, input.data.rows()) +
                  render_least_likely_rows(input, concat_columns(samples.x, samples.context)));
}

}  // namespace dgm::report
