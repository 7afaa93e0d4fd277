#include "latent/gmm/em.h"

#include "backends/backend.h"
#include "backends/blocks.h"
#include "core/checks.h"
#include "core/tensors.h"
#include "latent/gmm/regularization.h"

namespace dgm {
namespace {

using torch::Tensor;

/// Returns [K]: whether each covariance minus diag(`min_variance` [K, D]) is positive definite.
Tensor exceeds_floor(const Tensor& covariances, const Tensor& min_variance) {
  if (covariances.dim() == 2) return (covariances > min_variance).all(1);
  return std::get<1>(at::linalg_cholesky_ex(covariances - min_variance.diag_embed())) == 0;
}

/// Clamps the eigenvalues of `covariances`, in units of `min_variance`, to at least 1.
Tensor clamp_eigenvalues(const Tensor& covariances, const Tensor& min_variance) {
  if (covariances.dim() == 2) return at::maximum(covariances, min_variance);
  const Tensor below_floor = (~exceeds_floor(covariances, min_variance)).nonzero().squeeze(1);
  if (below_floor.numel() == 0) return covariances;
  const Tensor stddev = min_variance.index_select(0, below_floor).sqrt();
  const Tensor scale = stddev.unsqueeze(1) * stddev.unsqueeze(2);
  const auto [values, vectors] = at::linalg_eigh(covariances.index_select(0, below_floor) / scale);
  return covariances.index_copy(0, below_floor,
                                (vectors * values.clamp_min(1).unsqueeze(1)).bmm(vectors.mT()) * scale);
}

}  // namespace

EmSolver::EmSolver(const MixtureRows& rows, const Tensor& weight, Resolution resolution, int64_t components,
                   bool diagonal, double rows_per_subject)
    : row_count_(rows.v.size(0)),
      total_weight_(weight.defined() ? weight.sum(torch::kDouble).item<double>()
                                     : static_cast<double>(row_count_)),
      rows_per_subject_(rows_per_subject),
      resolution_(std::move(resolution)),
      kernel_(select_backend(rows.v).get_mixture_kernel()) {
  const Tensor& x = rows.v;
  const Tensor row_weights = normalize_weights(x, weight);
  const Tensor is_fused =
      kernel_ != nullptr ? x.sum(1).isfinite() : at::zeros_like(row_weights, torch::kBool);
  const Tensor unfused = (~is_fused).nonzero().squeeze(1);
  fused_ = unfused.numel() == 0 ? rows : rows.select(is_fused.nonzero().squeeze(1));
  fused_weights_ = unfused.numel() == 0 ? row_weights : row_weights.index({is_fused});
  for (const MissingBlock& mask : group_by_pattern(x.index_select(0, unfused), components, diagonal,
                                                   /*split_frequent=*/kernel_ != nullptr)) {
    const Tensor indices = unfused.index_select(0, mask.rows);
    const Tensor v = x.index_select(0, indices).to(torch::kDouble);
    blocks_.push_back(
        {mask,
         {mask.observed.defined() ? v.index_select(1, mask.observed) : v, rows.categories.select(indices)},
         row_weights.index_select(0, indices)});
  }
}

EmSolver::Statistics EmSolver::Statistics::from_sums(const Gaussians& gaussians, const Tensor& sums,
                                                     double log_prob, const Tensor& counts) {
  const bool diagonal = gaussians.is_diagonal();
  const Tensor moments = diagonal ? sums : sums + sums.tril(-1).mT();
  return {gaussians.means,
          moments.select(1, 0).select(1, 0),
          moments.select(1, 0).slice(1, 1),
          (diagonal ? moments.select(1, 1) : moments.slice(1, 1)).slice(-1, 1),
          log_prob,
          counts};
}

void EmSolver::Statistics::add(const Statistics& other) {
  mass += other.mass;
  first_moment += other.first_moment;
  second_moment += other.second_moment;
  log_prob += other.log_prob;
  if (counts.defined()) counts += other.counts;
}

Tensor EmSolver::Statistics::pack() const {
  std::vector<Tensor> parts = {
      torch::tensor({static_cast<double>(row_count), weight, weight * log_prob}, mass.options())};
  for (const Tensor& part : {mass, first_moment, second_moment, counts}) {
    if (part.defined()) parts.push_back(part.flatten() * weight);
  }
  return at::cat(parts);
}

void EmSolver::Statistics::unpack(const Tensor& packed_stats) {
  const std::vector<double> header = to_vector(packed_stats.slice(0, 0, 3));
  row_count = std::llround(header[0]);
  weight = header[1];
  log_prob = header[2] / weight;
  int64_t offset = std::ssize(header);
  for (Tensor* part : {&mass, &first_moment, &second_moment, &counts}) {
    if (!part->defined()) continue;
    *part = packed_stats.narrow(0, offset, part->numel()).view(part->sizes()) / weight;
    offset += part->numel();
  }
}

EmSolver::Statistics EmSolver::compute_fused_stats(const Gaussians& gaussians, const MixtureRows& rows,
                                                   const Tensor& row_weights) const {
  // Scale the weights to about 1 to avoid float32 underflow in the kernel.
  const auto count = static_cast<double>(rows.v.size(0));
  const Tensor terms = rows.categories.log_prob(gaussians.tables);
  const auto [log_prob, products] =
      kernel_(gaussians.get_log_factors(), gaussians.means, gaussians.whiteners, rows.v,
              MixtureResult::kStatistics, (row_weights * count).to(rows.v.dtype()), terms);
  return Statistics::from_sums(
      gaussians, products.div_(count), log_prob.to(torch::kDouble).dot(row_weights).item<double>(),
      terms.defined() ? rows.categories.count_by_category(terms.square()) / count : Tensor());
}

// The full deviation is A times the observed deviation plus noise, where A = Σ_·o Σ_oo⁻¹.
EmSolver::Statistics EmSolver::compute_marginal_stats(const Gaussians& gaussians, const Block& block) const {
  const Tensor& observed = block.mask.observed;
  const Gaussians marginal = gaussians.get_marginal(observed);
  Statistics stats = compute_fused_stats(marginal, block.rows, block.row_weights);
  const Tensor covariances = gaussians.covariances();
  if (gaussians.is_diagonal()) {
    stats.first_moment = at::zeros_like(covariances).index_copy(1, observed, stats.first_moment);
    stats.second_moment =
        (covariances * stats.mass.unsqueeze(1)).index_copy(1, observed, stats.second_moment);
    return stats;
  }
  const Tensor whitened_cross = covariances.index_select(2, observed).bmm(marginal.whiteners.mT());
  const Tensor regression = whitened_cross.bmm(marginal.whiteners);
  stats.first_moment = regression.bmm(stats.first_moment.unsqueeze(2)).squeeze(2);
  stats.second_moment = regression.bmm(stats.second_moment).bmm(regression.mT()) +
                        stats.mass.view({-1, 1, 1}) * (covariances - whitened_cross.bmm(whitened_cross.mT()));
  return stats;
}

EmSolver::Statistics EmSolver::compute_mixed_stats(const Gaussians& gaussians, const Block& block) {
  const Categories& categories = block.rows.categories;
  const Tensor category_terms = categories.log_prob(gaussians.tables);
  const auto count_categories = [&](const Tensor& responsibilities) {
    return categories.empty() ? Tensor() : categories.count_by_category(responsibilities);
  };
  if (const auto result =
          evaluate_block(gaussians, block.rows.v, block.mask, block.row_weights, category_terms))
    return Statistics::from_sums(gaussians, result->sums,
                                 result->log_prob.dot(block.row_weights).item<double>(),
                                 count_categories(result->terms));

  const bool diagonal = gaussians.is_diagonal();
  Completion completion(gaussians, block.rows.v, block.mask);
  if (!categories.empty()) completion.log_joint += category_terms.t();
  const Tensor log_prob = completion.log_joint.logsumexp(0);
  const Tensor responsibilities = (completion.log_joint - log_prob).exp() * block.row_weights;
  const Tensor weighted = completion.deviation * responsibilities.unsqueeze(2);
  Statistics stats{
      gaussians.means,
      responsibilities.sum(1),
      weighted.sum(1),
      diagonal ? (weighted * completion.deviation).sum(1) : weighted.mT().bmm(completion.deviation),
      log_prob.dot(block.row_weights).item<double>(),
      count_categories(responsibilities.t())};
  if (block.mask.missing_count() == 0) return stats;
  const Tensor& missing = block.mask.missing;
  const Tensor by_pattern = responsibilities.new_zeros({gaussians.components(), missing.size(0)})
                                .index_add(1, block.mask.pattern, responsibilities);
  const Tensor missing_cov = completion.covariance.flatten(2) * by_pattern.unsqueeze(2);
  const Tensor indices =
      diagonal ? missing : missing.unsqueeze(2) * gaussians.features() + missing.unsqueeze(1);
  stats.second_moment.view({gaussians.components(), -1})
      .index_add_(1, indices.flatten(), missing_cov.flatten(1));
  return stats;
}

EmSolver::Statistics EmSolver::run_e_step(const Gaussians& gaussians) const {
  const Gaussians rounded = gaussians.to(fused_.v.options());
  const Gaussians mixture =
      blocks_.empty() ? rounded.to(gaussians.means.options()) : rounded.prepare_completion();
  Statistics stats{mixture.means,
                   at::zeros_like(mixture.log_weights),
                   at::zeros_like(mixture.means),
                   mixture.whiteners.new_zeros(mixture.whiteners.sizes()),
                   0,
                   mixture.tables.defined() ? at::zeros_like(mixture.tables) : Tensor(),
                   row_count_,
                   total_weight_};
  // Categorical terms need a [rows, K] array, so process the rows in blocks.
  const int64_t block_size = fused_.categories.empty() ? INT32_MAX : (1 << 21) / mixture.components();
  for (int64_t first = 0; first < fused_.v.size(0); first += block_size) {
    MixtureRows block_rows = fused_;
    block_rows.v = slice_rows(block_rows.v, first, first + block_size);
    block_rows.categories.codes = slice_rows(block_rows.categories.codes, first, first + block_size);
    stats.add(
        compute_fused_stats(rounded, block_rows, slice_rows(fused_weights_, first, first + block_size)));
  }

  // Blocks are added in a fixed order, and a group bounds the memory of their statistics.
  constexpr int64_t kMaxGroupValues = 1 << 22;
  const int64_t group_size = kMaxGroupValues / (mixture.whiteners.numel() + 1) + 1;
  for (const auto& group : blocks_ | std::views::chunk(group_size)) {
    std::vector<Statistics> parts(group.size());
    const auto compute_part = [&](int64_t i) {
      parts[i] = group[i].mask.observed.defined() ? compute_marginal_stats(mixture, group[i])
                                                  : compute_mixed_stats(mixture, group[i]);
    };
    const bool is_parallel = parts.size() > 2 && get_worker_count(mixture.means.device()) > 1;
    if (is_parallel) run_in_parallel(std::ssize(parts), compute_part);
    for (int64_t i = 0; i < std::ssize(parts); ++i) {
      if (!is_parallel) compute_part(i);
      stats.add(parts[i]);
    }
  }
  return stats;
}

std::optional<Gaussians> EmSolver::run_m_step(const Statistics& stats, Covariance type) const {
  constexpr double kMinWeight = 1e-30;        // for an empty component
  constexpr double kFloat32Tolerance = 1e-4;  // the smallest resolvable fraction of a float32 sum
  if (!std::isfinite(stats.log_prob + stats.second_moment.sum().item<double>())) return std::nullopt;
  const bool diagonal = stats.second_moment.dim() == 2;
  const Tensor mass = stats.mass.clamp_min(kMinWeight).unsqueeze(1);
  const Tensor weights = mass / mass.sum();
  const Tensor shift = stats.first_moment / mass;
  Tensor covariances =
      diagonal ? stats.second_moment / mass - shift.square()
               : stats.second_moment / mass.unsqueeze(2) - shift.unsqueeze(1) * shift.unsqueeze(2);
  Tensor squares = (diagonal ? stats.second_moment : stats.second_moment.diagonal(0, 1, 2)) / mass;
  // A few large groups, such as clinics, still carry the information of many subjects.
  constexpr double kMinSubjects = 20;
  const auto row_count = static_cast<double>(stats.row_count);
  const double subject_count = std::max(row_count / rows_per_subject_, std::min(row_count, kMinSubjects));
  ComponentMoments moments{weights, stats.origins + shift, covariances, stats.counts};
  pool_small_components(moments, subject_count);
  if (type != Covariance::kTied) covariances = moments.covariances;
  Tensor row_counts = weights * subject_count;
  if (type == Covariance::kTied) {
    covariances = (covariances * weights.unsqueeze(2)).sum(0, true);
    squares = (squares * weights).sum(0, true);
    row_counts = row_counts.sum(0, true);
  }

  const Tensor is_small = row_counts < 3 * (diagonal ? 2 : shift.size(1) + 1);
  const Tensor variances = diagonal ? covariances : covariances.diagonal(0, 1, 2);
  Tensor min_variance = at::maximum(
      resolution_.min_variance,
      at::where(is_small, Resolution::kCollapsedVariance * at::maximum(variances, resolution_.scale.square()),
                Resolution::kMinRelativeVariance * variances));
  if (dtype() == torch::kFloat &&
      !(is_small.squeeze(1) | exceeds_floor(covariances, kFloat32Tolerance * squares - min_variance))
           .all()
           .item<bool>())
    return std::nullopt;
  constexpr int kFactorIterations = 5;
  if (type == Covariance::kLowRank && shift.size(1) > 0) {
    covariances = fit_factor_models(covariances, row_counts.clamp_min(2), min_variance, kFactorIterations);
  } else if (!diagonal)
    covariances = shrink_covariances(covariances, row_counts.squeeze(1), min_variance);
  if (type == Covariance::kSpherical && shift.size(1) > 0) {
    covariances = covariances.mean(1, true);
    min_variance = min_variance.amax(1, true);
  }
  Gaussians gaussians = Gaussians::from_covariances(weights.squeeze(1).log(), moments.means,
                                                    clamp_eigenvalues(covariances, min_variance));
  gaussians.whiteners = gaussians.whiteners.expand_as(stats.second_moment);
  if (stats.counts.defined())
    gaussians.tables = fused_.categories.estimate_tables(moments.counts, stats.row_count);
  return gaussians;
}

EmSolver::Iteration EmSolver::run_iteration(const Gaussians& gaussians, Covariance type,
                                            const std::function<Tensor(Tensor)>& reduce) {
  Statistics stats = run_e_step(gaussians);
  if (reduce) stats.unpack(reduce(stats.pack()));
  if (const std::optional<Gaussians> next = run_m_step(stats, type)) return {*next, stats.log_prob};
  if (dtype() == torch::kDouble) fail("EM statistics are not finite: the data's range overflows float64");
  promote_to_float64();
  return run_iteration(gaussians, type, reduce);
}

}  // namespace dgm
