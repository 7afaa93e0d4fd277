#include "dgm/latent/decoder.h"

#include "backends/aten/tensor_formulas.h"
#include "backends/backend.h"
#include "core/checks.h"
#include "core/rows.h"
#include "ir/lowering.h"

namespace dgm {

using torch::Tensor;

Tensor Decoder::Segment::slice_parameters(const Tensor& outputs) const {
  return outputs.narrow(1, first_output, count * conditional.parameter_count())
      .t()
      .unflatten(0, {count, conditional.parameter_count()});
}

Decoder::Decoder(Variables variables, NetworkOptions options, int64_t rank)
    : Model(std::move(variables)), network_options_(std::move(options)), rank_(rank) {
  check_positive("the width of z", context());
  check_between("rank", rank, 0, 1024);
  std::vector<int64_t> reals;
  std::vector<int64_t> log_scales;
  int64_t outputs = 0;
  for (int64_t i = 0; i < features(); ++i) {
    const Conditional conditional =
        Conditional::get_for_feature(this->variables(), i, Conditional::gaussian());
    if (i == 0 || conditional != segments_.back().conditional)
      segments_.push_back({conditional, i, 0, outputs});
    ++segments_.back().count;
    if (!conditional.is_discrete()) {
      reals.push_back(i);
      log_scales.push_back(outputs);
    }
    outputs += conditional.parameter_count();
  }
  if (reals.empty()) rank_ = 0;
  const int64_t loadings = std::ssize(reals) * rank_;
  check_between("the decoder's output count", outputs + loadings, 1, 100'000'000);
  network_ =
      add_child("network", std::make_shared<DenseNetwork>(context(), outputs + loadings, network_options_));
  // Initialize U randomly, since U = 0 is a saddle point.
  network_->weights().back().detach().slice(0, outputs).normal_(0, 0.1, InitScope::get_generator());

  Factors factors{network_->layout(), 1, {}};
  for (const Segment& segment : segments_)
    factors.runs.push_back({segment.conditional.get_score(), static_cast<int>(segment.count)});
  factors_ = std::make_shared<const Factors>(std::move(factors));
  indices_ = register_derived("indices", at::constant_pad_nd(torch::arange(context()), {0, 1}).unsqueeze(0));
  reals_ = register_derived("reals", torch::tensor(reals, torch::kLong));
  log_scales_ = register_derived("log_scales", torch::tensor(log_scales, torch::kLong));
  if (network_options_.hidden.empty())
    output_mask_ = register_derived(
        "varying",
        (torch::arange(outputs + loadings) < outputs).index_fill(0, log_scales_, false).unsqueeze(1));
}

std::vector<Tensor> Decoder::get_masked_weights() const {
  std::vector<Tensor> result = network_->weights();
  if (output_mask_.defined()) result.front() = result.front() * output_mask_;
  return result;
}

LayerSequence Decoder::lower_factors() const {
  LayerSequence sequence;
  sequence.add_factors(factors_, indices_, get_masked_weights(), network_->masks());
  return sequence;
}

/// Returns U as [rows, reals, rank].
Tensor Decoder::slice_loadings(const Tensor& outputs) const {
  return outputs.slice(1, -reals_.size(0) * rank_).unflatten(1, {reals_.size(0), rank_});
}

/// Concatenates the results [width, rows] of `compute_part` over the segments, as [rows, total width].
Tensor Decoder::concat_segments(const std::function<Tensor(const Segment&)>& compute_part) const {
  std::vector<Tensor> parts;
  for (const Segment& segment : segments_) parts.push_back(compute_part(segment).t());
  return parts.size() == 1 ? parts.front().contiguous() : at::cat(parts, 1);
}

int64_t Decoder::input_count() const {
  int64_t width = 0;
  for (const Segment& segment : segments_) width += segment.count * segment.conditional.input_count();
  return width;
}

Tensor Decoder::to_inputs(const Tensor& x) const {
  if (input_count() == features()) return x;
  return concat_segments([&](const Segment& segment) {
    return segment.conditional.to_inputs(segment.slice_values(x)).flatten(0, 1);
  });
}

void Decoder::initialize(const Tensor& x, const Tensor& /*context*/) {
  const Rows rows("x", x, features(), {}, 0, value_options());
  for (const Segment& segment : segments_) {
    const Tensor biases =
        segment.slice_parameters(network_->weights().back().detach().unsqueeze(0)).squeeze(2);
    if (!segment.conditional.is_discrete() || biases.any().item<bool>()) continue;
    for (int64_t i = 0; i < segment.count; ++i)
      biases[i].copy_(segment.conditional.estimate_logits(rows.x.select(1, segment.first + i)));
  }
}

Tensor Decoder::compute_point_estimate(const Tensor& z) const {
  const Rows rows("z", z, context(), {}, 0, value_options());
  const Tensor outputs = network_->forward(rows.x, get_masked_weights());
  return rows.unflatten(concat_segments([&](const Segment& segment) {
    const Tensor raw = segment.slice_parameters(outputs);
    if (segment.conditional.kind == Conditional::Kind::kCategorical) return raw.argmax(1).to(raw.dtype());
    return segment.conditional.is_discrete() ? raw.squeeze(1).sigmoid() : raw.select(1, 1);
  }));
}

// x = μ + U c + σ ε with standard normal c, so log p(x) = log p(x | ĉ) + log p(ĉ) - log p(ĉ | x) at the
// posterior mean ĉ. Unlike the Woodbury identity, this avoids catastrophic cancellation.
Tensor Decoder::do_log_prob(const Tensor& x, const Tensor& z) const {
  if (rank_ == 0) {
    return gated_mask().defined() ? mask_absent_features(x, run_layers(lower_factors(), x, z).value).sum(1)
                                  : compute_log_det(lower_factors(), x, z);
  }
  const Tensor outputs = network_->forward(z, get_masked_weights());
  Tensor loadings = slice_loadings(outputs);
  if (gated_mask().defined())
    loadings = loadings * mask_absent_features(x, at::ones_like(x)).index_select(1, reals_).unsqueeze(2);
  const Tensor scale = to_scale(outputs.index_select(1, log_scales_)).unsqueeze(2);
  const Tensor residual =
      (x.index_select(1, reals_) - outputs.index_select(1, log_scales_ + 1)).unsqueeze(2) / scale;
  const Tensor scaled = (loadings / scale).to(torch::kDouble);
  const Tensor factor =
      std::get<0>(at::linalg_cholesky_ex(scaled.mT().bmm(scaled) + torch::eye(rank_, scaled.options())));
  const Tensor c = at::cholesky_solve(scaled.mT().bmm(residual.to(torch::kDouble)), factor).to(x.dtype());
  const Tensor adjusted_x = x.index_add(1, reals_, -loadings.bmm(c).squeeze(2));
  const Tensor terms = concat_segments([&](const Segment& segment) {
    return compute_log_density(segment.conditional.get_score(), segment.slice_parameters(outputs),
                               segment.slice_values(adjusted_x));
  });
  return mask_absent_features(x, terms).sum(1) - c.square().sum({1, 2}) / 2 -
         factor.diagonal(0, 1, 2).log().sum(1).to(x.dtype());
}

Tensor Decoder::do_from_noise(const Tensor& noise, const Tensor& z) const {
  const Tensor outputs = network_->forward(z, get_masked_weights());
  Tensor x = concat_segments([&](const Segment& segment) {
    return segment.conditional.draw_values(segment.slice_parameters(outputs),
                                           segment.slice_values(noise).unsqueeze(0));
  });
  if (rank_ > 0)
    x = x.index_add(1, reals_,
                    slice_loadings(outputs).bmm(noise.slice(1, features()).unsqueeze(2)).squeeze(2));
  return mask_absent_features(x, x);
}

// With S = U / σ and r = (x - μ) / σ, U adds (Sᵀr)ᵀ (I + SᵀS)⁻¹ (Sᵀr) / 2 - log det (I + SᵀS) / 2.
ir::Value Decoder::lower_log_prob(const ir::Value& x, const ir::Value& z) const {
  const ir::Value diagonal =
      mask_absent_features(x, run_layers(lower_factors(), x, z, weight_dtype()).value).sum(1);
  if (rank_ == 0) return diagonal;
  const int64_t real_count = reals_.size(0);
  const ir::Value outputs = ir::Network(network_->layout(), get_masked_weights()).run(z);
  const ir::Value inverse_scale = exp(-to_log_scale(outputs.index_select(1, log_scales_))) *
                                  mask_absent_features(x, ones_like(x)).index_select(1, reals_);
  const ir::Value residual =
      (x.index_select(1, reals_) - outputs.index_select(1, log_scales_ + 1)) * inverse_scale;
  const Tensor transposed_indices = slice_loadings(torch::arange(outputs.size()).unsqueeze(0)).mT().flatten();
  const ir::Value scaled = outputs.index_select(1, transposed_indices) *
                           inverse_scale.index_select(1, torch::arange(real_count).repeat(rank_));
  const ir::Value precision = matmul(scaled, scaled, real_count) + torch::eye(rank_);
  const ir::Value terms =
      ir::emit(ops::Mahalanobis{precision.slot(), matmul(scaled, residual, real_count).slot()}, 2);
  return diagonal + terms[0] / 2 - terms[1];
}

ir::Value Decoder::lower_from_noise(const ir::Value& noise, const ir::Value& z) const {
  const ir::Value outputs = ir::Network(network_->layout(), get_masked_weights()).run(z);
  std::vector<ir::Value> parts;
  for (const auto& [conditional, first, count, first_output] : segments_) {
    const ir::Value raw =
        outputs.slice(1, first_output, first_output + count * conditional.parameter_count());
    parts.push_back(conditional.lower_draw(raw, noise.slice(1, first, first + count), {}));
  }
  ir::Value x = ir::concat(parts);
  if (rank_ > 0) {
    const ir::Value loadings = outputs.slice(1, outputs.size() - reals_.size(0) * rank_);
    x = x.index_copy(1, reals_,
                     x.index_select(1, reals_) + matmul(loadings, noise.slice(1, features()), rank_));
  }
  return mask_absent_features(x, x);
}

std::shared_ptr<Module> Decoder::do_rebuild() const {
  return std::make_shared<Decoder>(variables(), network_options_, rank_);
}

}  // namespace dgm
