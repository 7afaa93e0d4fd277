#pragma once

// Tensor functions shared by distributions. Samplers take standard normal `noise`.

#include <torch/types.h>

namespace dgm::formulas {

/// Returns Φ(`z`).
torch::Tensor normal_cdf(const torch::Tensor& z);

/// Returns `logits` in float64, clamped to finite values, since training would turn infinities into NaN.
torch::Tensor clamp_logits(const torch::Tensor& logits);

/// Returns `log_prob` where `in_support`, and -inf elsewhere. Propagates NaNs in `x`.
torch::Tensor mask_support(const torch::Tensor& in_support, const torch::Tensor& x,
                           const torch::Tensor& log_prob);

torch::Tensor sample_bernoulli(const torch::Tensor& logit, const torch::Tensor& noise);

/// Returns the one-hot encoding [..., categories - 1, rows] of `x` [..., rows] without category 0.
torch::Tensor to_indicators(const torch::Tensor& x, int64_t categories);

/// Returns int64 categories [batch, rows] for `logits` [batch, categories, rows or 1]. The batch is optional.
torch::Tensor sample_categorical(const torch::Tensor& logits, const torch::Tensor& noise);

/// Returns the indices of the rows where `choice` is k, for each k in [0, `count`).
std::vector<torch::Tensor> group_rows(const torch::Tensor& choice, int64_t count);

/// Returns `x` [rows, features] with each categorical feature replaced by its indicators. `categories` is
/// as in Variables.
torch::Tensor one_hot_encode(const torch::Tensor& x, const std::vector<int64_t>& categories);

}  // namespace dgm::formulas
