#include "dgm/bijections/bijection.h"

#include "backends/backend.h"
#include "core/checks.h"
#include "core/rows.h"
#include "core/tensors.h"
#include "ir/builder.h"

namespace dgm {
namespace {

class TensorMap : public RowMap {
 public:
  TensorMap(const Bijection& bijection, Direction direction)
      : bijection_(&bijection), direction_(direction) {}

  double run(Values x, Values context, std::span<double> y) override {
    const torch::NoGradGuard no_grad;
    const Mapped result =
        bijection_->map(direction_, to_tensor(x), to_tensor(context.first(bijection_->context())));
    std::copy_n(to_vector(result.value).begin(), y.size(), y.begin());
    return result.log_det.item<double>();
  }

 private:
  const Bijection* bijection_;
  Direction direction_;
};

}  // namespace

Bijection::Bijection(int64_t features, int64_t context) : features_(features), context_(context) {
  check_positive("features", features);
  check_at_least("context", context, 0);
}

Mapped Bijection::map(Direction direction, const torch::Tensor& x, const torch::Tensor& context) const {
  const Rows rows("x", x, features_, context, context_, value_options());
  const Mapped y =
      direction == Direction::kForward ? do_forward(rows.x, rows.context) : do_inverse(rows.x, rows.context);
  if (y.value.sizes() != rows.x.sizes() || y.log_det.dim() != 1 || y.log_det.size(0) != rows.x.size(0)) {
    fail<UsageError>("{} must return a value of shape {} and a log_det of shape [{}], but returned {} and {}",
                     name(), rows.x.sizes(), rows.x.size(0), y.value.sizes(), y.log_det.sizes());
  }
  return {rows.unflatten(y.value), rows.unflatten(y.log_det)};
}

BasicMapped<ir::Value> Bijection::lower_row(Direction direction, const ir::Value& x,
                                            const ir::Value& context) const {
  const ir::Value map_context = context.slice(1, 0, context_);
  const std::shared_ptr<RowMap> kernel = row_map(direction);
  if (LayerSequence sequence;
      dynamic_cast<const TensorMap*>(kernel.get()) != nullptr && lower(sequence, direction))
    return ir::run_layers(sequence, x, map_context, weight_dtype());
  return ir::call_callback(std::bind_front(&RowMap::run, kernel), x, map_context, features_);
}

std::unique_ptr<RowMap> Bijection::row_map(Direction direction) const {
  return std::make_unique<TensorMap>(*this, direction);
}

Mapped LoweredBijection::do_map(Direction direction, const torch::Tensor& x,
                                const torch::Tensor& context) const {
  LayerSequence sequence;
  if (!lower(sequence, direction)) fail<UsageError>("{} must override lower() or do_map()", name());
  return run_layers(sequence, x, context);
}

}  // namespace dgm
