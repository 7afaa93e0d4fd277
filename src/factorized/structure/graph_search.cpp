#include "dgm/factorized/graph_search.h"

#include <torch/utils.h>

#include <algorithm>

#include "backends/blocks.h"
#include "core/checks.h"
#include "core/tensors.h"
#include "factorized/structure/order_search.h"

namespace dgm {

std::vector<Edge> learn_graph(const Variables& variables, const torch::Tensor& x,
                              const torch::Tensor& context, const torch::Tensor& weight) {
  constexpr int64_t kMaxNodes = 5000;
  constexpr int64_t kMaxBasisColumns = 4000;  // bounds the Gram matrix, by smaller bases
  constexpr int64_t kMaxBasisValues = 20'000'000;
  constexpr int64_t kMaxRows = 25'000;
  variables.check();
  check_shape("x", x, {x.defined() && x.dim() > 0 ? x.size(0) : 0, variables.features});
  check_at_least("the row count of x", x.size(0), 2);
  if (variables.context > 0) check_shape("context", context, {x.size(0), variables.context});
  if (weight.defined()) check_shape("weight", weight, {x.size(0)});
  const torch::NoGradGuard no_grad;
  std::vector<std::vector<int64_t>> node_features;
  for (int64_t i = 0; i < variables.features; ++i)
    (std::ranges::contains(variables.gated, i) ? node_features.back() : node_features.emplace_back())
        .push_back(i);
  const int64_t node_count = std::ssize(node_features);
  check_between("the number of columns of a learned graph", node_count, 1, kMaxNodes);

  const int64_t basis_size = std::clamp<int64_t>(
      std::min(kMaxBasisColumns / (node_count + variables.context), std::lround(std::cbrt(x.size(0)) / 2)), 1,
      9);
  const auto take_sample = [&](const torch::Tensor& rows) {
    return subsample_rows(rows, std::min(kMaxRows, kMaxBasisValues / (2 * basis_size * node_count)))
        .to(torch::kCPU, torch::kDouble);
  };
  const torch::Tensor columns = take_sample(x).t().contiguous();
  const torch::Tensor weights =
      normalize_weights(columns.t(), weight.defined() ? take_sample(weight) : weight);
  std::vector<NodeBasis> bases(node_count);
  run_in_parallel(node_count, [&](int64_t node) {
    torch::Tensor codes, values;
    for (const int64_t i : node_features[node])
      (variables.get_category_count(i) > 0 ? codes : values) = columns[i];
    if (codes.defined() && values.defined()) values = values.masked_fill(codes > 0, std::nan(""));
    bases[node] = NodeBasis::make(codes, values, weights, basis_size);
  });
  torch::Tensor given;
  for (int64_t i = 0; i < variables.context; ++i)
    given = concat_columns(
        given,
        NodeBasis::make({}, take_sample(context.select(1, i)).contiguous(), weights, basis_size).columns);

  // Integer weights are counts of rows, and other weights are relative.
  const bool has_counts = weight.defined() && weight.equal(weight.round());
  const double sample_size =
      has_counts ? take_sample(weight).sum().item<double>() : 1 / weights.square().sum().item<double>();
  std::vector<Edge> graph;
  for (int64_t node = 0;
       const auto& parents : search_orders(RegressionScores(bases, given, weights, sample_size))) {
    for (const int64_t parent : parents) {
      for (const auto [from, to] : std::views::cartesian_product(node_features[parent], node_features[node]))
        graph.push_back({from, to});
    }
    ++node;
  }
  std::ranges::sort(graph);
  return graph;
}

}  // namespace dgm
