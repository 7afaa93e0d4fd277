#pragma once

#include "dgm/api/data_source.h"
#include "dgm/api/logger.h"
#include "dgm/api/sample_quality.h"
#include "dgm/backends/evaluator.h"
#include "dgm/columns/table_model.h"
#include "dgm/montecarlo/estimate.h"

namespace dgm {

// Each option corresponds to the command-line flag of the same name; see docs/reference/commands.md.

/// Options of the methods that return one output row per input row.
struct RowOptions {
  /// The output path, or "" for CSV on standard output. If set, the method writes there and returns null.
  std::optional<std::string> out = {};
  std::vector<std::string> keep = {};  ///< Input columns to copy to the result.
  ReadOptions read_options = {};
};

/// Options of `FittedModel::score`.
struct ScoreOptions {
  RowOptions rows = {};
  bool by_column = false;
  bool p_value = false;
  bool explain = false;
  /// If set, an Evaluator of this model that scores a table of one complete row, with far less overhead.
  Evaluator* evaluator = nullptr;
};

/// Options of `FittedModel::predict`.
struct PredictOptions {
  RowOptions rows = {};
  std::vector<double> quantiles = {0.05, 0.5, 0.95};  ///< The levels, for a numeric target.
};

/// Options of `FittedModel::compute_counterfactuals`.
struct CounterfactualOptions {
  std::optional<std::string> out = {};  ///< See `RowOptions::out`.
  std::optional<uint64_t> seed = {};    ///< For categories and missing values. The default is a random seed.
  ReadOptions read_options = {};
};

/// Options of `FittedModel::impute`.
struct ImputeOptions {
  std::optional<std::string> out = {};  ///< See `RowOptions::out`.
  bool draw = false;
  std::optional<uint64_t> seed = {};  ///< The default is a random seed.
  ReadOptions read_options = {};
};

/// Maps column names to values, formatted as in a data file.
struct QueryValues {
  std::map<std::string, std::string> given = {};
  std::map<std::string, std::string> interventions = {};  ///< The flag --do.
  /// Further evidence in the syntax of --given, such as "mass > 4000" or "3000 < mass <= 4000".
  std::vector<std::string> conditions = {};
};

/// Options of `FittedModel::sample`.
struct SampleOptions {
  std::optional<std::string> out = {};  ///< See `RowOptions::out`.
  QueryValues query = {};
  std::optional<DataSource> given_file = {};
  std::vector<std::string> keep = {};  ///< Columns of `given_file` to copy to the result.
  bool with_log_prob = false;
  bool complete = false;  ///< Whether to write every cell, even if training rows had missing values.
  std::optional<uint64_t> seed = {};  ///< The default is a random seed.
  ReadOptions read_options = {};
};

/// Options of `FittedModel::evaluate`.
struct EvaluateOptions {
  /// The row weight column, or "" for none. Defaults to the weight column used in training.
  std::optional<std::string> weight = {};
  ReadOptions read_options = {};
};

/// Options of `FittedModel::make_report`.
struct ReportOptions {
  std::string model_name = "model";   ///< Shown in the page title.
  std::vector<std::string> map = {};  ///< The two columns of the density map.
  uint64_t seed = 0;
  EvaluateOptions evaluation = {};
  std::optional<DataSource> test = {};       ///< Real rows that the model was not trained on.
  std::optional<DataSource> synthetic = {};  ///< The rows to assess, in place of new samples.
};

/// The fractions of the cells of `column` that lie in the model's central intervals, given their rows'
/// contexts.
struct Coverage {
  static constexpr std::array kLevels = {0.5, 0.8, 0.9, 0.95};

  std::string column;
  int64_t row_count;
  std::array<double, kLevels.size()> fractions;
};

/// The result of `FittedModel::make_report`.
struct Report {
  std::string page;                      ///< Self-contained HTML.
  std::optional<SampleQuality> quality;  ///< Unset for images, and for fewer than 30 rows.
  std::vector<Coverage> coverage;        ///< Of each numeric column of a conditional model.
};

/// The mean log-density of a table's rows, in nats.
struct Evaluation {
  double log_prob, std_error;
  int64_t row_count, skipped_row_count;
  std::string weight;  ///< The name of the row weight column, or "".
};

/// The result of `FittedModel::expect`.
struct Expectation : montecarlo::Estimate {
  bool is_weighted;  ///< Whether the draws were weighted by evidence.
};

/// A table model with one method per CLI command. Runs on the TableModel's device with LibTorch's current
/// thread count. Methods throw Error, or UsageError for an invalid option.
class FittedModel {
 public:
  /// Wraps `model`, which must be a TableModel, as `dgm::load` returns for a file written by the CLI.
  explicit FittedModel(const std::shared_ptr<Model>& model, Logger logger = {});

  /// Returns the underlying module, whose methods take and return tensors.
  const std::shared_ptr<TableModel>& get_module() const { return model_; }

  /// Writes the model file to `path`, which is unchanged on failure.
  void save(const std::string& path) const;

  /// Returns a column `log_prob` with the log-density of the observed cells of each row of `data`. `options`
  /// add `p_value`, or `suspect_column` and `expected_value`.
  std::unique_ptr<Table> score(const DataSource& data, const ScoreOptions& options = {}) const;

  /// Returns the mean log-density of the rows of `data` and its standard error.
  Evaluation evaluate(const DataSource& data, const EvaluateOptions& options = {}) const;

  /// Returns `count` sampled rows, or `count` per row of `options.given_file`.
  std::unique_ptr<Table> sample(int64_t count, const SampleOptions& options = {}) const;

  /// Returns `data` with the missing values of its modelled columns filled, and every other cell unchanged.
  std::unique_ptr<Table> impute(const DataSource& data, const ImputeOptions& options = {}) const;

  /// Returns the distribution of the column `target` given the other observed cells of each row of `data`:
  /// `mean`, `std` and quantiles such as `q0.05` for a number, and `prediction` and `p_LABEL` for a category.
  std::unique_ptr<Table> predict(const DataSource& data, const std::string& target,
                                 const PredictOptions& options = {}) const;

  /// Returns each row of `data` as it would have been under `interventions`, which map column names to
  /// values. Requires a `bayes-net` model.
  std::unique_ptr<Table> compute_counterfactuals(const DataSource& data,
                                                 const std::map<std::string, std::string>& interventions,
                                                 const CounterfactualOptions& options = {}) const;

  /// Returns the latent coordinates z0, z1, ... of `data`, or a mixture's component probabilities.
  std::unique_ptr<Table> encode(const DataSource& data, const RowOptions& options = {}) const;
  /// Maps the columns z0, z1, ... of `latents` to data rows.
  std::unique_ptr<Table> decode(const DataSource& latents, const RowOptions& options = {}) const;

  /// Estimates the mean of `expression`, such as "mass > 4000", conditional on `query`. `query` also supplies
  /// the context, so `options.context` is ignored.
  Expectation expect(const std::string& expression, const QueryValues& query = {},
                     montecarlo::Options options = {}) const;

  /// Returns a page that compares the model with `data`, and measures of its samples, which take `data` to be
  /// the training rows.
  Report make_report(const DataSource& data, const ReportOptions& options = {}) const;

 private:
  std::shared_ptr<TableModel> model_;
  Logger logger_;
};

}  // namespace dgm
