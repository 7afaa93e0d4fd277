#include "cli/commands/mixture_summary.h"

#include <torch/utils.h>

#include "cli/messages.h"
#include "dgm/latent/gaussian_mixture.h"

namespace dgm::cli {
namespace {

std::span<const double> to_span(const torch::Tensor& vector) {
  return {vector.const_data_ptr<double>(), static_cast<size_t>(vector.numel())};
}

nlohmann::ordered_json to_nested_json(const torch::Tensor& array) {
  if (array.dim() == 1) return to_span(array);
  nlohmann::ordered_json list = nlohmann::json::array();
  for (const torch::Tensor& part : array.unbind()) list.push_back(to_nested_json(part));
  return list;
}

}  // namespace

std::optional<MixtureSummary> MixtureSummary::from_model(const TableModel& model) {
  const auto* mixture = model.inner().as<GaussianMixture>();
  if (mixture == nullptr) return std::nullopt;
  const torch::NoGradGuard no_grad;
  const std::vector<Column> columns = model.schema().columns();
  std::vector<std::string> names;
  std::vector<double> center_scale_pairs;
  std::vector<Categorical> categorical;
  const std::vector<torch::Tensor> probabilities = mixture->get_category_probabilities();
  for (const TableModel::Node& node : model.get_nodes()) {
    if (const Column& column = columns[node.column]; !node.is_real && node.column < model.features()) {
      std::vector<std::string> labels(column.type == ColumnType::kReal ? 1 : 0, "any other");
      for (size_t i = 0; i < column.values.size(); ++i) labels.push_back(column.format_category(i));
      categorical.push_back(
          {column.name, labels, probabilities[categorical.size()].to(torch::kDouble).contiguous()});
      continue;
    }
    names.push_back(format_node_name(columns[node.column], node.category));
    center_scale_pairs.insert(center_scale_pairs.end(), {node.center, node.scale});
  }
  const std::vector<torch::Tensor> center_and_scale =
      torch::tensor(center_scale_pairs, torch::kDouble).view({-1, 2}).unbind(1);
  const int64_t shift = -mixture->context();  // the mixture stores the context columns first
  return MixtureSummary{
      names,
      mixture->weights().to(torch::kDouble),
      (center_and_scale[0] + center_and_scale[1] * mixture->means().roll(shift, 1)).contiguous(),
      (center_and_scale[1].outer(center_and_scale[1]) * mixture->covariances().roll({shift, shift}, {1, 2}))
          .contiguous(),
      mixture->bic(),
      categorical};
}

void MixtureSummary::print() const {
  constexpr int64_t kMaxPrintedMatrixSize = 24;
  if (bic) fmt::print("\nBIC {:.2f}\n", *bic);
  const bool prints_full_matrix = std::ssize(names) <= kMaxPrintedMatrixSize;
  for (int64_t k = 0; k < weights.size(0); ++k) {
    fmt::print("\n{:<26} {:>14}  {}\n", fmt::format("component {}, weight {:.4g}", k, to_span(weights)[k]),
               "mean", prints_full_matrix ? "covariance" : "variance (--json gives the covariance)");
    for (int64_t i = 0; i < std::ssize(names); ++i) {
      const std::span row = to_span(covariances[k][i]);
      fmt::print("  {:<24} {:>14.8g}  {:>11.5g}\n", names[i], to_span(means[k])[i],
                 fmt::join(prints_full_matrix ? row : row.subspan(i, 1), " "));
    }
    for (const auto& [name, labels, probabilities] : categorical) {
      const auto mode_index = probabilities[k].argmax().item<int64_t>();
      fmt::print("  {:<24} {}, with probability {:.3f}\n", name, labels[mode_index],
                 to_span(probabilities[k])[mode_index]);
    }
  }
}

void MixtureSummary::add_to_json(nlohmann::ordered_json& info) const {
  info["mixture"] = {{"columns", names},
                     {"weights", to_nested_json(weights)},
                     {"means", to_nested_json(means)},
                     {"covariances", to_nested_json(covariances)},
                     {"bic", bic.value_or(std::nan(""))}};
  for (const auto& [name, labels, probabilities] : categorical)
    info["mixture"]["categorical"][name] = {{"labels", labels},
                                            {"probabilities", to_nested_json(probabilities)}};
}

}  // namespace dgm::cli
