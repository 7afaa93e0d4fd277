#include "dgm/flows/normal.h"

#include "core/checks.h"

namespace dgm {

DiagonalNormal::DiagonalNormal(const torch::Tensor& mean, const torch::Tensor& deviation)
    : DiagonalNormal(get_length("mean", mean)) {
  match_options(mean);
  get_map().set(deviation, mean);
}

FullNormal::FullNormal(const torch::Tensor& mean, const torch::Tensor& covariance)
    : FullNormal(get_length("mean", mean)) {
  check_shape("covariance", covariance, {features(), features()});
  const auto [factor, info] = at::linalg_cholesky_ex(covariance.to(torch::kDouble));
  check_all((info == 0) & covariance.isclose(covariance.t(), 1e-4),
            "covariance must be symmetric and positive definite");
  match_options(mean);
  get_map().set(factor, mean);
}

}  // namespace dgm
