// Tests of GPU training. Without a GPU, they run on the host accelerator or the fake GPU.

#include <dlfcn.h>
#include <torch/cuda.h>

#include <future>

#include "contract/subjects.h"
#include "support/host_accelerator.h"

namespace {

/// A user-defined layer that reads a scalar from the device, which forces a synchronization.
struct CustomLayer : dgm::Bijection {
  CustomLayer() : Bijection(2) {}

  dgm::Mapped do_forward(const torch::Tensor& x, const torch::Tensor& /*context*/) const override {
    return {x, x.new_full({x.size(0)}, x.isnan().sum().item())};
  }
  dgm::Mapped do_inverse(const torch::Tensor& y, const torch::Tensor& context) const override {
    return do_forward(y, context);
  }
};

}  // namespace

namespace dgm::test {
namespace {

class DeviceContract : public Contract<Model> {
 protected:
  /// Trains a clone of the subject on `target_device`. Batches have 33 or 34 rows, so two graphs are
  /// captured.
  std::shared_ptr<Model> train_copy(const Dataset& data, torch::Device target_device) const {
    const std::shared_ptr<Model> copy = clone_module(*subject);
    copy->to(target_device);
    train(*copy, data, {.epochs = 6, .batch_size = 40, .valid_fraction = 0.25});
    copy->to(torch::kCPU);
    return copy;
  }

  Dataset sample_dataset(int64_t row_count) const {
    const Tensor context =
        subject->context() > 0 ? (make_context(row_count) > 0).to(torch::kDouble) : Tensor();
    return Dataset{subject->sample(row_count, context), context}.map_tensors(
        [](const Tensor& part) { return part.cpu(); });
  }
};

TEST_P(DeviceContract, TrainingMatchesCpuWithAndWithoutGpuKernels) {
  const Dataset data = sample_dataset(134);
  const Tensor expected = train_copy(data, torch::kCPU)->log_prob(data.x, data.context);
  for (const auto& [fused, enables_preview] : {std::pair(false, false), {true, false}, {true, true}}) {
    if (enables_preview && !get_device().is_cpu()) break;  // a compile-time option on a GPU
    const HostAccelerator host(enables_preview);
    std::optional<PortableScope> portable;
    if (!fused) portable.emplace();
    const Tensor actual = train_copy(data, get_device())->log_prob(data.x, data.context);
    // Inexact models and any-order train on random noise, which differs between the GPU and the CPU.
    EXPECT_TRUE((subject->is_exact() && !has_learned_conditionals()) || get_device().is_cpu()
                    ? is_close(actual, expected, 1e-4)
                    : testing::AssertionResult(is_all_finite(actual)));
  }
}

TEST_P(DeviceContract, TrainingStepDoesNotSynchronize) {
  /// Records the fake GPU's synchronization count. A real GPU rejects synchronization during graph capture.
  struct SyncRecorder : Callback {
    void on_step(Progress& progress) override {
      if (progress.step <= 4) sync_counts.push_back(get_sync_count());
    }
    int64_t (*get_sync_count)() = reinterpret_cast<int64_t (*)()>(::dlsym(RTLD_DEFAULT,
                                                                          "dgm_fake_gpu_get_sync_count"));
    std::vector<int64_t> sync_counts;
  };
  const auto recorder = std::make_shared<SyncRecorder>();
  if (recorder->get_sync_count == nullptr || get_device().is_cpu())
    GTEST_SKIP() << "requires the fake GPU; run by ContractTestsPassOnFakeGpu";
  const Progress progress =
      train(*subject, sample_dataset(100), {.epochs = 1, .batch_size = 10, .callbacks = {recorder}});
  // EM synchronizes after each iteration to check for convergence.
  const auto* table = subject->as<TableModel>();
  const bool uses_gradient_steps =
      progress.steps_per_epoch > 1 && (table == nullptr || table->inner().as<Ensemble>() == nullptr);
  if (!uses_gradient_steps) GTEST_SKIP() << "the model is trained by EM or is an ensemble";
  ASSERT_EQ(recorder->sync_counts.size(), 4);
  EXPECT_EQ(recorder->sync_counts.front(), recorder->sync_counts.back());
}

INSTANTIATE_TEST_SUITE_P(All, DeviceContract, testing::ValuesIn(make_raw_subjects()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Composed, DeviceContract, testing::ValuesIn(make_composed_subjects()),
                         testing::PrintToStringParamName());

using DeviceTest = Fixture;

TEST_F(DeviceTest, UsesOneKernelPerAutoregressiveLayerAndOneGraphPerBatchSize) {
  const auto model = make_model("nsf", 5, 0, {{"transforms", "3"}, {"hidden", "8"}, {"first", "none"}});
  const HostAccelerator host;
  const Tensor x = model->sample(101);
  EXPECT_EQ(host.sweeps, 3);
  EXPECT_EQ(host.maps, 0);
  train(*model, {x}, {.epochs = 5, .batch_size = 40, .valid_fraction = 0});
  EXPECT_EQ(host.graphs, 2);
}

TEST_F(DeviceTest, CustomLayerDisablesGraphCapture) {
  Flow flow(chain({autoregressive(maps::Spline{}, {2}), std::make_shared<CustomLayer>()}));
  const HostAccelerator host;
  train(flow, {torch::randn({100, 2})}, {.epochs = 2, .batch_size = 20});
  EXPECT_GT(host.maps, 0);
  EXPECT_EQ(host.graphs, 0);
}

TEST_F(DeviceTest, MissingValuesDisableGraphCaptureForMixture) {
  const auto count_graphs = [](const Variables& variables, const Tensor& x, bool enables_preview = true) {
    GaussianMixture mixture(variables, {.components = 2, .use_gradients = true});
    const HostAccelerator host(enables_preview);
    EXPECT_EQ(train(mixture, {x}, {.epochs = 2, .batch_size = 20, .valid_fraction = 0}).skipped_steps, 0);
    return host.graphs;
  };
  const Tensor is_gate_closed = torch::rand({100}) < 0.3;
  const Tensor x = at::stack({is_gate_closed.to(torch::kFloat), torch::randn({100}) * ~is_gate_closed}, 1);
  EXPECT_EQ(count_graphs({2, 0, {2, 0}}, x), 1);
  EXPECT_EQ(count_graphs({2, 0, {2, 0}}, x, /*enables_preview=*/false), 0);
  EXPECT_EQ(count_graphs({.features = 2, .categories = {2, 0}, .gated = {1}}, x), 0);
  x[7][1] = std::nan("");
  EXPECT_EQ(count_graphs({2, 0, {2, 0}}, x), 0);
}

TEST_F(DeviceTest, ConcurrentGpuTrainingMatchesSerial) {
  if (!torch::cuda::is_available()) GTEST_SKIP() << "requires a GPU";
  const Tensor x = torch::randn({400, 3}, torch::kDouble);
  const auto untrained = make_model("nsf", 3, 0, {{"transforms", "2"}, {"hidden", "8"}});
  const auto train_and_score = [&] {
    const std::shared_ptr<Model> model = clone_module(*untrained);
    model->to(torch::kCUDA, torch::kDouble);
    train(*model, {x}, {.epochs = 20, .batch_size = 70});
    return model->log_prob(x.cuda()).cpu();
  };
  const Tensor expected = train_and_score();
  std::array<std::future<Tensor>, 4> futures;
  for (auto& future : futures) future = std::async(std::launch::async, train_and_score);
  for (auto& future : futures) EXPECT_TRUE(is_close(future.get(), expected, 1e-6));
}

#ifdef DGM_FAKE_GPU
TEST_F(DeviceTest, ContractTestsPassOnFakeGpu) {
  const ShellResult result = run_shell(fmt::format(
      "env -u GTEST_TOTAL_SHARDS -u GTEST_SHARD_INDEX LD_PRELOAD='{}' '{}' --gtest_brief=1 "
      "--gtest_filter='*DeviceContract*_cuda:*MixedContract*_cuda:*RawContract.Evidence*/maf_raw_cuda'",
      DGM_FAKE_GPU, std::filesystem::canonical("/proc/self/exe").string()));
  EXPECT_EQ(result.status, 0) << result.out << result.err;
  EXPECT_FALSE(contains_all(result.out, {" 0 tests"}));
}
#endif

}  // namespace
}  // namespace dgm::test
