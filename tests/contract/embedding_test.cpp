// Tests of every model embedded in a host program: concurrent use, single-row evaluation and TorchScript
// export.

#ifndef DGM_NO_TORCHSCRIPT
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/serialization/import.h>
#endif
#include <torch/utils.h>

#include <future>

#include "contract/subjects.h"
#include "support/allocations.h"

namespace dgm::test {
namespace {

class EmbeddingContract : public Contract<Model> {
 protected:
  double get_noise_scale() const override { return 0.3; }

  void SetUp() override {
    Contract::SetUp();
    context = make_valid_context(kRowCount);
    noise = make_normal_noise(kRowCount, subject->noise_features());
    noise.slice(0, 3, 20).mul_(3);  // far tails
    x = subject->from_noise(noise, context).detach();
    const auto* table = subject->as<TableModel>();
    if (table != nullptr && table->schema().features.front().type == ColumnType::kLevel)
      x = 255 * torch::rand_like(x);
  }

  static constexpr int64_t kRowCount = 257;
  Tensor context, noise, x;
};

TEST_P(EmbeddingContract, EvaluatorMatchesBatchAndDoesNotAllocate) {
  if (!get_device().is_cpu()) GTEST_SKIP() << "Evaluator supports only the CPU";
  if (const auto* table = subject->as<TableModel>(); table != nullptr && table->abilities().missing)
    x.slice(0, 0, kRowCount, 3).select(1, 1).fill_(NAN);
  const Tensor scores = torch::empty({kRowCount}, torch::kDouble);
  const Tensor samples = torch::empty_like(x);
  const auto get_row = [](const Tensor& tensor, int64_t i) {
    return tensor.defined() ? std::span(tensor.data_ptr<double>() + i * tensor.size(1), tensor.size(1))
                            : std::span<double>();
  };
  const auto evaluate_rows = [&](int64_t row_count) {
    Evaluator evaluator(subject);
    const int64_t initial_allocation_count = get_allocation_count();
    for (int64_t i = 0; i < row_count; ++i) {
      scores.data_ptr<double>()[i] = evaluator.log_prob(get_row(x, i), get_row(context, i));
      evaluator.from_noise(get_row(noise, i), get_row(samples, i), get_row(context, i));
    }
    EXPECT_EQ(get_allocation_count(), initial_allocation_count);
  };
  for_each_simd_target([&] {
    evaluate_rows(kRowCount);
    EXPECT_TRUE(is_close(scores, subject->log_prob(x, context), 100 * kTolerance64));
    EXPECT_TRUE(is_close(samples, subject->from_noise(noise, context), kTolerance64));
  });
  subject->to(torch::kFloat);
  evaluate_rows(3);
  EXPECT_TRUE(is_close(scores.slice(0, 0, 3), subject->log_prob(x, context).slice(0, 0, 3), kTolerance32));
}

TEST_P(EmbeddingContract, ConcurrentInferenceMatchesSerial) {
  const auto compute_results = [&] {
    const torch::InferenceMode inference;
    return at::cat(
        {subject->log_prob(x, context).unsqueeze(1), subject->sample(kRowCount, context, make_generator(1))},
        1);
  };
  const Tensor expected = compute_results();
  std::vector<std::future<Tensor>> futures(4);
  std::ranges::generate(futures, [&] { return std::async(std::launch::async, compute_results); });
  for (std::future<Tensor>& future : futures) EXPECT_TRUE(is_close(future.get(), expected, kTolerance64));
  // Backpropagation would fail if the model had cached an inference-mode tensor.
  EXPECT_TRUE(
      is_all_finite(compute_gradients(subject->log_prob(x, context).mean(), subject->parameters()).front()));
}

#ifndef DGM_NO_TORCHSCRIPT
TEST_P(EmbeddingContract, ExportSupportsAnyBatchSizeDtypeAndDevice) {
  const torch::NoGradGuard no_grad;
  const torch::jit::GraphOptimizerEnabledGuard disable_optimizer(false);
  subject->to(torch::kFloat);
  export_torchscript(*subject, get_path("m.pt"));
  torch::jit::Module module = torch::jit::load(get_path("m.pt"));
  module.to(get_device());
  for (const torch::jit::Method& method : module.get_methods())
    EXPECT_EQ(method.graph()->toString().find("Device = prim::Constant"), std::string::npos) << method.name();
  const auto call_method = [&](const std::string& method, const c10::IValue& input, int64_t row_count) {
    torch::jit::Stack arguments = {input};
    if (context.defined()) arguments.emplace_back(context.slice(0, 0, row_count));
    return module.get_method(method)(arguments).toTensor();
  };

  EXPECT_TRUE(is_close(call_method("forward", x.slice(0, 0, 3), 3),
                       subject->log_prob(x, context).slice(0, 0, 3), kTolerance32));
  EXPECT_FALSE(call_method("sample", 50, 1).equal(call_method("sample", 50, 1)));
  EXPECT_EQ(call_method("sample", 0, 1).sizes(), torch::IntArrayRef({0, subject->features()}));
  EXPECT_EQ(module.find_method("decode").has_value(), subject->supports_decode());

  module.to(torch::kDouble);
  subject->to(torch::kDouble);
  if (const auto* table = subject->as<TableModel>(); table != nullptr && table->abilities().missing)
    x.slice(0, 0, kRowCount, 3).select(1, 1).fill_(NAN);
  for (const int64_t row_count : {int64_t{1}, int64_t{2}, kRowCount}) {
    EXPECT_TRUE(is_close(call_method("log_prob", x.slice(0, 0, row_count), row_count),
                         subject->log_prob(x, context).slice(0, 0, row_count), 100 * kTolerance64));
    EXPECT_TRUE(is_close(call_method("from_noise", noise.slice(0, 0, row_count), row_count),
                         subject->from_noise(noise, context).slice(0, 0, row_count), kTolerance64));
  }
  EXPECT_TRUE(is_close(call_method("log_prob", x.expand({5, -1, -1}), kRowCount),
                       subject->log_prob(x, context).expand({5, -1}), 100 * kTolerance64));
}
#endif

INSTANTIATE_TEST_SUITE_P(All, EmbeddingContract, testing::ValuesIn(make_embedding_subjects()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace dgm::test
