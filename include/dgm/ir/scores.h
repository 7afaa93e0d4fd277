#pragma once

#include <variant>

#include "dgm/ir/maps.h"

namespace dgm {

/// Univariate log-density descriptors, which own no weights. A network supplies `parameters()` unconstrained
/// values per feature. The formulas are in src/ir/formulas.
namespace scores {

/// A normal distribution. Parameters: the log-scale, then the mean.
struct Gaussian {
  bool bounded = false;  ///< Whether to soft-bound the log-scale, as a network output requires.

  static constexpr int parameters() { return 2; }
};

/// A Gaussian mixture. Parameters: `components` logits, then the soft-bounded log-scales, then the means.
struct Mixture {
  static constexpr int kMaxComponents = 128;

  int components;

  constexpr int parameters() const { return 3 * components; }
};

/// Standardisation followed by a spline to a standard normal. Parameters: the soft-bounded log-scale, the
/// mean, then the parameters of `map`.
struct Spline {
  maps::Spline map;

  constexpr int parameters() const { return 2 + map.parameters(); }
};

/// A Bernoulli distribution. Parameter: the logit of x = 1.
struct Bernoulli {
  static constexpr int parameters() { return 1; }
};

/// A categorical distribution. Parameters: the logits of x = 0, ..., `categories` - 1.
struct Categorical {
  int categories;

  constexpr int parameters() const { return categories; }
};

}  // namespace scores

using Score =
    std::variant<scores::Gaussian, scores::Mixture, scores::Spline, scores::Bernoulli, scores::Categorical>;

/// Returns the number of network outputs that `score` takes per feature.
inline int count_score_parameters(const Score& score) {
  return std::visit([](const auto& density) { return density.parameters(); }, score);
}

}  // namespace dgm
