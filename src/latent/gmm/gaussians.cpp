#include "latent/gmm/gaussians.h"

#include <torch/utils.h>

#include <cmath>
#include <numbers>

#include "backends/backend.h"
#include "backends/blocks.h"
#include "backends/tracing.h"
#include "core/checks.h"
#include "core/complete_rows.h"
#include "core/tensors.h"
#include "distributions/formulas.h"
#include "ir/builder.h"

namespace dgm {
namespace {

using torch::Tensor;

Tensor invert_lower(const Tensor& matrices) {
  return at::linalg_solve_triangular(matrices, torch::eye(matrices.size(-1), matrices.options()),
                                     /*upper=*/false);
}

/// Returns log p(x, k) as [K, rows] without branching: a NaN becomes an independent N(0, 1) variable at 0.
Tensor compute_masked_log_joint(const Gaussians& gaussians, const Tensor& x) {
  const Gaussians mixture = gaussians.to(x.options().dtype(torch::kDouble));
  const Tensor mask = (~x.isnan()).to(torch::kDouble);
  const Tensor deviation = (x.masked_fill(x.isnan(), 0) - mixture.means.unsqueeze(1)) * mask;
  const Tensor covariances = mixture.covariances().unsqueeze(1);
  Tensor roots = covariances * (mixture.is_diagonal() ? mask : mask.unsqueeze(1) * mask.unsqueeze(2));
  Tensor z;
  if (mixture.is_diagonal()) {
    roots = (roots + 1 - mask).sqrt();
    z = deviation / roots;
  } else {
    const Tensor factor = compute_cholesky(roots + (1 - mask).diag_embed());
    roots = factor.diagonal(0, 2, 3);
    z = at::linalg_solve_triangular(factor, deviation.unsqueeze(3), /*upper=*/false).squeeze(3);
  }
  return mixture.log_weights.unsqueeze(1) -
         (z * z / 2 + roots.log() + mask * (std::log(2 * std::numbers::pi) / 2)).sum(2);
}

/// Returns log p(x, k) as [rows, K] if `joint`, and otherwise log p(x).
Tensor compute_log_density(const Gaussians& gaussians, const Tensor& x, bool joint) {
  const auto reduce = [&](const Tensor& log_joint) { return joint ? log_joint.t() : log_joint.logsumexp(0); };
  const bool needs_gradient = torch::GradMode::is_enabled() &&
                              (x.requires_grad() || gaussians.means.requires_grad() ||
                               gaussians.whiteners.requires_grad() || gaussians.log_weights.requires_grad());
  const MixtureKernel kernel = needs_gradient ? nullptr : select_backend(x).get_mixture_kernel();
  const auto score_complete = [&](const Tensor& rows) {
    if (kernel != nullptr)
      return kernel(gaussians.get_log_factors(), gaussians.means, gaussians.whiteners, rows,
                    joint ? MixtureResult::kLogJoint : MixtureResult::kLogProb, {}, {})
          .first;
    std::vector<Tensor> parts;
    for (const Tensor& block :
         rows.split(get_block_rows(std::max<int64_t>(64, (1 << 24) / (gaussians.means.numel() + 1)))))
      parts.push_back(
          reduce(Completion(gaussians, block, {.rows = {}, .pattern = {}, .missing = rows.narrow(1, 0, 0)})
                     .log_joint));
    return at::cat(parts);
  };
  const auto score_masked = [&] {
    const Tensor rows = x.isnan().any(1).nonzero().squeeze(1);
    return score_complete(x.masked_fill(x.isnan(), 0))
        .index_copy(0, rows,
                    reduce(compute_masked_log_joint(gaussians, x.index_select(0, rows))).to(x.dtype()));
  };
  const auto score_by_pattern = [&] {
    if (CompleteRowsScope::is_active() || !contains_nan(x)) return score_complete(x);

    const Gaussians mixture = gaussians.prepare_completion();
    const auto compute_log_joint = [&](const Tensor& rows, const MissingBlock& block) {
      const auto result = needs_gradient ? std::nullopt : evaluate_block(mixture, rows, block);
      return result ? result->terms.t() : Completion(mixture, rows, block).log_joint;
    };
    std::vector<Tensor> order;
    std::vector<Tensor> parts;
    for (const MissingBlock& block :
         group_by_pattern(x, gaussians.components(), gaussians.is_diagonal(), /*split_frequent=*/true)) {
      const Tensor rows = x.index_select(0, order.emplace_back(block.rows));
      parts.push_back(block.observed.defined()
                          ? compute_log_density(mixture.get_marginal(block.observed).to(x.options()),
                                                rows.index_select(1, block.observed), joint)
                      : block.missing_count() == 0
                          ? score_complete(rows)
                          : reduce(compute_log_joint(rows.to(torch::kDouble), block)).to(x.dtype()));
    }
    return at::cat(parts).index_select(0, at::cat(order).argsort());
  };
  return run_traceably(score_by_pattern, score_masked);
}

}  // namespace

Tensor compute_cholesky(const Tensor& matrices) {
  try {
    return at::linalg_cholesky(matrices);
  } catch (const c10::LinAlgError&) {
    fail("Cholesky factorization failed: a component's covariance is singular or ill-conditioned");
  }
}

Gaussians Gaussians::from_covariances(const Tensor& log_weights, const Tensor& means,
                                      const Tensor& covariances) {
  return {log_weights, means,
          covariances.dim() == 2 ? covariances.rsqrt() : invert_lower(compute_cholesky(covariances))};
}

Gaussians Gaussians::to(const torch::TensorOptions& options) const {
  return {log_weights.to(options), means.to(options), whiteners.to(options),
          tables.defined() ? tables.to(options) : tables};
}

Gaussians Gaussians::to_dense() const {
  return {log_weights, means, is_diagonal() ? whiteners.diag_embed() : whiteners, tables};
}

Gaussians Gaussians::prepare_completion() const {
  Gaussians mixture = to(means.options().dtype(torch::kDouble));
  if (!is_diagonal()) mixture.precisions = mixture.whiteners.mT().bmm(mixture.whiteners);
  return mixture;
}

Gaussians Gaussians::slice_leading_features(int64_t count) const {
  return {log_weights, means.narrow(1, 0, count), whiteners.narrow(1, 0, count).narrow(-1, 0, count)};
}

Gaussians Gaussians::get_marginal(const Tensor& indices) const {
  const Tensor selected = covariances().index_select(1, indices);
  Gaussians result = from_covariances(log_weights, means.index_select(1, indices),
                                      is_diagonal() ? selected : selected.index_select(2, indices));
  result.tables = tables;
  return result;
}

Tensor Gaussians::compute_factors() const {
  return is_diagonal() ? whiteners.reciprocal()
                       : invert_lower(whiteners.to(torch::kDouble)).to(whiteners.dtype());
}

Tensor Gaussians::covariances() const {
  const Tensor roots = compute_factors();
  return is_diagonal() ? roots.square() : roots.bmm(roots.mT());
}

Tensor Gaussians::get_log_factors() const {
  return log_weights + (is_diagonal() ? whiteners : whiteners.diagonal(0, 1, 2)).log().sum(1) -
         static_cast<double>(features()) * std::log(2 * std::numbers::pi) / 2;
}

Tensor Gaussians::log_joint(const Tensor& x) const { return compute_log_density(*this, x, true); }
Tensor Gaussians::log_prob(const Tensor& x) const { return compute_log_density(*this, x, false); }

// x = mean + W⁻¹ z, where `observed` determines the leading entries of z and `noise` is the rest.
Tensor Gaussians::sample_trailing_features(const Tensor& observed, const Tensor& choice,
                                           const Tensor& noise) const {
  const int64_t offset = observed.size(1);
  const Tensor roots = compute_factors();
  Tensor x = torch::empty({noise.size(0), features() - offset}, noise.options());
  const std::vector<Tensor> rows_by_component = formulas::group_rows(choice, components());
  for (int64_t k = 0; k < components(); ++k) {
    const Tensor& rows = rows_by_component[k];
    Tensor z = noise.index_select(0, rows);
    if (offset > 0 && !is_diagonal()) {
      const Tensor deviation = observed.index_select(0, rows) - means[k].slice(0, 0, offset);
      z = at::cat({deviation.mm(slice_leading_features(offset).whiteners[k].t()), z}, 1);
    }
    const Tensor mean = means[k].slice(0, offset);
    const Tensor root = roots[k].slice(0, offset);
    x.index_copy_(0, rows, is_diagonal() ? at::addcmul(mean, z, root) : at::addmm(mean, z, root.t()));
  }
  return x;
}

ir::Value Gaussians::lower_log_joint(const ir::Value& x) const {
  const auto get_slot = [](const ir::Value& constant) { return constant.slot(); };
  return ir::emit(
      ops::GaussianLogJoint{get_slot(log_weights), get_slot(get_log_factors()), get_slot(means),
                            get_slot(whiteners), get_slot(covariances()), x.slot(), is_diagonal()},
      components());
}

// Each component is one copy of a linear network, whose inputs are the deviation of `observed` and `noise`.
ir::Value Gaussians::lower_draw(const ir::Value& observed, const ir::Value& choice,
                                const ir::Value& noise) const {
  const int64_t offset = observed.size();
  const Tensor mean = means.slice(1, offset);
  const Tensor root = compute_factors().slice(1, offset);
  if (is_diagonal() || !noise.defined()) return take_row(mean, choice) + take_row(root, choice) * noise;
  const Tensor weight = at::cat(
      {root.slice(2, 0, offset).bmm(slice_leading_features(offset).whiteners), root.slice(2, offset)}, 2);
  const NetworkLayout layout{{{0, static_cast<int>(features())}, {0, static_cast<int>(noise.size())}}};
  const ir::Value deviation =
      observed.defined() ? observed - take_row(means.slice(1, 0, offset), choice) : observed;
  return ir::Network(layout, {weight, mean}).run(concat_columns(deviation, noise), choice);
}

}  // namespace dgm
