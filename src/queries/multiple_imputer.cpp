#include "queries/multiple_imputer.h"

#include <torch/utils.h>

#include "columns/relation_map.h"
#include "core/tensors.h"
#include "distributions/formulas.h"
#include "montecarlo/completions.h"

namespace dgm::queries {

using torch::Tensor;

MultipleImputer::MultipleImputer(const ModelViews& views, at::Generator generator)
    : views_(&views), generator_(std::move(generator)) {
  constexpr int64_t kMaxRegressors = 32;
  constexpr double kNonlinearityMargin = 1.15;  // a flexible or selected model varies more than a linear one
  const torch::NoGradGuard no_grad;
  const TableModel& model = views.model();
  if (!model.calibration) return;
  const double subject_count = model.calibration->subject_count;
  const auto& [x, context] = views.get_samples();
  const Tensor raw_inputs = encode_inputs(x, context);
  means_ = raw_inputs.mean(0);
  scales_ = raw_inputs.std(0).clamp_min(0.1);
  const int64_t input_count = raw_inputs.size(1);
  const auto draw_normal = [&](torch::IntArrayRef shape) {
    return sample_noise(shape, x.options(), generator_);
  };
  const int64_t projection_count =
      std::clamp<int64_t>(std::llround(subject_count / 10), 1, std::min(input_count, kMaxRegressors));
  projection_ = std::get<0>(at::linalg_qr(draw_normal({input_count, projection_count})));
  const Tensor regressors = compute_regressors((raw_inputs - means_) / scales_);

  // The samples approximate the training rows, with their patterns of missing values.
  const Tensor row_counts = ~model.sample_missing_cells(x, context, make_generator(0)) *
                            x.new_full({1}, subject_count / static_cast<double>(x.size(0)));
  std::vector<Tensor> shifts, curvatures;
  for (const auto& [feature, column] : std::views::enumerate(to_indices(model.columns().feature_columns()))) {
    const int64_t width = std::max<int64_t>(1, model.inner().variables().get_category_count(feature) - 1);
    const Tensor precision = (regressors.t() * row_counts.select(1, column)).mm(regressors) +
                             torch::eye(projection_count + 1, x.options());
    shifts.push_back(at::linalg_solve_triangular(at::linalg_cholesky(precision).t(),
                                                 draw_normal({projection_count + 1, width}), /*upper=*/true));
    curvatures.push_back(draw_normal({width}) / (2 * precision[0][0]).sqrt());
  }
  shifts_ = kNonlinearityMargin * at::cat(shifts, 1);
  curvatures_ = at::cat(curvatures);
}

Tensor MultipleImputer::encode_inputs(const Tensor& x, const Tensor& context) const {
  const TableModel& model = views_->model();
  const TableModel::InnerRows rows = model.encode_inner_rows(x, context);
  const Tensor inputs =
      concat_columns(formulas::one_hot_encode(rows.x, model.inner().variables().categories), rows.context)
          .nan_to_num(0)
          .clamp(-10, 10);
  return means_.defined() ? (inputs - means_) / scales_ : inputs;
}

Tensor MultipleImputer::compute_regressors(const Tensor& inputs) const {
  return at::constant_pad_nd(inputs.mm(projection_), {1, 0}, 1);
}

// A weight of exp(shift × residual) moves a Gaussian's mean by `shift` standard deviations. A selection among
// n draws moves it less, by a factor of about sqrt(1 - 1.5 / n).
Tensor MultipleImputer::compute_tilt(const Tensor& x, const Tensor& weights, const Tensor& context) const {
  const Tensor inputs =
      encode_inputs(x.flatten(0, 1), repeat_rows(context, x.size(1))).unflatten(0, weights.sizes());
  const Tensor draw_weights = weights.unsqueeze(1);
  const Tensor means = draw_weights.bmm(inputs);
  const Tensor deviations = (inputs - means).slice(2, 0, shifts_.size(1));
  const Tensor residuals = deviations / (draw_weights.bmm(deviations.square()) + 1e-12).sqrt();
  const Tensor gain = (1 - 1.5 * weights.square().sum(1, true)).clamp_min(0.25).rsqrt();
  return gain * (residuals.bmm(compute_regressors(means.squeeze(1)).mm(shifts_).unsqueeze(2)).squeeze(2) +
                 residuals.square().clamp_max(16).matmul(curvatures_));
}

TableModel::Imputation MultipleImputer::impute_rows(const Tensor& x, const Tensor& context) const {
  constexpr montecarlo::DrawLimits kExactLimits = {.min_draws = 4, .max_draws = 4, .min_effective_draws = 0};
  const torch::NoGradGuard no_grad;
  const TableModel& model = views_->model();
  const Tensor cells = x.to(model.value_options());
  const Tensor contexts = context.defined() ? context.to(model.value_options()) : context;
  TableModel::Imputation result{cells.clone(), at::full_like(cells.select(1, 0), HUGE_VAL)};
  const auto impute = [&](const Tensor& rows, const montecarlo::DrawLimits& limits) {
    return montecarlo::draw_completions(
        views_->get_conditionable_view(), gather_rows(cells, rows), gather_rows(contexts, rows), limits,
        generator_, [&](montecarlo::Completions draws) {
          const Tensor indices = rows.take(draws.rows);
          if (shifts_.defined())
            draws.weights =
                (draws.weights.log() + compute_tilt(draws.x, draws.weights, gather_rows(contexts, indices)))
                    .softmax(1);
          result.x.index_copy_(
              0, indices, draws.select_draws(sample_noise({indices.size(0)}, cells.options(), generator_)));
        });
  };
  const Tensor rows = views_->find_possible_rows(cells, contexts);
  if (rows.numel() == 0) return result;
  Tensor is_weighted = at::full_like(rows, views_->get_marginalizing_view() == nullptr, torch::kBool);
  if (const RelationMap* relations = model.columns().relations())
    is_weighted |= relations->find_constrained_rows(gather_rows(cells, rows));
  impute(rows.index({~is_weighted}), kExactLimits);
  const Tensor weighted_rows = rows.index({is_weighted});
  result.effective_draws.index_copy_(0, weighted_rows, impute(weighted_rows, montecarlo::kImputationLimits));
  return result;
}

}  // namespace dgm::queries
