#include "dgm/distributions/mixture.h"

#include <algorithm>

#include "core/checks.h"
#include "core/rows.h"
#include "core/tensors.h"
#include "distributions/formulas.h"
#include "ir/lowering.h"

namespace dgm {
namespace {

int64_t get_max_size(const std::vector<std::shared_ptr<Model>>& components, int64_t (Model::*size)() const) {
  if (components.empty() || std::ranges::contains(components, nullptr))
    fail<UsageError>("mixture components must be non-empty and non-null");
  int64_t max_size = 0;
  for (const auto& component : components) max_size = std::max(max_size, ((*component).*size)());
  return max_size;
}

}  // namespace

Mixture::Mixture(std::vector<std::shared_ptr<Model>> components, const torch::Tensor& logits)
    : Model(get_max_size(components, &Model::features), get_max_size(components, &Model::context)),
      components_(std::move(components)) {
  for (size_t k = 0; k < components_.size(); ++k) {
    check_part_sizes(fmt::format("mixture component {}", k), *add_child(std::to_string(k), components_[k]),
                     *this);
  }
  const torch::Tensor initial_logits = logits.defined() ? logits : torch::zeros({std::ssize(components_)});
  check_shape("logits", initial_logits, {std::ssize(components_)});
  choice_ = register_module("choice", std::make_shared<Categorical>(initial_logits.to(tensor_options())));
}

int64_t Mixture::noise_features() const { return 1 + get_max_size(components_, &Model::noise_features); }

void Mixture::initialize(const torch::Tensor& x, const torch::Tensor& context) {
  const Rows rows("x", subsample_rows(x), features(), subsample_rows(context), this->context(),
                  value_options());
  const torch::Tensor order = rows.x.select(1, rows.x.var(0, false).argmax().item<int64_t>()).argsort();
  const std::vector<torch::Tensor> slices = order.tensor_split(std::ssize(components_));
  for (size_t k = 0; k < components_.size() && slices[k].numel() > 0; ++k) {
    Model& component = *components_[k];
    component.initialize(rows.x.index_select(0, slices[k]),
                         gather_rows(select_context(component, rows.context), slices[k]));
  }
}

ModelTraits Mixture::get_traits() const {
  ModelTraits traits{.graph_support = restrict_to_exact_type(GraphSupport::kFull)};
  for (const auto& component : components_) {
    const ModelTraits component_traits = component->get_traits();
    traits.warmup_steps = std::max(traits.warmup_steps, component_traits.warmup_steps);
    traits.graph_support = std::min(traits.graph_support, component_traits.graph_support);
  }
  return traits;
}

torch::Tensor Mixture::mix_scores(const std::function<torch::Tensor(const Model&)>& score,
                                  const torch::TensorOptions& options) const {
  std::vector<torch::Tensor> terms;
  for (const auto& component : components_) terms.push_back(score(*component));
  const torch::Tensor log_weights = choice_->log_prob(torch::arange(std::ssize(terms), options).unsqueeze(1));
  return (at::stack(terms, 1) + log_weights).logsumexp(1);
}

torch::Tensor Mixture::do_log_prob(const torch::Tensor& x, const torch::Tensor& context) const {
  return mix_scores(
      [&](const Model& component) { return component.log_prob(x, select_context(component, context)); },
      x.options());
}

torch::Tensor Mixture::training_score(const torch::Tensor& x, const torch::Tensor& context,
                                      const TrainingStep& step) const {
  const Rows rows("x", x, features(), context, this->context(), value_options());
  const auto score = [&](const Model& component) {
    return component.training_score(rows.x, select_context(component, rows.context), step);
  };
  return rows.unflatten(mix_scores(score, rows.x.options()));
}

torch::Tensor Mixture::do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const {
  const torch::Tensor choice = choice_->from_noise(noise.narrow(1, 0, 1)).squeeze(1);
  torch::Tensor x = torch::empty({noise.size(0), features()}, noise.options());
  for (size_t k = 0; const torch::Tensor& rows : formulas::group_rows(choice, std::ssize(components_))) {
    const Model& component = *components_[k++];
    const torch::Tensor component_context = gather_rows(select_context(component, context), rows);
    const torch::Tensor component_noise =
        noise.narrow(1, 1, component.noise_features()).index_select(0, rows);
    x.index_copy_(0, rows, component.from_noise(component_noise, component_context).to(x.dtype()));
  }
  return x;
}

ir::Value Mixture::lower_log_prob(const ir::Value& x, const ir::Value& context) const {
  std::vector<ir::Value> terms;
  for (const auto& component : components_) terms.push_back(ir::lower_log_prob(*component, x, context));
  return (ir::concat(terms) + weights().log()).logsumexp(1);
}

ir::Value Mixture::lower_from_noise(const ir::Value& noise, const ir::Value& context) const {
  return ir::emit_switch(
      ir::sample_categorical(weights().log(), noise[0]), components_.size(),
      [&](size_t k) { return ir::lower_from_noise(*components_[k], noise.slice(1, 1), context); });
}

std::shared_ptr<Module> Mixture::do_rebuild() const {
  std::vector<std::shared_ptr<Model>> components;
  for (const auto& component : components_) components.push_back(rebuild_module(*component));
  return std::make_shared<Mixture>(std::move(components));
}

}  // namespace dgm
