#include "queries/copula_regression.h"

#include "core/tensors.h"

namespace dgm::queries {

using torch::Tensor;

CopulaRegression::CopulaRegression(const Tensor& samples, int64_t target, const Tensor& levels) {
  constexpr int64_t kMaxPredictors = 48;
  constexpr int64_t kRowsPerPredictor = 16;
  const Tensor rows = gather_rows(samples, (~samples.select(1, target).isnan()).nonzero().squeeze(1));
  columns_ = torch::arange(rows.size(1));
  sorted_columns_ = std::get<0>(rows.nan_to_num(0).t().contiguous().sort(1));
  sorted_target_ = sorted_columns_[target].clone();
  const Tensor scores = compute_normal_scores(rows);
  const Tensor abs_covariances = scores.mv(scores[target]).abs().index_fill(0, torch::tensor(target), -1);
  columns_ = abs_covariances.argsort(/*stable=*/true, 0, /*descending=*/true)
                 .slice(0, 0, std::min({kMaxPredictors, rows.size(1) - 1, rows.size(0) / kRowsPerPredictor}));
  sorted_columns_ = gather_rows(sorted_columns_, columns_);
  const Tensor inputs = gather_rows(scores, columns_);
  const Tensor ridge = torch::eye(inputs.size(0), inputs.options());
  coefficients_ = at::linalg_solve(inputs.mm(inputs.t()) + ridge, inputs.mv(scores[target]));
  residuals_ = (scores[target] - coefficients_.matmul(inputs)).quantile(levels);
}

Tensor CopulaRegression::compute_normal_scores(const Tensor& x) const {
  const Tensor values = x.cpu().index_select(1, columns_).t().contiguous();
  const Tensor ranks = at::searchsorted(sorted_columns_, values) +
                       at::searchsorted(sorted_columns_, values, /*out_int32=*/false, /*right=*/true);
  return at::special_ndtri((ranks + 1).to(torch::kDouble) / (2 * sorted_columns_.size(1) + 2))
      .masked_fill(values.isnan(), 0);
}

Tensor CopulaRegression::predict_quantiles(const Tensor& x) const {
  const Tensor scores = coefficients_.matmul(compute_normal_scores(x)).unsqueeze(1) + residuals_;
  const Tensor positions = at::special_ndtr(scores) * (sorted_target_.size(0) - 1);
  return at::lerp(sorted_target_.take(positions.floor().to(torch::kLong)),
                  sorted_target_.take(positions.ceil().to(torch::kLong)), positions.frac());
}

}  // namespace dgm::queries
