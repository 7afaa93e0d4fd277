#include "columns/value_table.h"
#include "core/tensors.h"

namespace dgm {

using torch::Tensor;

ValueTable::ValueTable(const std::vector<Column>& columns) {
  size_t width = 1;
  for (const Column& column : columns) width = std::max(width, column.values.size());
  std::vector<double> values;
  std::vector<double> midpoints;
  std::vector<int64_t> offsets = {0};
  for (const Column& column : columns) {
    values.append_range(column.values);
    midpoints.append_range(
        std::views::pairwise_transform(column.values, [](double a, double b) { return (a + b) / 2; }));
    midpoints.resize(offsets.size() * (width - 1), std::numeric_limits<double>::infinity());
    offsets.push_back(std::ssize(values));
  }
  values_ = register_derived("values", to_tensor(values));
  rounded_ = register_derived("rounded", values_.to(torch::kFloat).to(torch::kDouble));
  first_ = register_derived("first", torch::tensor(offsets).slice(0, 0, -1).clone());
  last_ = register_derived("last", torch::tensor(offsets).slice(0, 1) - 1);
  midpoints_ = register_derived(
      "midpoints", to_tensor(midpoints).view({std::ssize(columns), static_cast<int64_t>(width) - 1}));
}

Tensor ValueTable::search(const Tensor& cells) const {
  return at::searchsorted(midpoints_, cells.t().clone(at::MemoryFormat::Contiguous)).t();
}

ir::Value ValueTable::search(const ir::Value& cells) const {
  const Tensor counts = last_ - first_;
  const ir::Value table = midpoints_.masked_select(torch::arange(midpoints_.size(1)) < counts.unsqueeze(1));
  return ir::emit(ops::SearchSorted{table.slot(), cells.slot(),
                                    to_indices(at::constant_pad_nd(counts.cumsum(0), {1, 0}))},
                  cells.size());
}

Tensor ValueTable::lookup(const Tensor& table, const Tensor& codes) const {
  return table.take(at::minimum(codes.to(torch::kLong) + first_, last_));
}

ir::Value ValueTable::lookup(const Tensor& table, const ir::Value& codes) const {
  return take(table, (codes + first_).clamp_max(last_));
}

}  // namespace dgm
