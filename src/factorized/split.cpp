#include "dgm/factorized/split.h"

#include <algorithm>

#include "core/checks.h"
#include "core/rows.h"
#include "core/tensors.h"
#include "ir/lowering.h"

namespace dgm {
namespace {

using torch::Tensor;

/// The feature indices of each submodel. Gated features follow the categorical ones, with their gates.
struct FeaturePartition {
  std::vector<int64_t> discrete, reals;

  explicit FeaturePartition(const Variables& variables) {
    std::vector<bool> in_gate_pair(variables.features);
    for (const int64_t feature : variables.gated) in_gate_pair[feature - 1] = in_gate_pair[feature] = true;
    for (int64_t i = 0; i < variables.features; ++i) {
      if (!in_gate_pair[i]) (variables.get_category_count(i) > 0 ? discrete : reals).push_back(i);
    }
    for (int64_t i = 0; i < variables.features; ++i) {
      if (in_gate_pair[i]) discrete.push_back(i);
    }
  }
};

std::shared_ptr<Made> make_categorical_model(Variables variables) {
  return std::make_shared<Made>(std::move(variables), Conditional::mixture(10),
                                NetworkOptions{{64, 64}, Activation::kSilu});
}

}  // namespace

std::shared_ptr<Model> Split::of(const Variables& variables, const Builder& builder) {
  const FeaturePartition partition(variables);
  if (partition.discrete.empty()) return builder(variables);
  if (partition.reals.empty()) return make_categorical_model(variables);
  return std::make_shared<Split>(variables, builder);
}

Split::Split(const Variables& variables, Builder builder)
    : ModelWrapper(variables), builder_(std::move(builder)) {
  const FeaturePartition partition(variables);
  Variables subset{std::ssize(partition.discrete), context()};
  int64_t input_count = context();
  for (const int64_t feature : partition.discrete) {
    if (variables.get_category_count(feature) == 0) subset.gated.push_back(std::ssize(subset.categories));
    input_count +=
        std::max<int64_t>(1, subset.categories.emplace_back(variables.get_category_count(feature)) - 1);
  }
  categorical_model_ = add_child("categories", make_categorical_model(subset));
  real_model_ = add_child("numbers", builder_({std::ssize(partition.reals), input_count}));
  categoricals_ = register_derived("first", torch::tensor(partition.discrete));
  reals_ = register_derived("second", torch::tensor(partition.reals));
  order_ = register_derived("order", at::cat({categoricals_, reals_}).argsort());
}

Tensor Split::make_context(const Tensor& codes, const Tensor& context) const {
  return categorical_model_->encode_inputs(codes, context).slice(0, 0, -1).t();
}

ir::Value Split::make_context(const ir::Value& codes, const ir::Value& context) const {
  return concat_columns(context, one_hot_encode(codes, categorical_model_->variables().categories));
}

template <class N>
N Split::merge_features(const N& codes, const N& reals) const {
  return concat_columns(codes, reals).index_select(1, order_);
}

void Split::initialize(const Tensor& x, const Tensor& context) {
  const Rows rows("x", x, features(), context, this->context(), value_options());
  const Tensor codes = rows.x.index_select(1, categoricals_);
  categorical_model_->initialize(codes, rows.context);
  real_model_->initialize(subsample_rows(rows.x).index_select(1, reals_),
                          make_context(subsample_rows(codes), subsample_rows(rows.context)));
}

Tensor Split::compute_score(const Tensor& x, const Tensor& context, Scorer score) const {
  const Tensor codes = x.index_select(1, categoricals_);
  return categorical_model_->log_prob(codes, context) +
         score(x.index_select(1, reals_), make_context(codes, context));
}

bool Split::lower_to_terms(const Tensor& x, const Tensor& context, std::vector<LayerTerm>& terms) const {
  const auto* real = real_model_->get_interface<Lowerable>();
  const Tensor codes = x.index_select(1, categoricals_);
  return real != nullptr && categorical_model_->lower_to_terms(codes, context, terms) &&
         real->lower_to_terms(x.index_select(1, reals_), make_context(codes, context), terms);
}

ir::Value Split::lower_log_prob(const ir::Value& x, const ir::Value& context) const {
  const ir::Value codes = x.index_select(1, categoricals_);
  return ir::lower_log_prob(*categorical_model_, codes, context) +
         ir::lower_log_prob(*real_model_, x.index_select(1, reals_), make_context(codes, context));
}

ir::Value Split::lower_from_noise(const ir::Value& noise, const ir::Value& context) const {
  const ir::Value codes = ir::lower_from_noise(*categorical_model_, noise, context);
  return merge_features(
      codes, ir::lower_from_noise(*real_model_, noise.slice(1, categorical_model_->noise_features()),
                                  make_context(codes, context)));
}

Tensor Split::do_from_noise(const Tensor& noise, const Tensor& context) const {
  const int64_t offset = categorical_model_->noise_features();
  const Tensor codes = categorical_model_->from_noise(noise.slice(1, 0, offset), context);
  return merge_features(codes, real_model_->from_noise(noise.slice(1, offset), make_context(codes, context)));
}

Tensor Split::do_encode(const Tensor& x, const Tensor& context) const {
  const Tensor codes = x.index_select(1, categoricals_);
  return merge_features(codes, real_model_->encode(x.index_select(1, reals_), make_context(codes, context)));
}

Tensor Split::do_decode(const Tensor& z, const Tensor& context) const {
  // Round each categorical coordinate to the nearest valid category.
  const Tensor counts = torch::tensor(categorical_model_->variables().categories).to(z.options());
  const Tensor raw = z.index_select(1, categoricals_);
  const Tensor codes = at::where(counts > 0, at::minimum(raw.round().clamp_min(0), counts - 1), raw);
  const Tensor x = merge_features(codes, z.index_select(1, reals_));
  const Tensor masked = mask_absent_features(x, x).index_select(1, categoricals_);
  return merge_features(masked,
                        real_model_->decode(z.index_select(1, reals_), make_context(masked, context)));
}

}  // namespace dgm
