#include "queries/model_views.h"

#include "core/tensors.h"
#include "queries/column_summaries.h"

namespace dgm::queries {

using torch::Tensor;

ModelViews::ModelViews(const TableModel& model)
    : model_(&model),
      imputer_(model.make_view(find_imputer(model.inner()))),
      complement_(imputer_ ? model.make_view(model.inner().get_interface<ImputerProvider>()->get_complement())
                           : nullptr),
      marginalizing_(model.inner().abilities().missing ? &model : imputer_.get()) {}

const TableModel* ModelViews::get_predictable_view() const {
  return marginalizing_ != nullptr && marginalizing_->inner().get_interface<Predictable>() != nullptr
             ? marginalizing_
             : nullptr;
}

const TableModel& ModelViews::get_conditionable_view() const {
  if (marginalizing_ != nullptr) return *marginalizing_;
  std::call_once(has_conditionable_,
                 [this] { conditionable_ = model_->conditionable(get_samples().context); });
  return *conditionable_;
}

const ModelViews::Samples& ModelViews::get_samples() const {
  std::call_once(has_samples_, [this] {
    const int64_t count = std::clamp<int64_t>((1 << 19) / model_->features(), 256, 4096);
    const at::Generator generator = make_generator(0);
    const Tensor contexts = model_->context() > 0 ? model_->sample_contexts(count, generator) : Tensor();
    samples_ = {model_->sample(count, contexts, generator), contexts};
  });
  return samples_;
}

const Calibration& ModelViews::get_calibration() const {
  if (model_->calibration) return *model_->calibration;
  std::call_once(has_calibration_, [this] {
    calibration_.columns =
        summarize_columns(model_->schema().columns(), get_samples().x, get_samples().context);
  });
  return calibration_;
}

Tensor ModelViews::mask_impossible_cells(const Tensor& x) const {
  const Tensor cells = x.to(model_->value_options());
  return cells.masked_fill(model_->columns().encode(cells).log_det.isneginf(), std::nan(""));
}

Tensor ModelViews::find_possible_rows(const Tensor& x, const Tensor& context) const {
  if (!context.defined()) return torch::arange(x.size(0), x.options().dtype(torch::kLong));
  return (~model_->find_impossible_cells(x, context).slice(1, model_->features()).any(1))
      .nonzero()
      .squeeze(1);
}

}  // namespace dgm::queries
