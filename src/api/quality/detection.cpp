#include "api/quality/detection.h"

#include <algorithm>
#include <numeric>

#include "api/quality/boosted_trees.h"
#include "backends/blocks.h"
#include "core/tensors.h"
#include "dgm/core/random.h"

namespace dgm::quality {
namespace {

using torch::Tensor;

/// Returns the area under the ROC curve of `scores` for the 0 or 1 `labels`, with ties counted as a half.
double compute_auc(const Tensor& scores, const Tensor& labels, const Tensor& weights) {
  const auto [values, ranks] = at::_unique(scores, /*sorted=*/true, /*return_inverse=*/true);
  const Tensor positives = at::zeros_like(values).index_add(0, ranks, weights * labels);
  const Tensor negatives = at::zeros_like(values).index_add(0, ranks, weights * (1 - labels));
  return (positives.dot(negatives.cumsum(0) - negatives / 2) / (positives.sum() * negatives.sum()))
      .item<double>();
}

}  // namespace

double measure_detection(const Schema& schema, const Dataset& data, const Dataset& samples) {
  constexpr int64_t kFoldCount = 3;
  constexpr int64_t kMaxRows = 50'000;
  constexpr int64_t kMaxCells = 1'000'000;
  const std::vector<Column> columns = schema.columns();
  const int64_t max_rows = std::clamp<int64_t>(kMaxCells / std::ssize(columns), 300, kMaxRows);
  // Two rows with one index may share their context. Equal seeds put them in one fold, where neither leaks.
  const auto shuffle_rows = [&](const Dataset& rows) {
    return rows.select(torch::randperm(rows.rows(), make_generator(0), torch::kLong).slice(0, 0, max_rows));
  };
  const Dataset real = shuffle_rows(data);
  const Dataset synthetic = shuffle_rows(samples);
  const Tensor labels = (torch::arange(real.rows() + synthetic.rows()) < real.rows()).to(torch::kDouble);
  const Tensor folds = at::cat({torch::arange(real.rows()), torch::arange(synthetic.rows())}) % kFoldCount;
  const Tensor weights = at::cat({normalize_weights(real.x, real.weight) * real.rows(),
                                  torch::ones({synthetic.rows()}, torch::kDouble)});
  const BoostedTrees trees(
      at::cat({concat_columns(real.x, real.context), concat_columns(synthetic.x, synthetic.context)}),
      {std::from_range,
       std::views::transform(columns, [](const Column& column) { return !column.labels.empty(); })});

  std::array<double, kFoldCount> areas{};
  run_in_parallel(kFoldCount, [&](int64_t fold) {
    const Tensor scores =
        to_tensor(trees.fit_and_predict(to_vector(labels), to_vector(weights * (folds != fold))));
    areas[fold] = compute_auc(scores, labels, weights * (folds == fold));
  });
  return 2 * (1 - std::fmax(std::reduce(areas.begin(), areas.end()) / kFoldCount, 0.5));
}

}  // namespace dgm::quality
