#include <cmath>

#include "core/tensors.h"
#include "latent/gmm/em.h"

namespace dgm {
namespace {

using torch::Tensor;

/// Samples `count` indices with probability proportional to `weights`.
Tensor sample_indices(const Tensor& weights, int64_t count, const at::Generator& generator) {
  const Tensor cumulative = weights.cumsum(0);
  return at::searchsorted(cumulative, torch::rand({count}, generator, cumulative.options()) * cumulative[-1])
      .clamp_max(cumulative.size(0) - 1);
}

/// Greedy k-means++: each seed is the best of a few rows sampled by squared distance to the nearest seed.
Tensor select_kmeans_seeds(const Tensor& points, const Tensor& weight, int64_t count,
                           const at::Generator& generator) {
  const auto candidate_count = static_cast<int64_t>(2 + std::log(count));
  const Tensor norms = points.square().sum(1);
  const Tensor by_feature = points.t().contiguous();
  const auto compute_distances = [&](const Tensor& rows) {
    return at::addmm(norms + norms.index_select(0, rows).unsqueeze(1), points.index_select(0, rows),
                     by_feature, 1, -2)
        .clamp_min_(0);
  };
  std::vector<Tensor> seeds = {sample_indices(weight, 1, generator)};
  Tensor min_distances = compute_distances(seeds.front())[0];
  while (std::ssize(seeds) < count) {
    const Tensor candidates = sample_indices(min_distances * weight, candidate_count, generator);
    const Tensor distances = at::minimum(compute_distances(candidates), min_distances);
    const auto best = distances.mv(weight).argmin().item<int64_t>();
    seeds.push_back(candidates.narrow(0, best, 1));
    min_distances = distances[best];
  }
  return at::cat(seeds);
}

/// Fills each NaN of the standardized `points` from the nearest row that has a value there, or with 0. A
/// constant fill would seed components of incomplete rows, whose means no observed value ever corrects.
Tensor fill_from_neighbors(const Tensor& points) {
  constexpr int64_t kDonorCount = 512;
  constexpr int64_t kNeighborCount = 16;
  const Tensor donors = subsample_rows(points, kDonorCount);
  const auto expand_terms = [](const Tensor& x) {
    const Tensor values = x.nan_to_num().to(torch::kFloat);
    return std::tuple((~x.isnan()).to(torch::kFloat), values, values.square());
  };
  const auto [mask, values, squares] = expand_terms(points);
  const auto [donor_mask, donor_values, donor_squares] = expand_terms(donors.t());
  // The mean squared difference over the coordinates that both rows have.
  const Tensor distances =
      at::cat({squares, values, mask}, 1).mm(at::cat({donor_mask, -2 * donor_values, donor_squares})) /
      mask.mm(donor_mask);
  const Tensor neighbors =
      std::get<1>(distances.topk(std::min(kNeighborCount, donors.size(0)), 1, /*largest=*/false));
  Tensor filled = points;
  for (const Tensor& indices : neighbors.unbind(1))
    filled = at::where(filled.isnan(), donors.index_select(0, indices), filled);
  return filled.nan_to_num();
}

}  // namespace

Gaussians initialize_gaussians(const MixtureRows& rows, const Tensor& weight, const MixtureOptions& options,
                               const Resolution& resolution, const at::Generator& generator,
                               int kmeans_steps) {
  constexpr double kSharpness = 100;  // makes the responsibilities approximate hard assignments
  const Tensor& x = rows.v;
  const int64_t count = options.components;
  const int64_t max_rows = std::max<int64_t>(4096, 32 * count);
  const Tensor indices =
      (x.size(0) > max_rows ? torch::randint(x.size(0), {max_rows}, generator) : torch::arange(x.size(0)))
          .to(x.device(), torch::kLong);
  const Tensor sample_weight = weight.defined() ? weight.index_select(0, indices).to(torch::kDouble)
                                                : at::ones_like(indices, torch::kDouble);
  Tensor sample = x.index_select(0, indices).to(torch::kDouble);
  const Categories categories = rows.categories.select(indices);
  const Tensor indicators = categories.empty() ? Tensor() : categories.to_one_hot();
  Tensor points = concat_columns((sample - resolution.center) / resolution.scale, indicators);
  if (points.isnan().any().item<bool>()) {
    points = fill_from_neighbors(points);
    sample = at::where(sample.isnan(), points.slice(1, 0, x.size(1)) * resolution.scale + resolution.center,
                       sample);
  }

  const Tensor seeds = options.use_kmeans_init
                           ? select_kmeans_seeds(points.cpu(), sample_weight.cpu(), count, generator)
                           : torch::randperm(sample.size(0), generator)
                                 .repeat(1 + count / sample.size(0))
                                 .narrow(0, 0, count)
                                 .to(torch::kLong);
  const double sharpness = options.use_kmeans_init ? kSharpness : 1;
  Gaussians gaussians{sample.new_full({count}, -std::log(count)),
                      sample.index_select(0, seeds.to(x.device())),
                      (sharpness / resolution.scale).expand({count, -1})};
  if (indicators.defined())
    gaussians.tables = sharpness * sharpness * (indicators.index_select(0, seeds.to(x.device())) - 1);
  EmSolver solver({sample.to(x.dtype()), categories}, sample_weight, resolution, count,
                  is_diagonal(options.covariance));
  for (int step = 0; options.use_kmeans_init && step < kmeans_steps; ++step)
    gaussians.means = solver.run_iteration(gaussians, Covariance::kDiagonal).next.means;

  return solver
      .run_iteration(is_diagonal(options.covariance) ? gaussians : gaussians.to_dense(), options.covariance)
      .next;
}

}  // namespace dgm
