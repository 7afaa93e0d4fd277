#include "train/ensemble/step_cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "dgm/nn/masked_network.h"

namespace dgm {

double estimate_step_cost(const Model& model, int64_t batch_size) {
  constexpr double kWeightCost = 6;       // a product forward and two backward
  constexpr double kUnitCost = 150;       // an activation, or an output's part of a spline or a softmax
  constexpr double kParameterCost = 100;  // the optimizer, which is bound by memory
  // Other models spend time on tensor operations between their kernels.
  const bool is_fused = model.get_traits().graph_support == GraphSupport::kFull;
  const double step_overhead = is_fused ? 5e6 : 3e7;
  double row_cost = is_fused ? 0 : 4000 * static_cast<double>(model.features());
  for (const auto& module : model.modules(/*include_self=*/false)) {
    const auto* network = module->as<MaskedNetwork>();
    if (network == nullptr) continue;
    const NetworkLayout& layout = network->layout();
    const auto copies =
        static_cast<double>(network->weights().back().numel()) / layout.width(layout.layers());
    row_cost += copies * kUnitCost * layout.width(0);
    for (const std::vector<int>& fan_in : layout.fan_in)
      row_cost += copies * (kWeightCost * std::reduce(fan_in.begin(), fan_in.end(), 0.0) +
                            kUnitCost * static_cast<double>(fan_in.size()));
  }
  double parameter_count = 0;
  for (const torch::Tensor& parameter : model.parameters())
    parameter_count += static_cast<double>(parameter.numel());
  return step_overhead + kParameterCost * parameter_count + row_cost * static_cast<double>(batch_size);
}

// The budget grows with the table, and beyond about a minute of two cores only with its square root.
double choose_search_budget(const Variables& variables, int64_t row_count, double observed_fraction) {
  constexpr double kRealCellCost = 9e6;
  constexpr double kCategoricalCellCost = 1.5e6;
  // On a small mixed table, most of the cost is the overhead of each step.
  const double min_cost = variables.has_categories() ? 4e11 : 1e11;
  constexpr double kMinuteCost = 2.6e12;
  constexpr double kPlateauRatio = 5;  // the budget is constant from kMinuteCost up to this multiple of it
  const auto categorical_count = std::ranges::count_if(variables.categories, std::identity());
  const double row_cost =
      kRealCellCost * static_cast<double>(variables.features - categorical_count +
                                          std::min(variables.context, variables.features)) +
      kCategoricalCellCost * static_cast<double>(categorical_count - std::ssize(variables.gated));
  // Dependence is learned from pairs of observed cells. A mixed table has more candidates, if its rows are
  // complete.
  const double pair_fraction = observed_fraction * observed_fraction;
  const double cost = row_cost * static_cast<double>(row_count) * pair_fraction *
                      (variables.has_categories() ? 1 + pair_fraction : 1);
  return std::clamp(cost, min_cost,
                    kMinuteCost * std::sqrt(std::max(1.0, cost / (kPlateauRatio * kMinuteCost))));
}

double choose_factor_budget(const Variables& variables, int64_t row_count) {
  return 1.5 * choose_search_budget({variables.features + variables.context}, row_count, 1);
}

}  // namespace dgm
