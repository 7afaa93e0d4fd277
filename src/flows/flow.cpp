#include "dgm/flows/flow.h"

#include <torch/utils.h>

#include "backends/backend.h"
#include "core/checks.h"
#include "core/rows.h"
#include "core/tensors.h"
#include "dgm/distributions/standard_normal.h"
#include "ir/lowering.h"

namespace dgm {

Flow::Flow(const BijectionPtr& bijection, const std::shared_ptr<Model>& base)
    : ModelWrapper(bijection->features(), std::max(bijection->context(), base->context())),
      base_(add_child("base", base)),
      bijection_(add_child("bijection", bijection)) {
  check_part_sizes("flow base", *base, *this);
  check_part_sizes("flow bijection", *bijection, *this);
}

Flow::Flow(const BijectionPtr& bijection)
    : Flow(bijection, std::make_shared<StandardNormal>(bijection->features())) {}

void Flow::initialize(const torch::Tensor& x, const torch::Tensor& context) {
  const torch::NoGradGuard no_grad;
  const Rows rows("x", subsample_rows(x), features(), subsample_rows(context), this->context(),
                  value_options());
  bijection_->initialize(Direction::kInverse, rows.x, select_context(*bijection_, rows.context));
  base_->initialize(do_encode(rows.x, rows.context), select_context(*base_, rows.context));
}

// A user-defined layer, or a subclass's `training_score`, may synchronize or keep state on the host.
ModelTraits Flow::get_traits() const {
  const ModelTraits base = base_->get_traits();
  LayerSequence unused;
  const GraphSupport support =
      bijection_->lower(unused, Direction::kInverse) ? base.graph_support : GraphSupport::kNone;
  return {.warmup_steps = base.warmup_steps, .graph_support = restrict_to_exact_type(support)};
}

bool Flow::lower_to_layers(LayerSequence& sequence) const {
  const auto* base = base_->get_interface<Lowerable>();
  return base != nullptr && bijection_->lower(sequence, Direction::kInverse) &&
         base->lower_to_layers(sequence);
}

torch::Tensor Flow::compute_score(const torch::Tensor& x, const torch::Tensor& context, Scorer score) const {
  if (LayerSequence sequence; lower_to_layers(sequence)) return compute_log_det(sequence, x, context);
  const auto [z, log_det] = bijection_->inverse(x, select_context(*bijection_, context));
  return score(z, select_context(*base_, context)) + log_det;
}

ir::Value Flow::lower_log_prob(const ir::Value& x, const ir::Value& context) const {
  const auto [z, log_det] = bijection_->lower_row(Direction::kInverse, x, context);
  return ir::lower_log_prob(*base_, z, context) + log_det;
}

ir::Value Flow::lower_from_noise(const ir::Value& noise, const ir::Value& context) const {
  return bijection_->lower_row(Direction::kForward, ir::lower_from_noise(*base_, noise, context), context)
      .value;
}

torch::Tensor Flow::do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const {
  return do_decode(base_->from_noise(noise, select_context(*base_, context)), context);
}

torch::Tensor Flow::do_encode(const torch::Tensor& x, const torch::Tensor& context) const {
  return bijection_->inverse(x, select_context(*bijection_, context)).value;
}

torch::Tensor Flow::do_decode(const torch::Tensor& z, const torch::Tensor& context) const {
  return bijection_->forward(z, select_context(*bijection_, context)).value;
}

std::shared_ptr<Module> Flow::do_rebuild() const {
  return std::make_shared<Flow>(rebuild_module(*bijection_), rebuild_module(*base_));
}

}  // namespace dgm
