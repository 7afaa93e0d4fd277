#include "api/quality/disclosure.h"

#include <unordered_map>

#include "core/tensors.h"
#include "dgm/core/random.h"

namespace dgm::quality {
namespace {

using torch::Tensor;

/// Returns the coordinates in which distances between `rows` are measured: text is one-hot, and a number is
/// divided by its range in `train`. A missing number is -2.
Tensor encode_coordinates(const std::vector<Column>& columns, const Tensor& train, const Tensor& rows) {
  constexpr int64_t kMaxIndicators = 256;  // further labels share them
  std::vector<Tensor> parts;
  for (const auto& [i, column] : std::views::enumerate(columns)) {
    const Tensor cells = rows.narrow(1, i, 1);
    if (!column.labels.empty()) {
      // Missing and unseen labels have indicators of their own.
      const int64_t count = std::min(std::ssize(column.labels) + 2, kMaxIndicators);
      parts.push_back(((cells.nan_to_num(-2) + 2) % count == torch::arange(count)).to(torch::kDouble));
      continue;
    }
    const Tensor observed = drop_nans(train.select(1, i));
    const double low = observed.numel() > 0 ? observed.min().item<double>() : 0;
    const double range = observed.numel() > 0 ? observed.max().item<double>() - low : 0;
    parts.push_back(((cells - low) / (range > 0 ? range : 1)).clamp(-1, 2).nan_to_num(-2));
  }
  return at::cat(parts, 1);
}

/// Returns the squared distance from each of `queries` to the nearest of `rows`, rounded so that ties are
/// exact. With `skips_own_index`, query i ignores row i.
Tensor find_nearest_distances(const Tensor& queries, const Tensor& rows, bool skips_own_index = false) {
  constexpr int64_t kBlockRows = 64;
  const Tensor norms = rows.square().sum(1);
  std::vector<Tensor> distances;
  for (int64_t first = 0; first < queries.size(0); first += kBlockRows) {
    const Tensor block = slice_rows(queries, first, first + kBlockRows);
    const Tensor partial = at::addmm(norms, block, rows.t(), 1, -2);
    if (skips_own_index) partial.diagonal(first).fill_(HUGE_VAL);
    distances.push_back(partial.amin(1) + block.square().sum(1));
  }
  return at::round(at::cat(distances), /*decimals=*/12);
}

/// Returns the bytes of each of `rows`, which are equal exactly for rows with equal cells.
std::vector<std::string> make_row_keys(const Tensor& rows) {
  const Tensor cells = (rows + 0.0).nan_to_num(HUGE_VAL).contiguous();
  const std::string_view bytes(static_cast<const char*>(cells.const_data_ptr()), cells.nbytes());
  return {std::from_range,
          bytes | std::views::chunk(cells.size(1) * cells.element_size()) |
              std::views::transform([](const auto& row) { return std::string(std::from_range, row); })};
}

}  // namespace

double measure_closeness(const std::vector<Column>& columns, const Tensor& train, const Tensor& test,
                         const Tensor& samples) {
  constexpr int64_t kMaxQueries = 5000;
  constexpr int64_t kMaxValues = 5'000'000;
  const int64_t width = encode_coordinates(columns, train, slice_rows(train, 0, 1)).size(1);
  const int64_t row_count = std::min(
      {train.size(0), (test.defined() ? test : train).size(0), std::max<int64_t>(500, kMaxValues / width)});
  const auto encode_subset = [&](const Tensor& rows, int64_t count) {
    const Tensor indices = torch::randperm(rows.size(0), make_generator(0), torch::kLong).slice(0, 0, count);
    return encode_coordinates(columns, train, rows.index_select(0, indices));
  };
  const Tensor queries =
      encode_subset(samples, std::min(kMaxQueries, std::max<int64_t>(500, kMaxValues / width)));
  const Tensor training_rows = encode_subset(train, row_count);
  const Tensor to_train = find_nearest_distances(queries, training_rows);
  if (test.defined())
    return (find_nearest_distances(queries, encode_subset(test, row_count)) - to_train)
                   .sign()
                   .mean()
                   .item<double>() /
               2 +
           0.5;

  // The probability that a synthetic row is nearer to the training rows than a training row is to the others.
  const Tensor baseline = std::get<0>(find_nearest_distances(slice_rows(training_rows, 0, kMaxQueries),
                                                             training_rows, /*skips_own_index=*/true)
                                          .sort());
  const Tensor ranks =
      at::searchsorted(baseline, to_train) + at::searchsorted(baseline, to_train, false, /*right=*/true);
  return 1 - ranks.to(torch::kDouble).mean().item<double>() / (2 * static_cast<double>(baseline.size(0)));
}

double measure_copies(const Tensor& train, const Tensor& test, const Tensor& samples) {
  std::unordered_map<std::string, int64_t> counts;
  for (std::string& key : make_row_keys(train)) ++counts[std::move(key)];
  const auto compute_match_rate = [&](const Tensor& rows, int64_t min_count) {
    const auto is_match = [&](const std::string& key) {
      const auto found = counts.find(key);
      return found != counts.end() && found->second >= min_count;
    };
    return static_cast<double>(std::ranges::count_if(make_row_keys(rows), is_match)) /
           static_cast<double>(rows.size(0));
  };
  return compute_match_rate(samples, 1) -
         (test.defined() ? compute_match_rate(test, 1) : compute_match_rate(train, 2));
}

}  // namespace dgm::quality
