#include "auto_candidates.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "dgm/factorized/graph_search.h"
#include "distributions/ties.h"

namespace dgm::models {
namespace {

/// Returns whether no feature of `x` correlates significantly with the absence of another.
bool is_missing_completely_at_random(const torch::Tensor& x) {
  constexpr double kMaxZScore = 5.5;
  const auto normalize = [](const torch::Tensor& columns) {
    const torch::Tensor centered = (columns - columns.nanmean(0)).nan_to_num(0);
    return centered / centered.norm(2, 0).clamp_min(1e-12);
  };
  const torch::Tensor correlations = normalize(x.asinh()).t().mm(normalize(x.isnan().to(x.dtype())));
  return correlations.abs().max().item<double>() * std::sqrt(x.size(0)) < kMaxZScore;
}

/// The properties of a dataset that decide its candidates.
struct DataProfile {
  DataProfile(const Variables& variables, const Ensemble::TrainingSample& sample)
      : row_count(sample.subject_count),
        column_count(variables.features - std::ssize(variables.gated)),
        input_count(column_count + variables.context),
        real_count(variables.features - std::ranges::count_if(variables.categories, std::identity())),
        smooth_count(real_count - std::ssize(variables.gated)),
        missing_fraction(sample.x.isnan().to(torch::kFloat).mean().item<double>()),
        is_sparse(missing_fraction > 0.15 &&
                  sample.x.isnan().any(1).to(torch::kFloat).mean().item<double>() > 2.0 / 3 &&
                  is_missing_completely_at_random(sample.x)),
        has_ties(is_smooth() && compute_tie_rates(sample.x, /*tolerance=*/1e-3).any().item<bool>()) {}

  bool is_small() const { return row_count < 2000; }
  bool is_large() const { return row_count >= 4000; }
  bool is_smooth() const { return smooth_count == column_count; }
  /// Returns whether there are too few rows for each input to train a network over all of them.
  bool is_wide() const { return input_count > 100 && row_count < 5 * input_count; }

  int64_t row_count, column_count, input_count, real_count, smooth_count;
  double missing_fraction;
  /// Whether a model of complete rows would mostly learn imputed values, and one that ignores them has no
  /// bias.
  bool is_sparse;
  bool has_ties;
};

// Two small flows together outperform one large flow. A long mixed table shares its budget with other
// candidates.
void add_flows(const DataProfile& data, std::vector<std::string>& members) {
  if (data.smooth_count == 0 || (2 * data.smooth_count < data.column_count && data.is_large()) ||
      data.is_wide() || data.input_count > 200)
    return;
  const int width = data.input_count > 40 ? 128 : 64;
  const int depth = data.is_small() ? 2 : data.is_large() ? 4 : 3;
  members.insert(
      members.end(), data.is_smooth() || !data.is_large() ? 2 : 1,
      fmt::format("nsf transforms={0} hidden={1},{1}{2}", depth, width, data.is_large() ? ",64" : ""));
}

void add_embedded_models(const DataProfile& data, std::vector<std::string>& members) {
  constexpr int64_t kMaxColumns = 1000;
  constexpr int64_t kMaxNarrowColumns = 16;
  if (data.column_count > kMaxColumns || (data.is_wide() && data.is_smooth())) return;
  const int64_t cell_count = data.row_count * data.column_count;
  // Flows fit a few smooth columns better, unless those copy each other.
  if (!data.is_sparse && (!data.is_smooth() || data.column_count > kMaxNarrowColumns || data.has_ties)) {
    const int64_t width = std::max<int64_t>(cell_count < 20'000    ? 64
                                            : cell_count < 200'000 ? 128
                                                                   : 256,
                                            std::min<int64_t>(2 * data.column_count, 512));
    // The quantile warp joins separate clusters, and few rows cannot teach a network to keep them apart.
    members.push_back(data.is_small() && data.smooth_count > 0 && !data.has_ties
                          ? fmt::format("made hidden={0},{0}", 2 * width)
                          : fmt::format("embedded-made hidden={0},{0},{0}", width));
  }
  // Importance sampling from a better density imputes a few smooth columns as well.
  if (data.column_count > 1 &&
      (!data.is_smooth() || data.missing_fraction > 0 || data.column_count > kMaxNarrowColumns))
    members.push_back(fmt::format("any-order hidden={} components=5",
                                  cell_count < 20'000                         ? "64,64,64"
                                  : 2 * data.smooth_count > data.column_count ? "128,128,128"
                                                                              : "192,128,96"));
}

// A graph helps where it is sparse, since each network then has few inputs to overfit.
void add_bayes_net(const DataProfile& data, const Variables& variables,
                   const Ensemble::TrainingSample& sample, std::vector<std::string>& members) {
  constexpr int64_t kMaxColumns = 600;
  if (data.column_count < 6 || data.column_count > kMaxColumns || data.is_sparse ||
      (data.is_wide() && data.is_smooth()))
    return;
  const std::vector<Edge> graph = learn_graph(variables, sample.x, sample.context, sample.weight);
  const auto edge_count = std::ranges::count_if(graph, [&](const Edge& edge) {
    return !std::ranges::contains(variables.gated, edge.parent) &&
           !std::ranges::contains(variables.gated, edge.child);
  });
  if (10 * edge_count <= data.column_count * std::max<int64_t>(12, data.column_count))
    members.push_back(fmt::format("bayes-net hidden={} components=4 edges={}",
                                  data.real_count > 0 ? "24,24" : "16", format_edges(graph)));
}

void add_gaussian_mixtures(const DataProfile& data, std::vector<std::string>& members) {
  constexpr int64_t kMaxLowRankWidth = 3000;
  const int64_t width = data.input_count - data.column_count + data.real_count;
  if (2 * data.smooth_count < data.column_count && !data.is_small() && !data.is_wide()) return;
  if (width >= 16 && width <= kMaxLowRankWidth) members.emplace_back("gmm components=1 covariance=low-rank");
  if (width > 100 || data.row_count <= 2 * width) {
    if (width <= 500 && data.row_count > 2 * width) members.emplace_back("gmm components=1");
    members.emplace_back("gmm restarts=1 covariance=diagonal");
  } else if (data.is_small()) {
    members.insert(members.end(), {"gmm restarts=1", "gmm restarts=1 covariance=tied"});
  } else {
    // A search would add components for combinations of categories, which the networks model better.
    const bool has_clusters = data.is_smooth() && data.missing_fraction < 0.01;
    members.emplace_back(has_clusters ? "gmm restarts=1" : "gmm components=1");
    // Mixtures that overfit alone still add sharp detail to an ensemble, whose other members cover their
    // gaps.
    constexpr int64_t kMaxCost = 300'000'000;
    const int64_t components = std::min<int64_t>(2 * data.row_count / (3 * width), 200);
    if (has_clusters && components * data.row_count * (width * (width + 6) + 40) <= kMaxCost)
      members.insert(members.end(), 4, fmt::format("gmm restarts=1 components={}", components));
  }
}

}  // namespace

std::string format_edges(const std::vector<Edge>& graph) {
  const auto format_edge = [](const Edge& edge) { return fmt::format("{}>{}", edge.parent, edge.child); };
  return fmt::to_string(fmt::join(graph | std::views::transform(format_edge), ","));
}

std::vector<std::string> select_candidates(const Variables& variables,
                                           const Ensemble::TrainingSample& sample) {
  const DataProfile data(variables, sample);
  std::vector<std::string> members;
  add_gaussian_mixtures(data, members);
  if (!data.is_sparse) add_flows(data, members);
  add_embedded_models(data, members);
  add_bayes_net(data, variables, sample, members);
  if (members.empty()) members.emplace_back("made hidden=256,256");
  return members;
}

std::vector<std::string> select_likelihoods(const Variables& variables,
                                            const Ensemble::TrainingSample& sample) {
  constexpr int64_t kMaxWidth = 32;
  constexpr int64_t kMinContextValues = 20;
  const auto is_continuous = [](const torch::Tensor& column) {
    return std::get<0>(at::_unique(column)).numel() >= kMinContextValues;
  };
  // One parameter's posterior is no harder to learn than a likelihood.
  if (variables.features < 2 || variables.context == 0 ||
      std::max(variables.features, variables.context) > kMaxWidth || variables.has_categories() ||
      sample.subject_count < 2000 || !std::ranges::all_of(sample.context.unbind(1), is_continuous))
    return {};
  return {2, "nsf transforms=5 hidden=40,40,40 bins=4"};
}

}  // namespace dgm::models
