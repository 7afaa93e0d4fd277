#include "distributions/formulas.h"

#include <limits>
#include <numbers>

#include "backends/backend.h"
#include "backends/tracing.h"
#include "core/tensors.h"

namespace dgm::formulas {

torch::Tensor normal_cdf(const torch::Tensor& z) { return (z / -std::numbers::sqrt2).erfc() / 2; }

torch::Tensor clamp_logits(const torch::Tensor& logits) {
  return logits.detach().to(torch::kDouble).clamp(-1e30, 1e30);
}

torch::Tensor mask_support(const torch::Tensor& in_support, const torch::Tensor& x,
                           const torch::Tensor& log_prob) {
  return at::where(in_support, log_prob, x.detach().clamp_max(-std::numeric_limits<double>::infinity()));
}

torch::Tensor sample_bernoulli(const torch::Tensor& logit, const torch::Tensor& noise) {
  return (normal_cdf(-noise) <= logit.sigmoid()).to(noise.dtype());
}

torch::Tensor to_indicators(const torch::Tensor& x, int64_t categories) {
  return (x.unsqueeze(-2) == torch::arange(1, categories, x.options()).unsqueeze(1)).to(x.dtype());
}

torch::Tensor sample_categorical(const torch::Tensor& logits, const torch::Tensor& noise) {
  return select_backend(logits).sample_categories(logits, normal_cdf(noise));
}

std::vector<torch::Tensor> group_rows(const torch::Tensor& choice, int64_t count) {
  std::vector<torch::Tensor> groups;
  const auto group_on_host = [&] {
    std::vector<std::vector<int64_t>> rows(count);
    for (int64_t row = 0; const int64_t k : to_indices(choice.to(torch::kLong))) rows[k].push_back(row++);
    for (const std::vector<int64_t>& group : rows)
      groups.push_back(torch::tensor(group, torch::kLong).to(choice.device()));
  };
  run_traceably(group_on_host, [&] {
    for (int64_t k = 0; k < count; ++k) groups.push_back((choice == k).nonzero().squeeze(1));
  });
  return groups;
}

torch::Tensor one_hot_encode(const torch::Tensor& x, const std::vector<int64_t>& categories) {
  if (std::ranges::none_of(categories, std::identity())) return x;
  std::vector<torch::Tensor> parts;
  for (const int64_t count : categories) {
    const torch::Tensor column = x.select(1, std::ssize(parts));
    parts.push_back(count > 0 ? to_indicators(column, count) : column.unsqueeze(0));
  }
  return at::cat(parts).t();
}

}  // namespace dgm::formulas
