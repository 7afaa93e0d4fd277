#include "queries/outliers.h"

#include <torch/utils.h>

#include "core/tensors.h"
#include "montecarlo/completions.h"

namespace dgm::queries {

using torch::Tensor;

// Only a column with point masses can change the order of two rows by its units, since it has a density in
// one row and a probability in another.
Tensor OutlierScorer::remove_units(const Tensor& x, Tensor log_probs) const {
  for (const auto& [i, column] : std::views::enumerate(views_->model().schema().get_base_features())) {
    if (const double stddev = (*summaries_)[i].stddev; column.has_point_masses() && stddev > 0)
      log_probs = log_probs + ~at::isin(x.select(-1, i), to_tensor(column.values).to(x.device())) *
                                  log_probs.new_full({1}, std::log(stddev));
  }
  return log_probs;
}

Tensor OutlierScorer::score_completions(const Tensor& x, const Tensor& context) const {
  Tensor scores = x.new_empty({x.size(0)});
  montecarlo::draw_completions(
      views_->get_conditionable_view(), x, context,
      {.min_draws = 8, .max_draws = 512, .min_effective_draws = 4}, {},
      [&](const montecarlo::Completions& draws) {
        const Tensor contexts = context.defined() ? gather_rows(context, draws.rows).unsqueeze(1) : context;
        const auto [sorted, order] =
            remove_units(draws.x, views_->model().log_prob(draws.x, contexts)).sort(1);
        const Tensor cumulative = draws.weights.gather(1, order).cumsum(1);
        const auto get_quantile = [&](double level) {
          return sorted.gather(1, (cumulative < level).sum(1, true));
        };
        scores.index_copy_(0, draws.rows, (get_quantile(0.499) + get_quantile(0.501)).squeeze(1) / 2);
      });
  return scores;
}

// A median over completions varies less than the score of a complete row, and an imputer's completions are
// less likely than real cells. The model's samples measure both effects.
const std::vector<OutlierScorer::Quantiles>& OutlierScorer::get_quantiles() const {
  std::call_once(has_quantiles_, [this] {
    const int64_t features = views_->model().features();
    const int64_t count = std::clamp<int64_t>((1 << 15) / features, 128, 2048);
    const Tensor x = views_->get_samples().x.slice(0, 0, count);
    const Tensor context = slice_rows(views_->get_samples().context, 0, count);
    const Tensor levels = to_tensor(std::array{0.005, 0.015, 0.04, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99});
    const auto add_quantiles = [&](int64_t missing_count, const Tensor& scores) {
      quantiles_.push_back(
          {static_cast<double>(missing_count),
           to_vector(scores.cpu().masked_fill(~scores.cpu().isfinite(), std::nan("")).nanquantile(levels))});
    };
    add_quantiles(0, remove_units(x, views_->model().log_prob(x, context)));
    const Tensor ranks = torch::rand(x.sizes(), make_generator(0)).argsort(int64_t{1}).to(x.device());
    for (const int64_t missing_count : {(features + 2) / 4, 2 * features / 3}) {
      if (static_cast<double>(missing_count) > quantiles_.back().missing_count)
        add_quantiles(missing_count,
                      score_completions(x.masked_fill(ranks < missing_count, std::nan("")), context));
    }
  });
  return quantiles_;
}

double OutlierScorer::map_to_complete_rows(double score, double missing_count) const {
  const std::vector<Quantiles>& quantiles = get_quantiles();
  const auto interpolate = [](const auto& knots, double point, const auto& get_value) {
    const int64_t next = std::ranges::upper_bound(knots, point) - knots.begin();
    if (next == 0 || next == std::ssize(knots)) return get_value(std::max<int64_t>(next - 1, 0));
    return std::lerp(get_value(next - 1), get_value(next),
                     (point - knots[next - 1]) / (knots[next] - knots[next - 1]));
  };
  const double shift = interpolate(
      std::views::transform(quantiles, &Quantiles::missing_count), missing_count, [&](int64_t index) {
        const std::vector<double>& knots = quantiles[index].scores;
        return interpolate(knots, score, [&](int64_t i) { return quantiles.front().scores[i] - knots[i]; });
      });
  return std::isfinite(shift) ? score + shift : score;
}

Tensor OutlierScorer::score_rows(const Tensor& x, const Tensor& context, const Tensor& log_probs) const {
  const torch::NoGradGuard no_grad;
  const TableModel& model = views_->model();
  const Tensor cells = x.to(model.value_options());
  const Tensor contexts = context.defined() ? context.to(model.value_options()) : context;
  const Tensor missing_counts = cells.isnan().sum(1);
  const Tensor complete = (missing_counts == 0).nonzero().squeeze(1);
  const Tensor complete_cells = gather_rows(cells, complete);
  const Tensor scores =
      cells.new_zeros({cells.size(0)})
          .index_copy_(0, complete,
                       remove_units(complete_cells,
                                    log_probs.defined()
                                        ? log_probs.to(cells.options()).take(complete)
                                        : model.log_prob(complete_cells, gather_rows(contexts, complete))));
  const Tensor incomplete = missing_counts.nonzero().squeeze(1);
  if (incomplete.numel() == 0) return scores.cpu();
  std::vector<double> medians =
      to_vector(score_completions(gather_rows(cells, incomplete), gather_rows(contexts, incomplete)));
  for (auto [median, missing_count] : std::views::zip(medians, to_vector(missing_counts.take(incomplete))))
    median = map_to_complete_rows(median, missing_count);
  return scores.cpu().index_copy_(0, incomplete.cpu(), to_tensor(medians));
}

}  // namespace dgm::queries
