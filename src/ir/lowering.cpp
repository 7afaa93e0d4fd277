#include "ir/lowering.h"

#include <algorithm>
#include <numbers>

#include "core/tensor_kernel.h"

namespace dgm::ir {
namespace {

#include "ir/formulas/all-inl.h"

/// Returns the row kernel of `model`, or null if it is Lowerable and has no custom kernel.
std::shared_ptr<RowKernel> find_row_kernel(const Model& model) {
  std::shared_ptr<RowKernel> kernel = model.row_kernel();
  const bool is_default = dynamic_cast<const TensorKernel*>(kernel.get()) != nullptr;
  return is_default && model.get_interface<Lowerable>() != nullptr ? nullptr : kernel;
}

BasicMapped<Value> apply_formula(const auto& map, Direction direction, const Value& x) {
  const std::array<Value, 0> no_parameters{};
  return direction == Direction::kForward ? forward(map, x, no_parameters) : inverse(map, x, no_parameters);
}

}  // namespace

Value lower_log_prob(const Model& model, const Value& x, const Value& context) {
  const Value model_context = context.slice(1, 0, model.context());
  const std::shared_ptr<RowKernel> kernel = find_row_kernel(model);
  if (!kernel) return model.get_interface<Lowerable>()->lower_log_prob(x, model_context);
  const auto callback = [kernel](Values row, Values row_context, std::span<double> /*y*/) {
    return kernel->log_prob(row, row_context);
  };
  return call_callback(callback, x, model_context, 0).log_det;
}

Value lower_from_noise(const Model& model, const Value& noise, const Value& context) {
  const Value model_noise = noise.slice(1, 0, model.noise_features());
  const Value model_context = context.slice(1, 0, model.context());
  const std::shared_ptr<RowKernel> kernel = find_row_kernel(model);
  if (!kernel) return model.get_interface<Lowerable>()->lower_from_noise(model_noise, model_context);
  const auto callback = [kernel](Values row, Values row_context, std::span<double> y) {
    kernel->from_noise(row, row_context, y);
    return 0.0;
  };
  return call_callback(callback, model_noise, model_context, model.features()).value;
}

Value to_log_scale(const Value& raw) { return bound_log_scale(raw); }

BasicMapped<Value> map_elements(maps::Sigmoid map, Direction direction, const Value& x) {
  return apply_formula(map, direction, x);
}

BasicMapped<Value> map_elements(maps::Softplus map, Direction direction, const Value& x) {
  return apply_formula(map, direction, x);
}

Value normal_cdf(const Value& z) { return erfc(z / -std::numbers::sqrt2) / 2; }

Value sample_categorical(const Value& logits, const Value& noise) {
  return emit(ops::SampleCategorical{logits.slot(), noise.slot()}, noise.size());
}

Value one_hot_encode(const Value& x, const std::vector<int64_t>& categories) {
  if (std::ranges::none_of(categories, std::identity())) return x;
  std::vector<int64_t> features;
  std::vector<int64_t> codes;  // 0 for a real feature
  for (const auto [feature, count] : std::views::enumerate(categories)) {
    codes.append_range(std::views::iota(std::min<int64_t>(count, 1), std::max<int64_t>(count, 1)));
    features.resize(codes.size(), feature);
  }
  const Value values = x.index_select(1, torch::tensor(features));
  const Value code = torch::tensor(codes);
  return where(code, values == code, values);
}

}  // namespace dgm::ir
