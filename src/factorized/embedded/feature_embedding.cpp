#include "factorized/embedded/feature_embedding.h"

#include <algorithm>
#include <cmath>

#include "backends/backend.h"
#include "distributions/formulas.h"
#include "ir/lowering.h"

namespace dgm {

using torch::Tensor;

FeatureEmbedding::FeatureEmbedding(const Variables& variables, int64_t width,
                                   const std::vector<int64_t>& first_units) {
  constexpr int64_t kRealTokens = kIntervals + 2;
  int64_t category_tokens = 0;
  for (int64_t i = 0; i < variables.features; ++i)
    category_tokens += category_counts_.emplace_back(variables.get_category_count(i));
  const int64_t real_count = std::ranges::count(category_counts_, 0);
  const int64_t token_count = category_tokens + real_count * kRealTokens;
  const double scale = 1 / std::sqrt(static_cast<double>(token_count + variables.context));
  const auto add_weights = [&](const std::string& name, torch::IntArrayRef shape) {
    return register_parameter(name, InitScope::sample_weights(shape) * scale);
  };
  bias_ = add_weights("bias", {width});
  if (variables.context > 0) context_weight_ = add_weights("context", {width, variables.context});
  if (category_tokens > 0) category_vectors_ = add_weights("categories", {category_tokens, width});
  if (real_count > 0) real_vectors_ = add_weights("reals", {real_count, kRealTokens, width});

  // Learning increments makes neighboring knots share their gradients.
  Tensor basis = torch::eye(kRealTokens);
  basis.slice(0, 0, -1).slice(1, 0, -1).fill_(1).tril_().slice(1, 1).sub_(0.5);
  basis_ = register_derived("basis", basis);

  std::vector<int64_t> token_units(token_count);
  std::array<int64_t, 2> next_tokens = {0, category_tokens};  // for a categorical feature, and a real one
  for (const auto& [count, first_unit] : std::views::zip(category_counts_, first_units)) {
    int64_t& next_token = next_tokens[count > 0 ? 0 : 1];
    first_tokens_.push_back(std::exchange(next_token, next_token + (count > 0 ? count : kRealTokens)));
    std::fill(token_units.begin() + first_tokens_.back(), token_units.begin() + next_token, first_unit);
  }
  if (std::ranges::any_of(first_units, std::identity()))
    mask_ = register_derived(
        "mask", (torch::arange(width) >= torch::tensor(token_units).unsqueeze(1)).to(bias_.dtype()));
  const Tensor counts = torch::tensor(category_counts_);
  is_real_ = register_derived("is_real", counts == 0);
  first_token_ = register_derived("first_token", torch::tensor(first_tokens_));
  last_code_ = register_derived("last_code", at::where(is_real_, kIntervals - 1, counts - 1));
}

Tensor FeatureEmbedding::compute_table() const {
  Tensor table = category_vectors_;
  if (real_vectors_.defined()) {
    const Tensor knot_vectors = basis_.to(real_vectors_.dtype())
                                    .expand({real_vectors_.size(0), -1, -1})
                                    .bmm(real_vectors_)
                                    .flatten(0, 1);
    table = table.defined() ? at::cat({table, knot_vectors}) : knot_vectors;
  }
  return mask_.defined() ? table * mask_ : table;
}

Tensor FeatureEmbedding::embed_features(const Tensor& table, const Tensor& x, int64_t first) const {
  const int64_t count = x.size(1);
  const auto select_features = [&](const Tensor& tensor) { return tensor.narrow(0, first, count); };
  const Tensor is_missing = x.isnan();
  const Tensor values = x.masked_fill(is_missing, 0);
  const Tensor is_present = (~is_missing).to(x.dtype());
  const Tensor first_token = select_features(first_token_);
  const Tensor last_code = select_features(last_code_);
  const auto to_codes = [&](const Tensor& positions) {
    return positions.detach().to(torch::kLong).clamp_min(0).minimum(last_code);
  };
  if (!std::ranges::contains(std::span(category_counts_).subspan(first, count), 0))
    return select_backend(x).sum_embeddings(table, first_token + to_codes(values), is_present);

  const Tensor is_real = select_features(is_real_);
  const Tensor positions = at::where(is_real, formulas::normal_cdf(values) * kIntervals, values);
  const Tensor codes = to_codes(positions);
  const Tensor fractions = (positions - codes) * (is_present * is_real);
  const Tensor tokens = first_token + codes;
  return select_backend(x).sum_embeddings(
      table,
      at::cat({tokens, tokens + is_real, (first_token + is_real * (kIntervals + 1)).expand_as(tokens)}, 1),
      at::cat({is_present - fractions, fractions, values * is_real}, 1));
}

ir::Value FeatureEmbedding::lower_feature(const Tensor& table, const ir::Value& value,
                                          int64_t feature) const {
  const int64_t category_count = category_counts_[feature];
  const Tensor vectors =
      table.narrow(0, first_tokens_[feature], category_count > 0 ? category_count : kIntervals + 2);
  if (category_count > 0)
    return take_row(vectors, value.clamp(0.0, static_cast<double>(category_count - 1)))
        .masked_fill(isnan(value), 0);
  const ir::Value position = normal_cdf(value) * static_cast<double>(kIntervals);
  const ir::Value interval = floor(position).clamp_max(static_cast<double>(kIntervals - 1));
  const ir::Value low = take_row(vectors, interval);
  return (low + (position - interval) * (take_row(vectors, interval + 1.0) - low) +
          value * ir::Value(vectors[kIntervals + 1]))
      .masked_fill(isnan(value), 0);
}

Tensor FeatureEmbedding::embed_context(const Tensor& context) const {
  return context.defined() ? at::addmm(bias_, context, context_weight_.t()) : bias_;
}

ir::Value FeatureEmbedding::lower_context(const ir::Value& context) const {
  return context.defined() ? ir::matmul(context, context_weight_, context.size()) + bias_ : ir::Value(bias_);
}

}  // namespace dgm
