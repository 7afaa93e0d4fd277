#include "dgm/core/variables.h"

#include <algorithm>

#include "core/checks.h"

namespace dgm {
namespace {

/// Each node with a positive `in_degree` has such a parent, so following the parents reaches a cycle.
[[noreturn]] void fail_with_cycle(const std::vector<Edge>& graph, const std::vector<int64_t>& in_degree,
                                  const std::vector<std::string>& names) {
  std::vector<int64_t> parent(names.size());
  int64_t node = 0;
  for (const Edge& edge : graph) {
    if (in_degree[edge.parent] > 0) node = parent[edge.child] = edge.parent;
  }
  for (size_t i = 0; i < names.size(); ++i) node = parent[node];
  std::vector<std::string> cycle = {names[node]};
  for (int64_t ancestor = parent[node]; ancestor != node; ancestor = parent[ancestor])
    cycle.push_back(names[ancestor]);
  fail("the graph has a cycle: {} -> {}", names[node], fmt::join(cycle.rbegin(), cycle.rend(), " -> "));
}

}  // namespace

bool Variables::has_categories() const { return std::ranges::any_of(categories, std::identity()); }

void Variables::check() const {
  constexpr int64_t kMaxFeatures = 100'000;
  check_between("features", features, 1, kMaxFeatures);
  check_between("context", context, 0, kMaxFeatures);
  if (!categories.empty() && std::ssize(categories) != features)
    fail<UsageError>("categories has {} entries for {} features", categories.size(), features);
  for (const int64_t count : categories) {
    if (count != 0) check_between("each nonzero entry of categories", count, 2, kMaxCategories);
  }
  for (const int64_t feature : gated) {
    check_between("gated feature index", feature, 1, features - 1);
    if (get_category_count(feature) > 0 || get_category_count(feature - 1) == 0)
      fail<UsageError>("gated feature {} must be real and follow a categorical feature", feature);
  }
  for (const Edge& edge : graph) {
    check_between("edge parent", edge.parent, 0, features + context - 1);
    check_between("edge child", edge.child, 0, features - 1);
  }
}

std::vector<int64_t> compute_depths(const std::vector<Edge>& graph, const std::vector<std::string>& names) {
  std::vector<std::vector<int64_t>> children(names.size());
  std::vector<int64_t> in_degree(names.size());  // counts unvisited parents
  for (const Edge& edge : graph) {
    children[edge.parent].push_back(edge.child);
    ++in_degree[edge.child];
  }
  std::vector<int64_t> ready;
  for (int64_t node = 0; node < std::ssize(names); ++node) {
    if (in_degree[node] == 0) ready.push_back(node);
  }
  std::vector<int64_t> depths(names.size());
  for (size_t next = 0; next < ready.size(); ++next) {
    for (const int64_t child : children[ready[next]]) {
      depths[child] = depths[ready[next]] + 1;
      if (--in_degree[child] == 0) ready.push_back(child);
    }
  }
  if (ready.size() < names.size()) fail_with_cycle(graph, in_degree, names);
  return depths;
}

}  // namespace dgm
