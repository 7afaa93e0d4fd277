#include "queries/predictor.h"

#include <torch/utils.h>

#include "columns/relation_map.h"
#include "core/tensors.h"
#include "montecarlo/completions.h"

namespace dgm::queries {

using torch::Tensor;

ColumnPredictor::ColumnPredictor(const ModelViews& views, int64_t column)
    : views_(&views),
      column_(column),
      integrator_(views.model().schema().features[column], views.get_samples().x, column) {}

ColumnPredictor::Plan ColumnPredictor::make_plan(const Tensor& x, const Tensor& context) const {
  constexpr size_t kMaxJointValues = 16;  // each costs a pass of the joint density
  const TableModel& model = views_->model();
  const Column& column = model.schema().features[column_];
  Plan plan;
  plan.x = views_->mask_impossible_cells(x);
  plan.x.select(1, column_).fill_(std::nan(""));
  if (context.defined()) plan.context = context.to(model.value_options());
  const Tensor is_pending = at::zeros_like(plan.x.select(1, 0), torch::kBool)
                                .index_fill_(0, views_->find_possible_rows(plan.x, plan.context), true);
  const auto take_rows = [&](const Tensor& mask) {
    Tensor rows = (is_pending & mask).nonzero().squeeze(1);
    is_pending.index_fill_(0, rows, false);
    return rows;
  };

  const RelationMap* relations = model.columns().relations();
  const Tensor solved =
      (relations != nullptr ? relations->fill_determined_cells(plan.x) : plan.x).select(1, column_);
  plan.determined_rows = take_rows(~solved.isnan());
  plan.determined_values = solved.take(plan.determined_rows);

  const auto [first, end] = find_column_features(model, column_);
  const Tensor is_unknown = model.columns().encode(plan.x).value.isnan();
  is_unknown.slice(1, first, end).zero_();
  if (first < end || column.type == ColumnType::kConstant) {
    const TableModel* direct = first < end ? views_->get_predictable_view() : nullptr;
    const bool uses_joint = direct == nullptr || column.values.size() <= kMaxJointValues;
    plan.routes.push_back({take_rows(~is_unknown.any(1)),
                           first == end ? &model
                           : uses_joint ? views_->get_joint_view()
                                        : nullptr,
                           direct});
    if (const TableModel* marginalizing = views_->get_marginalizing_view())
      plan.routes.push_back(
          {take_rows(relations != nullptr ? ~relations->find_constrained_rows(plan.x) : is_pending),
           direct == nullptr ? marginalizing : nullptr, direct});
  }
  plan.routes.push_back({take_rows(is_pending)});
  std::erase_if(plan.routes, [](const Route& route) { return route.rows.numel() == 0; });
  return plan;
}

void ColumnPredictor::for_each_block(
    const Plan& plan, const Route& route,
    const std::function<void(const Tensor&, const CellDensity&)>& visit) const {
  const TableModel& model = views_->model();
  const int64_t row_values = model.features() * (std::ssize(model.schema().features[column_].values) + 16);
  for (const Tensor& rows : route.rows.split(std::clamp<int64_t>((1 << 21) / row_values, 1, 2048)))
    visit(rows, CellDensity(route.joint, route.direct, column_, gather_rows(plan.x, rows),
                            gather_rows(plan.context, rows)));
}

void ColumnPredictor::predict_by_sampling(const Plan& plan, const Tensor& rows, const Visitor& visit) const {
  const Column& column = views_->model().schema().features[column_];
  montecarlo::draw_completions(
      views_->get_conditionable_view(), gather_rows(plan.x, rows), gather_rows(plan.context, rows),
      {.min_draws = 1024, .max_draws = 8192, .min_effective_draws = 128}, {},
      [&](const montecarlo::Completions& draws) {
        const int64_t count = draws.x.size(1);
        const std::vector<double> values = to_vector(draws.x.select(2, column_));
        const std::vector<double> weights = to_vector(draws.weights);
        const std::vector<double> sizes = to_vector(1 / draws.weights.square().sum(1));
        for (const auto& [i, row] : std::views::enumerate(to_indices(rows.take(draws.rows)))) {
          std::vector<Segment> segments;
          for (int64_t k = i * count; k < (i + 1) * count; ++k) {
            if (!std::isnan(values[k])) segments.push_back({values[k], values[k], weights[k]});
          }
          // Half a draw keeps a category that was never drawn from being impossible.
          for (const double value :
               column.type == ColumnType::kCategorical ? column.values : std::vector<double>())
            segments.push_back({value, value, 0.5 / (sizes[i] * static_cast<double>(column.values.size()))});
          if (!segments.empty()) visit(row, CellDistribution(std::move(segments)), sizes[i]);
        }
      });
}

void ColumnPredictor::predict(const Tensor& x, const Tensor& context, const Visitor& visit) const {
  const torch::NoGradGuard no_grad;
  const Plan plan = make_plan(x, context);
  for (const auto& [row, value] :
       std::views::zip(to_indices(plan.determined_rows), to_vector(plan.determined_values)))
    visit(row, CellDistribution({{value, value, 1}}), HUGE_VAL);
  for (const Route& route : plan.routes) {
    if (route.joint == nullptr && route.direct == nullptr) {
      predict_by_sampling(plan, route.rows, visit);
      continue;
    }
    for_each_block(plan, route, [&](const Tensor& rows, const CellDensity& density) {
      for (const auto& [row, distribution] :
           std::views::zip(to_indices(rows), integrator_.integrate(density))) {
        if (std::isfinite(distribution.get_log_mass())) visit(row, distribution, HUGE_VAL);
      }
    });
  }
}

Tensor ColumnPredictor::score_cells(const Tensor& x, const Tensor& context) const {
  const torch::NoGradGuard no_grad;
  const Tensor observed = views_->mask_impossible_cells(x);
  const Tensor observed_rows = (~observed.select(1, column_).isnan()).nonzero().squeeze(1);
  const Tensor cells = gather_rows(observed, observed_rows);
  const Tensor values = cells.select(1, column_);
  const Plan plan = make_plan(cells, gather_rows(context, observed_rows.to(x.device())));
  const Tensor scores = at::full_like(values, std::nan(""));
  const auto compare_rows = [&](const Tensor& rows, const Tensor& other_values) {
    if (rows.numel() == 0) return;
    const auto score_rows = [&](const Tensor& rows_x) {
      return views_->get_conditionable_view().compute_observed_log_prob(rows_x,
                                                                        gather_rows(plan.context, rows));
    };
    const Tensor actual = gather_rows(cells, rows);
    scores.index_copy_(0, rows,
                       score_rows(actual) - score_rows(actual.select_scatter(other_values, 1, column_)));
  };
  const Tensor disagrees = ~at::isclose(values.take(plan.determined_rows), plan.determined_values, 1e-6, 0);
  compare_rows(plan.determined_rows.index({disagrees}), plan.determined_values.index({disagrees}));
  for (Route route : plan.routes) {
    if (route.joint == nullptr && route.direct == nullptr) {
      compare_rows(route.rows, values.new_full({route.rows.size(0)}, std::nan("")));
      continue;
    }
    if (route.direct != nullptr) route.joint = nullptr;  // the direct density is much faster
    for_each_block(plan, route, [&](const Tensor& rows, const CellDensity& density) {
      Tensor block_scores =
          density.score_values(torch::arange(rows.size(0), rows.options()), values.take(rows));
      if (!density.is_normalized())
        block_scores -= to_tensor(std::vector(std::from_range,
                                              integrator_.integrate(density) |
                                                  std::views::transform(&CellDistribution::get_log_mass)))
                            .to(block_scores.device());
      scores.index_copy_(0, rows, block_scores);
    });
  }
  return at::full_like(observed.select(1, 0), std::nan("")).index_copy_(0, observed_rows, scores).cpu();
}

}  // namespace dgm::queries
