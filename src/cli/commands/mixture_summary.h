#pragma once

#include <nlohmann/json.hpp>

#include "dgm/columns/table_model.h"

namespace dgm::cli {

/// A Gaussian mixture's components in data units, over the features followed by the context.
struct MixtureSummary {
  struct Categorical {
    std::string name;
    std::vector<std::string> labels;
    torch::Tensor probabilities;  ///< [components, labels]
  };

  /// Returns the summary of `model`, or nullopt if it is not a Gaussian mixture.
  static std::optional<MixtureSummary> from_model(const TableModel& model);

  void print() const;
  void add_to_json(nlohmann::ordered_json& info) const;

  std::vector<std::string> names;
  torch::Tensor weights, means, covariances;
  std::optional<double> bic;
  std::vector<Categorical> categorical;
};

}  // namespace dgm::cli
