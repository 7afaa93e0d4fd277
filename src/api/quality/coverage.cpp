#include "api/quality/coverage.h"

#include "api/batch_executor.h"
#include "core/tensors.h"

namespace dgm::quality {

// A cell's rank among samples at its context is uniform if the model is right (Talts et al. 2018).
std::vector<Coverage> measure_coverage(const TableModel& model, const Dataset& data,
                                       const at::Generator& generator) {
  constexpr int64_t kDraws = 64;
  constexpr int64_t kMaxRows = 500;
  if (model.context() == 0 || model.schema().image) return {};
  const Dataset rows =
      data.select(torch::randperm(data.rows(), generator, torch::kLong).slice(0, 0, kMaxRows));
  const std::shared_ptr<TableModel> posterior = model.make_posterior_view();
  const torch::Tensor context = repeat_rows(rows.context, kDraws);
  const torch::Tensor noise =
      sample_noise({context.size(0), model.noise_features()}, model.tensor_options(), generator);
  const torch::Tensor samples =
      api::BatchExecutor(model)
          .map_batches(context.size(0), model.features(),
                       [&](int64_t first, int64_t end) {
                         return (posterior ? *posterior : model)
                             .from_noise(slice_rows(noise, first, end), slice_rows(context, first, end));
                       })
          .unflatten(0, {-1, kDraws});
  // A random offset breaks ties, and makes the rank continuous.
  const torch::Tensor cells = rows.x.unsqueeze(1);
  const torch::Tensor ranks =
      ((samples < cells).sum(1) +
       torch::rand(rows.x.sizes(), generator, torch::kDouble) * ((samples == cells).sum(1) + 1)) /
      (kDraws + 1);
  const torch::Tensor weights = rows.weight.defined() ? rows.weight : at::ones_like(rows.x.select(1, 0));
  std::vector<Coverage> result;
  for (const auto& [i, column] : std::views::enumerate(model.schema().features)) {
    const torch::Tensor is_usable = ~(rows.x.select(1, i) + samples.select(2, i).sum(1)).isnan();
    const auto count = is_usable.sum().item<int64_t>();
    if ((column.type != ColumnType::kReal && !column.is_ordinal()) || count == 0) continue;
    Coverage& coverage = result.emplace_back(column.name, count);
    for (const auto& [level, fraction] : std::views::zip(Coverage::kLevels, coverage.fractions))
      fraction = ((weights * is_usable * ((ranks.select(1, i) - 0.5).abs() < level / 2)).sum() /
                  (weights * is_usable).sum())
                     .item<double>();
  }
  return result;
}

}  // namespace dgm::quality
