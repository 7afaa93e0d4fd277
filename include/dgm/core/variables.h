#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace dgm {

/// A directed edge between features. A `parent` >= Variables::features indexes the context.
struct Edge {
  int64_t parent, child;

  auto operator<=>(const Edge&) const = default;
};

/// The sizes and types of a model's inputs.
struct Variables {
  static constexpr int64_t kMaxCategories = 10'000;

  int64_t features = 0;
  int64_t context = 0;

  /// For each feature, 0 if it is real, or C if it takes the values 0 to C - 1. Empty if all are real.
  std::vector<int64_t> categories = {};
  std::vector<Edge> graph = {};
  /// Real features that are present only where their gate, the preceding categorical feature, is 0. Absent
  /// values are 0 and do not contribute to the log-density.
  std::vector<int64_t> gated = {};

  /// Returns the category count of `feature`, or 0 if it is real.
  int64_t get_category_count(int64_t feature) const { return categories.empty() ? 0 : categories[feature]; }

  bool has_categories() const;
  /// Throws UsageError unless sizes and indices are in range.
  void check() const;
};

/// Returns the length of the longest path in `graph` to each node. Throws Error if `graph` has a cycle, which
/// it prints using `names`.
std::vector<int64_t> compute_depths(const std::vector<Edge>& graph, const std::vector<std::string>& names);

}  // namespace dgm
