#pragma once

#include "queries/model_views.h"

namespace dgm::queries {

/// Scores rows by their log-density, in units that do not depend on those of the columns. An incomplete row
/// has the median over its completions, mapped to the distribution of complete rows' scores. Thread-safe.
class OutlierScorer {
 public:
  /// `summaries` are those of the model's calibration. Both arguments must outlive this object.
  OutlierScorer(const ModelViews& views, const std::vector<ColumnSummary>& summaries)
      : views_(&views), summaries_(&summaries) {}

  /// Returns the scores [rows] of `x`, on the CPU. `log_probs` [rows], if defined, are the log-densities of
  /// its complete rows.
  torch::Tensor score_rows(const torch::Tensor& x, const torch::Tensor& context,
                           const torch::Tensor& log_probs = {}) const;

 private:
  /// Quantiles of the scores of the model's samples, with `missing_count` random cells removed from each.
  struct Quantiles {
    double missing_count;
    std::vector<double> scores;
  };

  torch::Tensor remove_units(const torch::Tensor& x, torch::Tensor log_probs) const;
  torch::Tensor score_completions(const torch::Tensor& x, const torch::Tensor& context) const;
  /// Returns the Quantiles for increasing numbers of missing cells, starting with 0.
  const std::vector<Quantiles>& get_quantiles() const;
  double map_to_complete_rows(double score, double missing_count) const;

  const ModelViews* views_;
  const std::vector<ColumnSummary>* summaries_;
  mutable std::once_flag has_quantiles_;
  mutable std::vector<Quantiles> quantiles_;
};

}  // namespace dgm::queries
