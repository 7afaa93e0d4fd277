// With precision Λ = Wᵀ W, a row's missing features m have conditional covariance Λ_mm⁻¹, and their
// conditional mean maximizes the density. So each row needs a linear system of size m, not D.

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "backends/blocks.h"
#include "latent/gmm/gaussians.h"

namespace dgm {

using torch::Tensor;

std::vector<MissingBlock> group_by_pattern(const Tensor& x, int64_t components, bool diagonal,
                                           bool split_frequent) {
  const int64_t min_frequency = 64 + 2 * x.size(1);
  const int64_t budget = get_block_values(x, 1 << 18) / components;
  const Tensor is_missing = x.isnan().cpu();
  const auto mask = is_missing.accessor<bool, 2>();
  std::map<int64_t, std::map<std::vector<int64_t>, std::vector<int64_t>>> rows_by_count;
  std::vector<int64_t> columns;
  for (int64_t row = 0; row < mask.size(0); ++row) {
    columns.clear();
    for (int64_t j = 0; j < mask.size(1); ++j) {
      if (mask[row][j]) columns.push_back(j);
    }
    rows_by_count[std::ssize(columns)][columns].push_back(row);
  }
  std::vector<MissingBlock> blocks;
  const torch::TensorOptions index_options = x.options().dtype(torch::kLong);
  for (const auto& [count, rows_by_pattern] : rows_by_count) {
    std::vector<int64_t> rows;
    std::vector<int64_t> pattern;
    std::vector<int64_t> missing;
    int64_t pattern_count = 0;
    for (const auto& [pattern_columns, pattern_rows] : rows_by_pattern) {
      if (split_frequent && count > 0 && std::ssize(pattern_rows) >= min_frequency) {
        blocks.push_back({torch::tensor(pattern_rows, index_options),
                          {},
                          torch::tensor(pattern_columns, index_options).unsqueeze(0),
                          (~is_missing[pattern_rows.front()]).nonzero().squeeze(1).to(index_options)});
        continue;
      }
      rows.append_range(pattern_rows);
      pattern.resize(rows.size(), pattern_count++);
      missing.append_range(pattern_columns);
    }
    const MissingBlock group{torch::tensor(rows, index_options), torch::tensor(pattern, index_options),
                             torch::tensor(missing, index_options).view({pattern_count, count})};
    // In a block of mixed patterns each row needs an m × m matrix. A single-pattern block shares one.
    const int64_t mixed_size =
        std::max<int64_t>(4, budget / (1 + x.size(1) + (diagonal ? 0 : count * count)));
    const int64_t uniform_size = std::max<int64_t>(64, budget / (1 + x.size(1)));
    for (int64_t first = 0, end = 0; first < std::ssize(rows); first = end) {
      const int64_t run_length = std::ranges::upper_bound(pattern, pattern[first]) - pattern.begin() - first;
      end = std::min(first + std::max(mixed_size, std::min(run_length, uniform_size)), std::ssize(rows));
      blocks.push_back({group.rows.slice(0, first, end), group.pattern.slice(0, first, end) - pattern[first],
                        group.missing.slice(0, pattern[first], pattern[end - 1] + 1)});
    }
  }
  return blocks;
}

std::optional<IncompleteMixtureResult> evaluate_block(const Gaussians& gaussians, const Tensor& x,
                                                      const MissingBlock& block, const Tensor& weight,
                                                      const Tensor& log_offset) {
  return select_backend(x).evaluate_incomplete_mixture({gaussians.get_log_factors(), gaussians.means,
                                                        gaussians.whiteners, gaussians.precisions, x,
                                                        block.pattern, block.missing, weight, log_offset});
}

Completion::Completion(const Gaussians& gaussians, const Tensor& x, const MissingBlock& block)
    : log_joint(gaussians.get_log_factors().unsqueeze(1)) {
  const Tensor& whiteners = gaussians.whiteners;
  if (block.missing_count() == 0) {
    deviation = x - gaussians.means.unsqueeze(1);
  } else {
    const Tensor indices = block.missing_indices().expand({gaussians.components(), -1, -1});
    deviation = (x.masked_fill(x.isnan(), 0) - gaussians.means.unsqueeze(1)).scatter(2, indices, 0);
    Tensor roots;  // the diagonal of Λ_mm's Cholesky factor
    if (gaussians.is_diagonal()) {
      roots = whiteners.index({at::indexing::Slice(), block.missing});
      covariance = roots.pow(-2);
    } else {
      const Tensor factor = compute_cholesky(gaussians.precisions.index(
          {at::indexing::Slice(), block.missing.unsqueeze(2), block.missing.unsqueeze(1)}));
      roots = factor.diagonal(0, 2, 3);
      covariance = at::cholesky_inverse(factor);
      const Tensor grad = deviation.bmm(gaussians.precisions).gather(2, indices);
      deviation =
          deviation.scatter(2, indices,
                            block.missing.size(0) == 1
                                ? -grad.bmm(covariance.squeeze(1))
                                : -(covariance.index_select(1, block.pattern) * grad.unsqueeze(2)).sum(3));
    }
    const Tensor log_peak = (roots.log() - std::log(2 * std::numbers::pi) / 2).sum(2);
    log_joint = log_joint - log_peak.index_select(1, block.pattern);
  }
  const Tensor z =
      gaussians.is_diagonal() ? deviation * whiteners.unsqueeze(1) : deviation.bmm(whiteners.mT());
  log_joint = log_joint - (z * z).sum(2) / 2;
}

namespace {

/// Calls `visit` on each block of incomplete rows of `x`, with its conditional means [K, n, m].
template <class Visit>
void for_each_missing_block(const Gaussians& gaussians, const Tensor& x, const Visit& visit) {
  const Gaussians mixture = gaussians.prepare_completion();
  for (const MissingBlock& block :
       group_by_pattern(x, mixture.components(), mixture.is_diagonal(), /*split_frequent=*/false)) {
    if (block.missing_count() == 0) continue;
    const Completion completion(mixture, x.index_select(0, block.rows).to(torch::kDouble), block);
    visit(block, completion,
          (completion.deviation + mixture.means.unsqueeze(1))
              .gather(2, block.missing_indices().expand({mixture.components(), -1, -1})));
  }
}

}  // namespace

Tensor Gaussians::fill_means(const Tensor& x, const Tensor& responsibilities) const {
  Tensor filled = x.clone();
  for_each_missing_block(
      *this, x, [&](const MissingBlock& block, const Completion& /*completion*/, const Tensor& imputed) {
        const Tensor values =
            (responsibilities.index_select(0, block.rows).t().unsqueeze(2) * imputed).sum(0);
        filled.index_put_({block.rows.unsqueeze(1), block.missing_indices()}, values.to(x.dtype()));
      });
  return filled;
}

Tensor Gaussians::fill_draws(const Tensor& x, const Tensor& choice, const Tensor& noise) const {
  Tensor filled = x.unsqueeze(1).repeat({1, choice.size(1), 1});
  for_each_missing_block(
      *this, x, [&](const MissingBlock& block, const Completion& completion, const Tensor& imputed) {
        const Tensor chosen = choice.index_select(0, block.rows);
        const Tensor z =
            noise.narrow(2, 0, block.missing_count()).index_select(0, block.rows).to(torch::kDouble);
        const Tensor root =
            (is_diagonal() ? completion.covariance.sqrt() : compute_cholesky(completion.covariance))
                .index({chosen, block.pattern.unsqueeze(1)});
        const Tensor values =
            imputed.index({chosen, torch::arange(chosen.size(0), chosen.options()).unsqueeze(1)}) +
            (is_diagonal() ? root * z : (root * z.unsqueeze(2)).sum(3));
        filled.transpose(1, 2).index_put_({block.rows.unsqueeze(1), block.missing_indices()},
                                          values.mT().to(x.dtype()));
      });
  return filled;
}

}  // namespace dgm
