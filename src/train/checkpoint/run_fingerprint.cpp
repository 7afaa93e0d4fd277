#include "train/checkpoint/run_fingerprint.h"

#include "core/checks.h"
#include "core/tensors.h"

namespace dgm {
namespace {

uint64_t hash_bytes(std::string_view bytes, uint64_t seed = 0) {
  return derive_seed(seed, static_cast<int64_t>(std::hash<std::string_view>()(bytes)));
}

std::string format_hash(uint64_t hash) { return fmt::format("#{:x}", hash); }

template <class T>
std::string format_setting(const std::optional<T>& value) {
  return value ? fmt::to_string(*value) : "the default";
}

std::string format_columns(const Schema& schema) {
  std::string text;
  for (const Column& column : schema.columns())
    text += fmt::format("{} {} {} {}\n", column.name, column.get_description(), column.values, column.labels);
  return text;
}

}  // namespace

uint64_t hash_rows(const Dataset& rows, uint64_t seed) {
  constexpr int64_t kBlockRows = 4096;  // so that a strided tensor is never copied whole
  for (const torch::Tensor& tensor : {rows.x, rows.context, rows.weight, rows.log_det, rows.group}) {
    for (int64_t first = 0; tensor.defined() && first < rows.rows(); first += kBlockRows) {
      const torch::Tensor block = tensor.slice(0, first, first + kBlockRows).cpu().contiguous();
      seed = hash_bytes({static_cast<const char*>(block.const_data_ptr()), block.nbytes()}, seed);
    }
  }
  return seed;
}

Checkpoint::Identity make_identity(const Model& fitted, const TableModel* table, const Dataset& data,
                                   const RowStore* store, const TrainOptions& options) {
  const bool has_spilled = store != nullptr && store->spilled_rows() > 0;
  std::string structure = table != nullptr ? format_columns(table->schema()) : "";
  for (const Edge& edge : fitted.variables().graph)
    structure += fmt::format("{}>{} ", edge.parent, edge.child);
  Checkpoint::Identity identity = {
      {"the checkpoint's format", "3"},
      {"the model", fitted.recipe() ? fitted.recipe()->model : fitted.name()},
      {"the dtype", get_dtype_name(fitted.weight_dtype())},
      {"the columns, their types or their graph", format_hash(hash_bytes(structure))},
      {"the rows of data", format_hash(hash_rows(data, has_spilled ? store->spilled_hash() : 0))},
      {"the number of rows in memory", has_spilled ? fmt::to_string(data.rows()) : "all"},
      {"the validation rows", format_hash(hash_rows(options.valid))},
      {"the validation fraction", format_setting(options.valid_fraction)},
      {"the number of epochs", format_setting(options.epochs)},
      {"the batch size", format_setting(options.batch_size)},
      {"the learning rate", fmt::to_string(options.learning_rate)},
      {"the weight decay", format_setting(options.weight_decay)},
      {"the gradient's clipping", fmt::to_string(options.clip_norm)},
      {"the patience", format_setting(options.patience)},
      {"the seed", fmt::to_string(options.seed)}};
  for (const Option& option : fitted.recipe() ? fitted.recipe()->options.all() : std::vector<Option>())
    identity["the option " + option.name] = option.format_value();
  if (options.objective) identity["the objective"] = "custom";
  return identity;
}

void check_equal_across_ranks(const ProcessGroup& group, const std::string& text, std::string_view message) {
  const torch::Tensor local_hash =
      torch::scalar_tensor(static_cast<double>(hash_bytes(text) >> 12U), torch::kDouble);
  if (group.sum(group.broadcast(local_hash).equal(local_hash) ? 0 : 1) > 0) fail("{}", message);
}

}  // namespace dgm
