#include "dgm/backends/evaluator.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/row_interpreter.h"
#include "core/checks.h"
#include "ir/lowering.h"

namespace dgm {
namespace {

void check_length(std::string_view name, size_t count, int64_t expected) {
  if (std::cmp_not_equal(count, expected))
    fail<UsageError>("{} must have shape [{}], but has shape [{}]", name, expected, count);
}

}  // namespace

Evaluator::Evaluator(std::shared_ptr<const Model> model) : model_(std::move(model)) {
  if (!model_ || !model_->tensor_options().device().is_cpu())
    fail<UsageError>("Evaluator: model must be non-null and on the CPU");
  const auto compile = [&](int64_t input_size, const auto& lower) {
    return compile_for_row(
        ir::build_program(input_size, model_->context(), std::bind_front(lower, std::cref(*model_))));
  };
  noise_.resize(model_->noise_features());
  log_prob_ = compile(model_->features(), &ir::lower_log_prob);
  from_noise_ = compile(std::ssize(noise_), &ir::lower_from_noise);
}

double Evaluator::log_prob(Values x, Values context) {
  check_length("x", x.size(), model_->features());
  check_length("context", context.size(), model_->context());
  return log_prob_(x, context)[0];
}

void Evaluator::from_noise(Values noise, std::span<double> x, Values context) {
  check_length("noise", noise.size(), std::ssize(noise_));
  check_length("x", x.size(), model_->features());
  check_length("context", context.size(), model_->context());
  std::ranges::copy(from_noise_(noise, context), x.begin());
}

}  // namespace dgm
