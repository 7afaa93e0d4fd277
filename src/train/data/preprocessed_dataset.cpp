#include "train/data/preprocessed_dataset.h"

#include <torch/utils.h>

#include "core/checks.h"

namespace dgm {
namespace {

void check_tensor(std::string_view name, const torch::Tensor& tensor, torch::IntArrayRef shape,
                  bool may_be_missing = false) {
  check_shape(name, tensor, shape);
  if (tensor.sum().isfinite().item<bool>()) return;
  const torch::Tensor invalid_indices = (may_be_missing ? tensor.isinf() : ~tensor.isfinite()).nonzero();
  if (invalid_indices.numel() > 0)
    fail("{} is not finite in row {}", name, invalid_indices[0][0].item<int64_t>());
}

torch::Tensor to_model_options(const torch::Tensor& tensor, const Model& model) {
  return tensor.dim() == 1 || tensor.size(1) > 0 ? tensor.detach().to(model.value_options()).contiguous()
                                                 : torch::Tensor();
}

}  // namespace

Dataset validate_dataset(const Dataset& data, const Model& model) {
  check_tensor("x", data.x, {data.rows(), model.features()}, /*may_be_missing=*/true);
  if (data.group.defined()) check_shape("group", data.group, {data.rows()});
  if (model.context() > 0 || data.context.defined())
    check_tensor("context", data.context, {data.rows(), model.context()});
  if (!data.weight.defined())
    return data.map_tensors([](const torch::Tensor& tensor) { return tensor.resolve_neg(); });
  check_tensor("weight", data.weight, {data.rows()});
  if ((data.weight < 0).any().item<bool>())
    fail("the weight of row {} is negative", data.weight.argmin().item<int64_t>());
  return data.select(data.weight.nonzero().squeeze(1));
}

PreprocessedDataset::PreprocessedDataset(const Dataset& data, const Model& fitted, const TableModel* table,
                                         const at::Generator& generator, const RowStore* store)
    : model_(&fitted),
      table_(table),
      store_(store != nullptr && store->spilled_rows() > 0 ? store : nullptr),
      dequantizes_(!fitted.get_traits().needs_affine_columns),
      rows_(preprocess(data, generator)) {
  if (table != nullptr && draw_jitter(data.x.slice(0, 0, 1), generator).value.defined()) raw_rows_ = data;
}

// A linear model is not dequantized, since it has a variance floor instead.
Mapped PreprocessedDataset::draw_jitter(const torch::Tensor& x, const at::Generator& generator) const {
  return table_->columns().draw_jitter(x.to(table_->value_options()), dequantizes_, generator);
}

Dataset PreprocessedDataset::preprocess(const Dataset& data, const at::Generator& generator) const {
  const auto convert = [&](const torch::Tensor& tensor) { return to_model_options(tensor, *model_); };
  if (table_ == nullptr) return Dataset{data.x, data.context, data.weight, data.log_det}.map_tensors(convert);
  const torch::NoGradGuard no_grad;
  const int64_t chunk_rows = std::max<int64_t>(64, (1 << 16) / table_->features());
  std::vector<Dataset> parts;
  for (int64_t first = 0; first == 0 || first < data.rows(); first += chunk_rows) {
    const Dataset chunk = data.slice(first, first + chunk_rows);
    const TableModel::InnerRows inner =
        table_->encode_inner_rows(chunk.x, chunk.context, draw_jitter(chunk.x, generator));
    parts.push_back(Dataset{inner.x, inner.context, chunk.weight, inner.log_det}.map_tensors(convert));
  }
  Dataset result = Dataset::concat(parts);
  if (result.log_det.isneginf().any().item<bool>())
    fail("row {} has a value outside the support of its column", result.log_det.argmin().item<int64_t>());
  return result;
}

Dataset PreprocessedDataset::redraw_jitter(const at::Generator& generator) const {
  return raw_rows_.rows() > 0 ? preprocess(raw_rows_, generator) : rows_;
}

double PreprocessedDataset::mean_weight() const {
  return (rows_.total_weight() + (has_spilled() ? store_->spilled_weight() : 0)) /
         static_cast<double>(size());
}

Dataset PreprocessedDataset::load_spilled_window(int64_t index, uint64_t seed,
                                                 const at::Generator& generator) const {
  return preprocess(validate_dataset(store_->read_window(index, seed), table_ != nullptr ? *table_ : *model_),
                    generator);
}

Dataset PreprocessedDataset::load_window(int64_t index, uint64_t seed, const at::Generator& generator,
                                         const ProcessGroup& group) const {
  const auto take_slice = [&](const torch::Tensor& tensor) {
    return tensor.slice(0, index * group.size + group.rank, std::nullopt, window_count() * group.size);
  };
  return Dataset::concat({load_spilled_window(index, seed, generator),
                          raw_rows_.rows() > 0 ? preprocess(raw_rows_.map_tensors(take_slice), generator)
                                               : rows_.map_tensors(take_slice)});
}

PreprocessedDataset PreprocessedDataset::select(const torch::Tensor& indices) const {
  PreprocessedDataset subset = *this;
  subset.rows_ = rows_.select(indices);
  subset.raw_rows_ = raw_rows_.select(indices);
  return subset;
}

}  // namespace dgm
