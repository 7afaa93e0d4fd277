#include "dgm/latent/dlgm.h"

#include <algorithm>

#include "backends/binarize.h"
#include "backends/blocks.h"
#include "backends/tracing.h"
#include "core/checks.h"
#include "core/rows.h"
#include "core/tensors.h"
#include "dgm/montecarlo/log_mean.h"
#include "ir/lowering.h"

namespace dgm {
namespace {

using torch::Tensor;

// `log_prob` samples z from a fixed seed, in chunks of kChunkSize.
constexpr uint64_t kFixedSeed = 0;
constexpr int64_t kChunkSize = 512;

Tensor draw_noise(int64_t count, int64_t latent, const at::Generator& generator) {
  return torch::randn({count, latent}, generator, torch::kDouble);
}

/// Returns the uniform noise that binarizes float64 `probs`, as a function of the row alone: the
/// fractional part of the row's hash times a fixed number for the column. The hash is a sum of integers, so
/// it does not depend on the summation order. `dot` multiplies each row by a vector.
template <class N>
N compute_row_noise(const N& probs, int64_t width, torch::Device device, const auto& dot) {
  constexpr double kHashRange = 0x1p20;
  const Tensor keys = compute_constant([&] {
                        Tensor uniform = torch::rand({2, width}, make_generator(kFixedSeed), torch::kDouble);
                        uniform[0].mul_(kHashRange).floor_();
                        return uniform;
                      }).to(device);
  const N hash = abs(fmod(dot(floor(probs * 255 + 0.25), keys[0]), kHashRange)) + 1;
  return floor(frac(hash * keys[1]) / kUniformSpacing) * kUniformSpacing;
}

Tensor binarize_by_hash(const Tensor& probs) {
  const auto dot = [](const Tensor& rows, const Tensor& keys) { return rows.mv(keys).unsqueeze(1); };
  return (probs +
          compute_row_noise(probs.to(torch::kDouble), probs.size(1), probs.device(), dot).to(probs.dtype()))
      .floor_();
}

}  // namespace

Dlgm::Dlgm(Variables variables, DlgmOptions options)
    : Model(std::move(variables)), options_(std::move(options)) {
  constexpr int64_t kMaxAutoLatent = 50;
  check_between("latent", options_.latent, 0, 10'000);
  check_positive("importance_samples", options_.importance_samples);
  check_at_least("warmup", options_.warmup, 0);
  set_eval_samples(options_.eval_samples);
  if (options_.latent == 0) options_.latent = std::min(features(), kMaxAutoLatent);
  NetworkOptions decoder_options = options_.network;
  std::ranges::reverse(decoder_options.hidden);
  decoder_ = add_child("decoder", std::make_shared<Decoder>(Variables{features(),
                                                                      options_.latent + context(),
                                                                      this->variables().categories,
                                                                      {},
                                                                      this->variables().gated},
                                                            decoder_options, options_.rank));
  encoder_ = add_child("encoder",
                       std::make_shared<Encoder>(decoder_->input_count() + context(), options_.latent,
                                                 options_.network, options_.posterior, options_.transforms));
  bernoullis_ = register_derived(
      "bits", (torch::tensor(this->variables().categories, torch::kLong) == 2).nonzero().squeeze(1));
}

void Dlgm::set_eval_samples(int64_t count) {
  check_between("the number of importance samples", count, 1, kMaxSamples);
  options_.eval_samples = count;
  set_recipe_option("eval_samples", std::to_string(count));
}

void Dlgm::initialize(const Tensor& x, const Tensor& context) {
  const Rows rows("x", x, features(), context, this->context(), value_options());
  set_recipe_option("latent", std::to_string(options_.latent));
  decoder_->initialize(rows.x, {});
  encoder_->initialize(
      concat_columns(decoder_->to_inputs(subsample_rows(rows.x)), subsample_rows(rows.context)));
}

Dlgm::EncodedRows Dlgm::encode_rows(const Tensor& x, const Tensor& context,
                                    const std::function<Tensor(const Tensor&)>& binarize) const {
  Tensor observed = x;
  if (bernoullis_.numel() > 0)
    observed = bernoullis_.numel() == features()
                   ? binarize(x.detach())
                   : x.index_copy(1, bernoullis_, binarize(x.detach().index_select(1, bernoullis_)));
  return {observed, context,
          encoder_->compute_posterior(concat_columns(decoder_->to_inputs(observed), context))};
}

Dlgm::EncodedRows Dlgm::encode_batch(const Tensor& x, const Tensor& context, const TrainingStep& step) const {
  const Rows rows("x", x, features(), context, this->context(), value_options());
  return encode_rows(rows.x, rows.context,
                     [&](const Tensor& probs) { return binarize_randomly(probs, step); });
}

Tensor Dlgm::draw_step_noise(int64_t rows, int64_t draws, const TrainingStep& step) const {
  return step.draw_noise(rows, [&](int64_t row_count) {
    return sample_noise({row_count, draws, options_.latent}, tensor_options(), step.generator);
  });
}

/// Returns log p(x | z) as [rows, draws], for `z` [rows, draws, latent].
Tensor Dlgm::log_likelihood(const EncodedRows& rows, const Tensor& z) const {
  return decoder_->log_prob(
      rows.x.unsqueeze(1),
      rows.context.defined() ? at::cat({z, rows.context.unsqueeze(1).expand({-1, z.size(1), -1})}, 2) : z);
}

Dlgm::Elbo Dlgm::compute_elbo(const TrainingStep& step, const Tensor& x, const Tensor& context) const {
  const NoAutocastGuard no_autocast;
  const EncodedRows rows = encode_batch(x, context, step);
  const Encoder::Draws draws =
      encoder_->draw_for_elbo(rows.posterior, draw_step_noise(rows.x.size(0), 1, step).squeeze(1));
  return {log_likelihood(rows, draws.z).squeeze(1), -draws.log_ratio.squeeze(1)};
}

Tensor Dlgm::training_score(const Tensor& x, const Tensor& context, const TrainingStep& step) const {
  const NoAutocastGuard no_autocast;
  if (options_.importance_samples == 1) {
    const Elbo terms = compute_elbo(step, x, context);
    return terms.reconstruction.sub(terms.kl, step.kl_weight);
  }
  const EncodedRows rows = encode_batch(x, context, step);
  const int64_t batch_size = step.get_batch_size(rows.x.size(0));
  const int64_t chunk_size = std::max<int64_t>(1, 16384 / std::max<int64_t>(1, batch_size));
  return montecarlo::log_mean_weight(options_.importance_samples, chunk_size, [&](int64_t count) {
    const Encoder::Draws draws =
        encoder_->draw_latents(rows.posterior, draw_step_noise(rows.x.size(0), count, step));
    return log_likelihood(rows, draws.z).add(draws.log_ratio, step.kl_weight);
  });
}

Tensor Dlgm::do_log_prob(const Tensor& x, const Tensor& context) const {
  const EncodedRows batch = encode_rows(x, context, binarize_by_hash);
  const at::Generator generator = make_generator(kFixedSeed);
  int64_t unit_count = 0;
  for (const std::vector<int>& layer_offsets : decoder_->network().layout().starts)
    unit_count += layer_offsets.back();
  const int64_t block_draws = get_block_values(x, 1 << 21) / unit_count;
  return montecarlo::log_mean_weight(options_.eval_samples, kChunkSize, [&](int64_t count) {
    const Tensor noise =
        compute_constant([&] { return draw_noise(count, options_.latent, generator); }).to(x.options());
    const int64_t block_size = get_block_rows(std::max<int64_t>(1, block_draws / count));
    std::vector<Tensor> parts;
    for (int64_t first = 0; first == 0 || first < x.size(0); first += block_size) {
      const auto slice_block = [&](const Tensor& rows) {
        return slice_rows(rows, first, first + block_size);
      };
      const EncodedRows rows{slice_block(batch.x), slice_block(batch.context), slice_block(batch.posterior)};
      const Encoder::Draws draws = encoder_->draw_latents(rows.posterior, noise);
      parts.push_back((log_likelihood(rows, draws.z) + draws.log_ratio).logsumexp(1, true));
    }
    return at::cat(parts);
  });
}

ir::Value Dlgm::lower_log_prob(const ir::Value& x, const ir::Value& context) const {
  const ir::Value probs = x.index_select(1, bernoullis_);
  ir::Value observed = x;
  if (probs.defined()) {
    const auto dot = [](const ir::Value& row, const ir::Value& keys) {
      return matmul(row, keys, row.size());
    };
    observed =
        x.index_copy(1, bernoullis_, floor(probs + compute_row_noise(probs, probs.size(), torch::kCPU, dot)));
  }
  const auto draw_latent =
      encoder_->lower_draw(concat_columns(one_hot_encode(observed, variables().categories), context));

  const at::Generator generator = make_generator(kFixedSeed);
  Tensors chunks;
  for (int64_t remaining = options_.eval_samples; remaining > 0; remaining -= kChunkSize)
    chunks.push_back(draw_noise(std::min(remaining, kChunkSize), options_.latent, generator));
  const auto compute_log_weight = [&](const ir::Value& index) {
    const auto [z, log_ratio] = draw_latent(take_row(at::cat(chunks), index));
    return ir::lower_log_prob(*decoder_, observed, concat_columns(z, context)) + log_ratio;
  };
  return ir::emit_log_sum_loop(static_cast<double>(options_.eval_samples), compute_log_weight) -
         std::log(options_.eval_samples);
}

ir::Value Dlgm::lower_from_noise(const ir::Value& noise, const ir::Value& context) const {
  return ir::lower_from_noise(*decoder_, noise.slice(1, options_.latent),
                              concat_columns(noise.slice(1, 0, options_.latent), context));
}

Tensor Dlgm::estimate_log_prob(const Tensor& x, const Tensor& context) const {
  constexpr int64_t kSamples = 16;
  const int64_t draws = x.size(1);
  const Tensor noise = draw_noise(draws * kSamples, options_.latent, make_generator(kFixedSeed))
                           .to(x.options())
                           .unflatten(0, {draws, kSamples});
  const Tensor flat_x = x.flatten(0, 1);
  const Tensor flat_context = context.defined() ? context.flatten(0, 1) : context;
  const Tensors scores =
      compute_in_blocks(flat_x, kSamples * noise_features(), [&](int64_t first, int64_t end) {
        const EncodedRows rows =
            encode_rows(flat_x.slice(0, first, end), slice_rows(flat_context, first, end), binarize_by_hash);
        const Tensor draw_indices = torch::arange(first, end, x.options().dtype(torch::kLong)) % draws;
        const Encoder::Draws z = encoder_->draw_latents(rows.posterior, noise.index_select(0, draw_indices));
        return Tensors{(log_likelihood(rows, z.z) + z.log_ratio).logsumexp(1)};
      });
  return scores[0].view({x.size(0), draws}) - std::log(kSamples);
}

Tensor Dlgm::do_from_noise(const Tensor& noise, const Tensor& context) const {
  return compute_in_blocks(noise, noise_features(), [&](int64_t first, int64_t end) {
    const Tensor block_noise = slice_rows(noise, first, end);
    return Tensors{decoder_->from_noise(
        block_noise.slice(1, options_.latent),
        concat_columns(block_noise.slice(1, 0, options_.latent), slice_rows(context, first, end)))};
  })[0];
}

Tensor Dlgm::do_encode(const Tensor& x, const Tensor& context) const {
  return encoder_
      ->draw_latents(encode_rows(x, context, binarize_by_hash).posterior, x.new_zeros({1, options_.latent}))
      .z.squeeze(1);
}

Tensor Dlgm::do_decode(const Tensor& z, const Tensor& context) const {
  return decoder_->compute_point_estimate(concat_columns(z, context));
}

std::shared_ptr<Module> Dlgm::do_rebuild() const { return std::make_shared<Dlgm>(variables(), options_); }

}  // namespace dgm
