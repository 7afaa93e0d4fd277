#include "factorized/structure/regression_scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/tensors.h"

namespace dgm {
namespace {

using torch::Tensor;

/// Bounds the gain of an exact relation, and covers the rounding error of float32.
constexpr double kGramRidge = 1e-4;

/// Returns half the log-determinant of the residual covariance of the last `count` of `size` variables given
/// the others, from the last pivots of a Cholesky factorization. `get_entry(i, j)` is their covariance for j
/// <= i. The matrices are too small and too many for a LAPACK call on each.
double compute_trailing_log_det(int64_t size, int64_t count, const auto& get_entry) {
  std::vector<double> factor(size * size);
  double log_det = 0;
  for (int64_t i = 0; i < size; ++i) {
    double* const row = &factor[i * size];
    for (int64_t j = 0; j <= i; ++j) {
      const double* const other = &factor[j * size];
      const double residual = get_entry(i, j) - std::transform_reduce(row, row + j, other, 0.0);
      row[j] = j < i ? residual / other[j] : std::sqrt(std::max(residual, kGramRidge));
    }
    if (i >= size - count) log_det += std::log(row[i]);
  }
  return log_det;
}

}  // namespace

RegressionScores::RegressionScores(const std::vector<NodeBasis>& bases, const Tensor& context,
                                   const Tensor& weights, double row_count)
    : inverse_roots_(weights.rsqrt().nan_to_num(0, 0).to(torch::kFloat)),
      penalty_(std::log(row_count) / (2 * row_count)) {
  std::vector<Tensor> columns;
  for (const NodeBasis& basis : bases) {
    offsets_.push_back(offsets_.back() + columns.emplace_back(basis.columns.to(torch::kFloat)).size(1));
    target_counts_.push_back(basis.target_count);
  }
  basis_sizes_ = torch::tensor(offsets_).diff();
  column_nodes_ = at::repeat_interleave(basis_sizes_);
  Tensor design = at::cat(std::exchange(columns, {}), 1);
  if (context.defined()) {
    const Tensor given = context.to(torch::kFloat);
    const Tensor coefficients = at::linalg_solve(
        given.t().mm(given) + kGramRidge * torch::eye(given.size(1), torch::kFloat), given.t().mm(design));
    design.addmm_(given, coefficients, 1, -1);
  }
  design_ = design.t().contiguous();
  gram_ = design_.mm(design_.t());
  gram_.diagonal().add_(kGramRidge);
  base_log_dets_.resize(bases.size());
  for (int64_t node = 0; node < node_count(); ++node) base_log_dets_[node] = -compute_score(node, {});
}

std::vector<int64_t> RegressionScores::collect_indices(int64_t node, std::span<const int64_t> parents) const {
  std::vector<int64_t> indices;
  for (const int64_t parent : parents)
    indices.append_range(std::views::iota(offsets_[parent], offsets_[parent + 1]));
  indices.append_range(std::views::iota(offsets_[node], offsets_[node] + target_counts_[node]));
  return indices;
}

Interactions RegressionScores::compute_interactions(int64_t node, std::vector<int64_t> candidates) const {
  constexpr double kLimit = 3;  // in standard deviations, so that no row dominates a product
  Interactions result{std::move(candidates)};
  if (result.nodes.size() < 2) return result;
  const auto get_function = [&](int64_t owner, int64_t index) {
    if (offsets_[owner] + index >= offsets_[owner + 1]) return at::zeros_like(inverse_roots_);
    return (design_[offsets_[owner] + index] * inverse_roots_).clamp(-kLimit, kLimit);
  };
  std::vector<Tensor> firsts, seconds, terms;
  for (const int64_t candidate : result.nodes) {
    const Tensor first = get_function(candidate, 0);
    const Tensor second = get_function(candidate, 1);
    for (const auto& [other_first, other_second] : std::views::zip(firsts, seconds))
      terms.insert(terms.end(), {first * other_first, first * other_second, second * other_first});
    firsts.push_back(first);
    seconds.push_back(second);
  }
  const Tensor roots = inverse_roots_.reciprocal().nan_to_num(0, 0);
  Tensor products = at::stack(terms).mul_(roots);
  products.addr_(products.mv(roots), roots, 1, -1);
  result.gram = products.mm(products.t());
  result.gram.diagonal().add_(kGramRidge);
  result.cross = products.mm(
      design_.index_select(0, torch::tensor(collect_indices(node, result.nodes), torch::kLong)).t());
  return result;
}

double RegressionScores::compute_score(int64_t node, std::span<const int64_t> parents,
                                       const Interactions* interactions) const {
  const std::vector<int64_t> indices = collect_indices(node, parents);
  const auto gram = gram_.accessor<float, 2>();
  const int64_t target_count = target_counts_[node];
  const auto compute_from_entries = [&](int64_t size, const auto& get_entry) {
    return base_log_dets_[node] - compute_trailing_log_det(size, target_count, get_entry) -
           penalty_ * static_cast<double>((size - target_count) * target_count);
  };
  if (interactions == nullptr)
    return compute_from_entries(std::ssize(indices),
                                [&](int64_t i, int64_t j) { return gram[indices[i]][indices[j]]; });

  // The products come first, and `columns` locates each of `indices` in `cross`.
  const auto get_position = [&](int64_t parent) {
    return std::ranges::find(interactions->nodes, parent) - interactions->nodes.begin();
  };
  std::vector<int64_t> terms, columns;
  for (const auto [first, second] : std::views::cartesian_product(parents, parents)) {
    if (get_position(first) >= get_position(second)) continue;
    const int64_t first_term = Interactions::get_first_term(get_position(first), get_position(second));
    terms.append_range(std::views::iota(first_term, first_term + Interactions::kTermsPerPair));
  }
  const std::vector<int64_t> all_indices = collect_indices(node, interactions->nodes);
  for (const int64_t index : indices)
    columns.push_back(std::ranges::find(all_indices, index) - all_indices.begin());
  const auto products = interactions->gram.accessor<float, 2>();
  const auto cross = interactions->cross.accessor<float, 2>();
  const int64_t count = std::ssize(terms);
  return compute_from_entries(count + std::ssize(indices), [&](int64_t i, int64_t j) {
    return i < count   ? products[terms[i]][terms[j]]
           : j < count ? cross[terms[j]][columns[i - count]]
                       : gram[indices[i - count]][indices[j - count]];
  });
}

std::vector<int64_t> RegressionScores::find_dependent_nodes(int64_t node, int64_t max_count) const {
  const Tensor block = gram_.slice(0, offsets_[node], offsets_[node + 1]).to(torch::kDouble);
  const Tensor gains =
      torch::zeros({node_count()}, torch::kDouble).index_add(0, column_nodes_, block.square().sum(0)) / 2 -
      basis_sizes_ * (penalty_ * static_cast<double>(block.size(0)) / 3);
  gains[node].fill_(0);
  const auto [values, nodes] = gains.topk(std::min(max_count, node_count()));
  return to_indices(nodes.index({values > 0}));
}

// The estimate ignores how a candidate correlates with the parents, as in orthogonal matching pursuit.
Tensor RegressionScores::estimate_gains(int64_t node, std::span<const int64_t> parents) const {
  const Tensor indices = torch::tensor(collect_indices(node, parents), torch::kLong);
  const int64_t input_count = indices.size(0) - target_counts_[node];
  const Tensor rows = gram_.index_select(0, indices).to(torch::kDouble);
  const Tensor block = rows.index_select(1, indices).slice(0, 0, input_count);
  const Tensor coefficients = at::linalg_solve(block.slice(1, 0, input_count), block.slice(1, input_count));
  const Tensor covariances = rows.slice(0, input_count) - coefficients.t().mm(rows.slice(0, 0, input_count));
  const Tensor variances =
      covariances.index_select(1, indices.slice(0, input_count)).diagonal().clamp_min(kGramRidge);
  const Tensor explained =
      torch::zeros({node_count()}, torch::kDouble)
          .index_add(0, column_nodes_, (covariances.square() / variances.unsqueeze(1)).sum(0));
  return explained / 2 - basis_sizes_ * (penalty_ * static_cast<double>(target_counts_[node]) / 2);
}

}  // namespace dgm
