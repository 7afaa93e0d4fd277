#pragma once

#include <filesystem>

#include "dgm/api/fitted_model.h"
#include "dgm/train/train.h"

namespace dgm {

using NamedEdges = std::vector<std::pair<std::string, std::string>>;

/// Options of `fit`. Each field has the name and default of a `dgm train` flag.
struct FitOptions {
  std::optional<std::string> model = {};
  Settings settings = {};  ///< The flag --set.
  std::vector<std::string> columns = {}, drop = {}, context = {};
  std::optional<std::string> weight = {}, group = {};
  std::map<std::string, std::string> types = {};  ///< The flag --type, by column name.
  std::vector<int64_t> image_shape = {};
  /// The path of a graph file, or the names of each edge's parent and child.
  std::optional<std::variant<std::string, NamedEdges>> graph = {};
  std::optional<DataSource> valid = {};
  ReadOptions read_options = {};
  TrainOptions train_options = {};  ///< `seed` also seeds the weight initialization.
  torch::Device device = torch::kCPU;
  std::optional<torch::Dtype> dtype = {};
  std::optional<double> memory_bytes = {};
  std::filesystem::path spill_directory = ".";  ///< Stores the rows that exceed `memory_bytes`.
  Logger logger = {};
};

/// Infers the column types of `data`, selects a model and trains it according to `options`. The result equals
/// that of `dgm train` for the same seed and thread count.
FittedModel fit(const DataSource& data, FitOptions options = {});

/// Splits `fit` into construction and `run`, so that a caller can add callbacks or read the training result.
class FitJob {
 public:
  /// Reads `data` and builds the untrained model. Throws if `data` or `options` is invalid.
  FitJob(const DataSource& data, FitOptions options);

  /// Returns the options that `run` uses. Callbacks and a checkpoint may be added before `run`.
  TrainOptions& get_train_options() { return options_.train_options; }
  /// Returns the number of usable rows, including those that will be held out for validation.
  int64_t get_row_count() const;

  /// Trains the model and returns the final training state. Must be called only once.
  Progress run();

  /// Returns the model, which is untrained until `run` returns.
  FittedModel get_model() const { return FittedModel(model_, options_.logger); }

 private:
  FitOptions options_;
  Recipe recipe_;
  std::string table_summary_;
  std::shared_ptr<RowStore> rows_;
  std::shared_ptr<TableModel> model_;
};

}  // namespace dgm
